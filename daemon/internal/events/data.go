package events

import (
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

// The data of each type of event. None has a place for an environment value,
// a command's text or its output.

// Created is the data of sandbox.created.
type Created struct {
	Name         string  `json:"name"`
	Profile      string  `json:"profile"`
	Image        string  `json:"image"`
	ContainerID  string  `json:"container_id"`
	PolicyHash   string  `json:"policy_hash"`
	Warm         bool    `json:"warm"`
	StartSeconds float64 `json:"start_seconds"`
}

// Cleanup is the data of sandbox.cleanup.
type Cleanup struct {
	api.Cleanup
	EndReason api.EndReason `json:"end_reason"`
	EndDetail string        `json:"end_detail,omitempty"`
}

// TemplateSaved is the data of template.saved.
type TemplateSaved struct {
	Name        string  `json:"name"`
	ID          string  `json:"id"`
	SizeBytes   int64   `json:"size_bytes"`
	SaveSeconds float64 `json:"save_seconds"`
}

// Paused is the data of sandbox.paused and sandbox.resumed, which say all by their types.
type Paused struct{}

// CommandEnded is the data of command.ended.
type CommandEnded struct {
	Outcome     api.Outcome `json:"outcome"`
	ExitCode    *int        `json:"exit_code"`
	Signal      *string     `json:"signal"`
	StdoutBytes int64       `json:"stdout_bytes"`
	StderrBytes int64       `json:"stderr_bytes"`
	Usage       api.Usage   `json:"usage"`
	LimitsHit   []string    `json:"limits_hit"`
}

// Egress is the data of egress.allowed and egress.denied. Port 0 is a name lookup.
type Egress struct {
	Host    string `json:"host"`
	Port    uint16 `json:"port"`
	Address string `json:"address,omitempty"`
	Rule    string `json:"rule,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Count is how many decisions the event stands for. The log sets it.
	Count int64 `json:"count"`
}

func (e Egress) times(count int64) foldable {
	e.Count = count
	return e
}

func (Egress) vague() foldable { return Egress{Host: anything, Reason: tooVaried} }

// JobState is the data of job.state.
type JobState struct {
	JobID  string       `json:"job_id"`
	Name   string       `json:"name"`
	Kind   string       `json:"kind"`
	State  api.JobState `json:"state"`
	Reason string       `json:"reason"`
}

// Dropped is the data of events.dropped.
type Dropped struct {
	Count int64 `json:"count"`
}

// Refused is the data of request.refused.
type Refused struct {
	Route  string   `json:"route"`
	Code   api.Code `json:"code"`
	Detail string   `json:"detail"`
	// Count is how many refusals the event stands for. The log sets it.
	Count int64 `json:"count"`
}

// maxDetailBytes bounds a refusal's detail, which may quote a name from the request.
const maxDetailBytes = 1024

func (r Refused) times(count int64) foldable {
	r.Count = count
	if len(r.Detail) > maxDetailBytes {
		r.Detail = strings.Clone(strings.ToValidUTF8(r.Detail[:maxDetailBytes], ""))
	}
	return r
}

func (r Refused) vague() foldable { return Refused{Route: anything, Code: r.Code, Detail: tooVaried} }
