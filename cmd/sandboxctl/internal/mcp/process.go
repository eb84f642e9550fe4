package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

const (
	// inputPatience bounds the wait for a process that does not read.
	inputPatience  = 30 * time.Second
	maxWaitSeconds = 3600
)

type startInput struct {
	Command string `json:"command" jsonschema:"The script, with no & at its end. It starts in the working directory."`
}

func (s *sandbox) startProcess(ctx context.Context, id string, in startInput) (*mcp.CallToolResult, error) {
	process, err := s.client.StartProcess(ctx, id, api.ProcessSpec{Command: api.Command{Shell: in.Command, MergeStderr: true}})
	if err != nil {
		return nil, err
	}
	if process.Result != nil && process.Result.Outcome == api.OutcomeStartFailed {
		return nil, exit.Like(*process.Result)
	}
	return textReply("started process %s", process.ID), nil
}

// processID is a number to the model, which is what it would send for "1" in any case.
type processID uint32

func (p processID) String() string { return fmt.Sprint(uint32(p)) }

type outputInput struct {
	ProcessID   processID `json:"process_id"`
	Offset      int64     `json:"offset,omitempty" jsonschema:"The byte to start at, as the reply before gave it."`
	WaitSeconds float64   `json:"wait_seconds,omitempty" jsonschema:"First wait this long, or until the process ends."`
}

// outputPage gathers a page of a process's output, and looks past it only to learn how much there is.
type outputPage struct {
	// start is the offset of text, and end that of all the output so far.
	start, end int64
	text       []byte
	result     *api.Result
}

func (p *outputPage) add(line api.Line) {
	if line.Result != nil {
		p.result = line.Result
	}
	if line.Offset == nil {
		return
	}
	if len(p.text) == 0 {
		p.start = *line.Offset
	}
	if *line.Offset == p.start+int64(len(p.text)) {
		room := maxTextBytes - len(p.text)
		p.text = append(p.text, line.Base64[:min(room, len(line.Base64))]...)
	}
	p.end = *line.Offset + int64(len(line.Base64))
}

func (s *sandbox) readProcess(ctx context.Context, id string, in outputInput) (*mcp.CallToolResult, error) {
	if in.WaitSeconds < 0 || in.WaitSeconds > maxWaitSeconds {
		return nil, fmt.Errorf("wait_seconds must be from 0 to %d", maxWaitSeconds)
	}
	s.awaitProcess(ctx, id, in)
	page := outputPage{start: in.Offset, end: in.Offset}
	for line, err := range s.client.Output(ctx, id, in.ProcessID.String(), in.Offset, false) {
		if err != nil {
			return nil, err
		}
		if line.Error != nil {
			return nil, line.Error
		}
		page.add(line)
	}
	more := page.start+int64(len(page.text)) < page.end
	if more || page.result == nil {
		page.text = wholeCharacters(page.text)
	}
	text := asUTF8(string(page.text))
	next := page.start + int64(len(page.text))

	var notes []string
	if dropped := page.start - in.Offset; dropped > 0 {
		notes = append(notes, fmt.Sprintf("the %d bytes before this were dropped", dropped))
	}
	if page.result == nil {
		notes = append(notes, "it is running")
	} else {
		notes = append(notes, s.ending(ctx, id, *page.result, "", text)...)
	}
	if more {
		notes = append(notes, fmt.Sprintf("there is more, up to offset %d", page.end))
	}
	if more || page.result == nil {
		notes = append(notes, fmt.Sprintf("read on with offset %d", next))
	}
	return notedReply(text, notes), nil
}

// awaitProcess follows from past any output, so that only the end arrives. The read after it meets any error again.
func (s *sandbox) awaitProcess(ctx context.Context, id string, in outputInput) {
	if in.WaitSeconds == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, seconds(in.WaitSeconds))
	defer cancel()
	for range s.client.Output(ctx, id, in.ProcessID.String(), math.MaxInt64, true) {
		continue
	}
}

type stdinInput struct {
	ProcessID processID `json:"process_id"`
	Input     string    `json:"input,omitempty" jsonschema:"Sent as it is, so end a line with a newline."`
	Close     bool      `json:"close,omitempty" jsonschema:"Then end its input."`
}

func (s *sandbox) writeProcess(ctx context.Context, id string, in stdinInput) (*mcp.CallToolResult, error) {
	ctx, cancel := context.WithTimeout(ctx, inputPatience)
	defer cancel()
	err := s.client.WriteStdin(ctx, id, in.ProcessID.String(), api.Input{Stdin: in.Input, Close: in.Close})
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errors.New("the process is not reading its input; it may still get this later")
	}
	if err != nil {
		return nil, err
	}
	return textReply("sent %d bytes", len(in.Input)), nil
}

type stopInput struct {
	ProcessID processID `json:"process_id"`
	Signal    string    `json:"signal,omitempty" jsonschema:"Only send this signal, such as SIGINT or SIGTERM, which the process may catch."`
}

func (s *sandbox) stopProcess(ctx context.Context, id string, in stopInput) (*mcp.CallToolResult, error) {
	if in.Signal != "" {
		err := s.client.Signal(ctx, id, in.ProcessID.String(), in.Signal)
		return textReply("sent %s", in.Signal), err
	}
	process, err := s.client.CancelProcess(ctx, id, in.ProcessID.String())
	return textReply("%s", processLine(process)), err
}

func (s *sandbox) listProcesses(ctx context.Context, id string, _ struct{}) (*mcp.CallToolResult, error) {
	processes, err := s.client.Processes(ctx, id)
	var lines []string
	for _, process := range processes {
		lines = append(lines, processLine(process))
	}
	return textReply("%s", cmp.Or(strings.Join(lines, "\n"), "[no processes]")), err
}

func processLine(process api.Process) string {
	switch result := process.Result; {
	case result == nil:
		return fmt.Sprintf("process %s has been running for %s", process.ID, display.Span(time.Since(process.StartedAt)))
	case result.ExitCode != nil:
		return fmt.Sprintf("process %s has ended with exit code %d", process.ID, *result.ExitCode)
	default:
		return fmt.Sprintf("process %s has ended (%s)", process.ID, result.Outcome)
	}
}

func seconds(number float64) time.Duration { return time.Duration(number * float64(time.Second)) }
