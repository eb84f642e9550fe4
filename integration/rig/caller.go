package rig

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

// Caller is the Go client, with shorthands that end the test on an error.
type Caller struct {
	*client.Client
	SocketPath string
	// HTTP reaches the daemon at any host name.
	HTTP *http.Client
	// Variables make a program this caller.
	Variables []string

	t testing.TB
}

func newCaller(t testing.TB, socket string) *Caller {
	variables := []string{"SANDBOXD_URL=", "SANDBOXD_SOCKET=" + socket}
	return &Caller{Client: client.New(socket), SocketPath: socket, Variables: variables, t: t, HTTP: &http.Client{Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", socket)
		},
	}}}
}

// In returns the same caller for a subtest, which must not end its parent.
func (c *Caller) In(t testing.TB) *Caller {
	t.Helper()
	SkipUnlessItApplies(t)
	other := *c
	other.t = t
	return &other
}

// Raw sends a request as curl would. header holds names and values in turn.
func (c *Caller) Raw(method, target, body string, header ...string) (status int, reply string) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.t.Context(), method, "http://sandboxd"+target, strings.NewReader(body))
	Check(c.t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Add(header[i], header[i+1])
	}
	response, err := c.HTTP.Do(request)
	Check(c.t, err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	Check(c.t, err)
	return response.StatusCode, string(content)
}

// AwaitMetric waits until the daemon's metrics have a line.
func (c *Caller) AwaitMetric(line string) {
	c.t.Helper()
	Eventually(c.t, "the metrics show "+line, func() bool {
		_, metrics := c.Raw("GET", "/metrics", "")
		return strings.Contains(metrics, "\n"+line+"\n")
	})
}

// AwaitPool waits until that many containers are in the pool.
func (c *Caller) AwaitPool(pooled int) {
	c.t.Helper()
	c.AwaitMetric(fmt.Sprintf(`sandboxd_sandboxes{state="pooled"} %d`, pooled))
}

// Ctl returns sandboxctl, as this caller.
func (c *Caller) Ctl(args ...string) *exec.Cmd {
	command := exec.CommandContext(c.t.Context(), Program("sandboxctl"), args...)
	command.Env = append(os.Environ(), c.Variables...)
	return command
}

// Logged returns the events of one type so far.
func (c *Caller) Logged(eventType api.EventType) (events []api.Event) {
	c.t.Helper()
	for event, err := range c.Events(c.t.Context(), client.EventOptions{}) {
		if Check(c.t, err); event.Type == eventType {
			events = append(events, event)
		}
	}
	return events
}

// Box is a sandbox, as it was when it was created.
type Box struct {
	api.Sandbox
	caller *Caller
	as     string
}

// Box creates a sandbox.
func (c *Caller) Box(spec api.Spec) Box {
	c.t.Helper()
	sandbox, err := c.Create(c.t.Context(), spec)
	Check(c.t, err)
	return Box{Sandbox: sandbox, caller: c}
}

// In returns the same sandbox for a subtest.
func (b Box) In(t testing.TB) Box { return Box{b.Sandbox, b.caller.In(t), b.as} }

// As returns the same root sandbox, with commands that are another user's. "" is the sandbox's own.
func (b Box) As(user string) Box { return Box{b.Sandbox, b.caller, user} }

// Command returns a script as a command of that user's.
func (b Box) Command(script string) api.Command { return api.Command{Shell: script, User: b.as} }

// Exec runs a command.
func (b Box) Exec(command api.Command) api.Result {
	b.caller.t.Helper()
	ctx, cancel := context.WithTimeout(b.caller.t.Context(), 3*Patience)
	defer cancel()
	command.User = cmp.Or(command.User, b.as)
	result, err := b.caller.Exec(ctx, b.ID, command)
	Check(b.caller.t, err)
	skipIfLsIsTooNew(b.caller.t, result)
	return result
}

// Shell runs a script.
func (b Box) Shell(script string) api.Result {
	b.caller.t.Helper()
	return b.Exec(api.Command{Shell: script})
}

// Out runs a script that must exit with 0, and returns its standard output, trimmed.
func (b Box) Out(script string) string {
	b.caller.t.Helper()
	result := b.Shell(script)
	WantExit(b.caller.t, result, 0)
	return strings.TrimSpace(result.Stdout)
}

// Want fails the test unless a script exits with 0 and prints want.
func (b Box) Want(script, want string) {
	b.caller.t.Helper()
	if got := b.Out(script); got != want {
		b.caller.t.Errorf("%.200s\nprinted %q, want %q", script, got, want)
	}
}

// Now reads the sandbox again.
func (b Box) Now() api.Sandbox {
	b.caller.t.Helper()
	sandbox, err := b.caller.Get(b.caller.t.Context(), b.ID)
	Check(b.caller.t, err)
	return sandbox
}

// UsageNow asks until the sandbox answers in time, since a reply leaves out a usage that is late.
func (b Box) UsageNow() api.SandboxUsage {
	b.caller.t.Helper()
	var usage *api.SandboxUsage
	Eventually(b.caller.t, "the sandbox tells its usage", func() bool {
		usage = b.Now().Usage
		return usage != nil
	})
	return *usage
}

// AwaitGone waits for the sandbox's removal, and fails the test if it ended for another reason.
func (b Box) AwaitGone(reason api.EndReason) {
	t := b.caller.t
	t.Helper()
	var now api.Sandbox
	Eventually(t, "the sandbox is gone", func() bool {
		// Not Get, which would count as activity.
		all, err := b.caller.List(t.Context(), client.ListOptions{All: true})
		Check(t, err)
		for _, sandbox := range all {
			if sandbox.ID == b.ID {
				now = sandbox
			}
		}
		return now.State == api.StateGone
	})
	if now.EndReason != reason || now.Cleanup.Status != api.CleanupSucceeded {
		t.Errorf("the sandbox ended as %s with the cleanup %+v, want %s and success", now.EndReason, *now.Cleanup, reason)
	}
}

// WantExit ends the test unless the command exited by itself with code.
func WantExit(t testing.TB, result api.Result, code int) {
	t.Helper()
	if WantOutcome(t, result, api.OutcomeExited); *result.ExitCode != code {
		t.Fatalf("exit code = %d, want %d\nstdout: %.2000s\nstderr: %.2000s", *result.ExitCode, code, result.Stdout, result.Stderr)
	}
}

// WantOutcome ends the test unless the command ended in that way.
func WantOutcome(t testing.TB, result api.Result, outcome api.Outcome) {
	t.Helper()
	if result.Outcome != outcome {
		t.Fatalf("outcome = %s (%s), want %s\nstdout: %.2000s\nstderr: %.2000s", result.Outcome, result.Message, outcome, result.Stdout, result.Stderr)
	}
}

// WantError ends the test unless err has the code, and a detail that holds each of the words.
func WantError(t testing.TB, err error, code api.Code, words ...string) *api.Error {
	t.Helper()
	problem, ok := errors.AsType[*api.Error](err)
	if !ok || problem.Code != code {
		t.Fatalf("error = %v, want %s", err, code)
	}
	WantText(t, problem.Detail, words...)
	return problem
}

// WantText fails the test unless text holds each of the words.
func WantText(t testing.TB, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%.2000q lacks %q", text, word)
		}
	}
}
