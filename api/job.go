package api

import (
	"encoding/json"
	"time"
)

// JobSpec asks for a job of a kind that the operator has defined.
type JobSpec struct {
	Kind   string            `json:"kind" maxLength:"128"`
	Name   string            `json:"name,omitempty" doc:"Unique among the caller's jobs, until its record is pruned; serves as {id}."`
	Module string            `json:"module,omitempty" maxLength:"255" doc:"For a kind that lets the caller pick one."`
	Args   []string          `json:"args,omitempty" maxItems:"4096" doc:"Held to the kind's rules, and added to its command."`
	Input  json.RawMessage   `json:"input,omitempty" doc:"Any JSON. The program gets it as a file."`
	After  []string          `json:"after,omitempty" maxItems:"10000" doc:"Jobs, by id or name, that must succeed first."`
	Labels map[string]string `json:"labels,omitempty"`
}

// JobState is a step in a job's life.
type JobState string

// The states of a job.
const (
	JobQueued    JobState = "queued"
	JobRunning   JobState = "running"
	JobSucceeded JobState = "succeeded"
	JobFailed    JobState = "failed"
	JobCancelled JobState = "cancelled"
	JobSkipped   JobState = "skipped" // a job in its After did not succeed
	JobLost      JobState = "lost"    // the daemon stopped while it was queued or running
)

// Finished says whether the state is one that a job never leaves.
func (s JobState) Finished() bool { return s != JobQueued && s != JobRunning }

// Job describes a job. It never holds the job's input or arguments.
type Job struct {
	ID         string            `json:"id"`
	Name       string            `json:"name"`
	Kind       string            `json:"kind"`
	State      JobState          `json:"state"`
	Reason     string            `json:"reason" doc:"Why it waits, or did not succeed."`
	UID        uint32            `json:"uid"`
	Key        string            `json:"key,omitempty" doc:"The name of the key that owns it. uid is then 4294967295, which no user has."`
	Tenant     string            `json:"tenant"`
	Labels     map[string]string `json:"labels"`
	WaitingOn  []string          `json:"waiting_on" doc:"The ids of the jobs in its after that have yet to succeed."`
	CreatedAt  time.Time         `json:"created_at"`
	StartedAt  *time.Time        `json:"started_at"`
	FinishedAt *time.Time        `json:"finished_at"`
	SandboxID  string            `json:"sandbox_id"`
	Result     *Result           `json:"result" required:"false" doc:"Null unless it ran, or failed to start. Outside a listing, stdout is the end of the log."`
}

// JobList is one page of jobs, oldest first.
type JobList struct {
	Jobs       []Job  `json:"jobs"`
	NextCursor string `json:"next_cursor,omitempty"`
}

// Kind is what a caller needs to know to submit a job.
type Kind struct {
	Name    string `json:"name"`
	Profile string `json:"profile"`
	Project string `json:"project" enum:"none,read_only,writable"`
	Input   bool   `json:"input" doc:"Whether it takes one."`
	Arguments
	Modules        *Modules `json:"modules,omitempty"`
	TimeoutSeconds float64  `json:"timeout_seconds"`
	GraceSeconds   float64  `json:"grace_seconds" doc:"Between a cancel's SIGTERM and its SIGKILL."`
	Concurrency    int      `json:"concurrency"`
}

// Arguments says which arguments a job may have.
type Arguments struct {
	Options     map[string]ArgumentRule `json:"options"`
	Positionals []ArgumentRule          `json:"positionals"`
	Undeclared  string                  `json:"undeclared" enum:"refuse,path"`
}

// ArgumentRule is what one value is held to.
type ArgumentRule struct {
	Rule    string   `json:"rule" enum:"name,names,root,path,int,flag,choice,pattern"`
	Choices []string `json:"choices,omitempty"`
	Pattern string   `json:"pattern,omitempty"`
}

// Modules says which modules a job may name.
type Modules struct {
	Prefix string               `json:"prefix"`
	Rules  map[string]Arguments `json:"rules" doc:"For the modules whose arguments are not the kind's."`
}

// KindList holds the kinds that are open to the caller, by name.
type KindList struct {
	Kinds []Kind `json:"kinds"`
}
