package client

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
)

// Run runs a command in a new sandbox, which ends with it.
func (c *Client) Run(ctx context.Context, run api.Run) (api.Result, error) {
	run.Command = c.withUser(run.Command)
	return call[api.Result](ctx, c, request{method: http.MethodPost, path: "/v1/run", body: run})
}

// RunStream is Run, with all of the output written as it comes and none in the Result.
func (c *Client) RunStream(ctx context.Context, run api.Run, stdout, stderr io.Writer) (api.Result, error) {
	run.Command = c.withUser(run.Command)
	return copyOutput(lines[api.Line](ctx, c, request{method: http.MethodPost, path: "/v1/run", body: run}), stdout, stderr)
}

// Exec runs a command in a sandbox.
func (c *Client) Exec(ctx context.Context, id string, command api.Command) (api.Result, error) {
	return call[api.Result](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/exec"), body: c.withUser(command)})
}

// ExecStream is Exec, with all of the output written as it comes and none in the
// Result. If a writer fails, the command is cancelled.
func (c *Client) ExecStream(ctx context.Context, id string, command api.Command, stdout, stderr io.Writer) (api.Result, error) {
	return copyOutput(lines[api.Line](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/exec"), body: c.withUser(command)}), stdout, stderr)
}

func copyOutput(output iter.Seq2[api.Line, error], stdout, stderr io.Writer) (api.Result, error) {
	var result *api.Result
	// To the reply's end, so that the connection can be used again.
	for line, err := range output {
		switch {
		case err != nil:
		case line.Error != nil:
			err = line.Error
		case line.Result != nil:
			result = line.Result
		case line.Stream == api.Stdout:
			_, err = stdout.Write(line.Base64)
		case line.Stream == api.Stderr:
			_, err = stderr.Write(line.Base64)
		}
		if err != nil && result == nil {
			return api.Result{}, err
		}
	}
	if result == nil {
		return api.Result{}, fmt.Errorf("%w: the output ended without a result", ErrInterrupted)
	}
	return *result, nil
}

func processPath(id, processID, rest string) string {
	return sandboxPath(id, "/processes/"+url.PathEscape(processID)+rest)
}

// StartProcess starts a command in the background. Unless the command brings
// its own input, its standard input stays open for [Client.WriteStdin].
func (c *Client) StartProcess(ctx context.Context, id string, spec api.ProcessSpec) (api.Process, error) {
	spec.Command = c.withUser(spec.Command)
	return call[api.Process](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/processes"), body: spec})
}

// Processes lists a sandbox's background processes, oldest first.
func (c *Client) Processes(ctx context.Context, id string) ([]api.Process, error) {
	return collect(ctx, c, sandboxPath(id, "/processes"), values(), func(page api.ProcessList) ([]api.Process, string) { return page.Processes, page.NextCursor })
}

// Process reads a background process's state.
func (c *Client) Process(ctx context.Context, id, processID string) (api.Process, error) {
	return call[api.Process](ctx, c, request{method: http.MethodGet, path: processPath(id, processID, "")})
}

// CancelProcess ends all that a background process started, and waits for that.
func (c *Client) CancelProcess(ctx context.Context, id, processID string) (api.Process, error) {
	return call[api.Process](ctx, c, request{method: http.MethodDelete, path: processPath(id, processID, "")})
}

// Signal sends a signal, named like "SIGTERM", to a background process's group.
func (c *Client) Signal(ctx context.Context, id, processID, signal string) error {
	return c.do(ctx, request{method: http.MethodPost, path: processPath(id, processID, "/signal"), body: api.Signal{Signal: signal}})
}

// WriteStdin writes to or closes a background process's input. It waits while the process is not reading.
func (c *Client) WriteStdin(ctx context.Context, id, processID string, input api.Input) error {
	return c.do(ctx, request{method: http.MethodPost, path: processPath(id, processID, "/stdin"), body: input})
}

// StreamStdin is WriteStdin for all that input holds, as it comes. It is the quick way for a large input.
// If input fails, the process's input is left open, so that a part does not pass for the whole.
func (c *Client) StreamStdin(ctx context.Context, id, processID string, input io.Reader, thenClose bool) error {
	query := values("close", strconv.FormatBool(thenClose))
	return c.do(ctx, request{method: http.MethodPut, path: processPath(id, processID, "/stdin"), query: query, body: input})
}

// Output yields a background process's output from offset on, and its Result
// once it has one. With follow it waits for both. A jump in a line's Offset
// means that the output between was dropped.
func (c *Client) Output(ctx context.Context, id, processID string, offset int64, follow bool) iter.Seq2[api.Line, error] {
	query := values("offset", strconv.FormatInt(offset, 10), "follow", strconv.FormatBool(follow))
	return lines[api.Line](ctx, c, request{method: http.MethodGet, path: processPath(id, processID, "/output"), query: query})
}

// Follow writes a background process's output as it comes, and returns its Result.
func (c *Client) Follow(ctx context.Context, id, processID string, stdout, stderr io.Writer) (api.Result, error) {
	return copyOutput(c.Output(ctx, id, processID, 0, true), stdout, stderr)
}
