//go:build integration

// Package mcp_test drives sandboxctl mcp with the official client, on real Docker.
package mcp_test

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type args = map[string]any

type session struct {
	*mcp.ClientSession
	server *exec.Cmd
	t      *testing.T
}

func connect(t *testing.T, d *rig.Daemon, arguments ...string) session {
	return connectWith(t, d, nil, arguments...)
}

func connectWith(t *testing.T, d *rig.Daemon, options *mcp.ClientOptions, arguments ...string) session {
	server := d.Ctl(arguments...)
	server.Stderr = t.Output()
	transport := &mcp.CommandTransport{Command: server, TerminateDuration: rig.Patience}
	connected, err := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, options).Connect(t.Context(), transport, nil)
	rig.Check(t, err)
	t.Cleanup(func() { _ = connected.Close() })
	return session{connected, server, t}
}

// in returns the same session for a subtest.
func (s session) in(t *testing.T) session { return session{s.ClientSession, s.server, t} }

func (s session) tools() (names []string) {
	s.t.Helper()
	for tool, err := range s.Tools(s.t.Context(), nil) {
		rig.Check(s.t, err)
		names = append(names, tool.Name)
	}
	return names
}

// sh runs a script that must succeed.
func (s session) sh(script string, words ...string) {
	s.t.Helper()
	s.works("run_command", args{"command": script}, words...)
}

// gives calls a tool that must succeed with exactly this text.
func (s session) gives(tool string, arguments args, want string) {
	s.t.Helper()
	if got := s.works(tool, arguments).text; got != want {
		s.t.Errorf("%s %v gave %.2000q, want %q", tool, arguments, got, want)
	}
}

type reply struct {
	text   string
	images []*mcp.ImageContent
}

func (s session) call(failed bool, tool string, arguments args, words ...string) (r reply) {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), 3*rig.Patience)
	defer cancel()
	result, err := s.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: arguments})
	rig.Check(s.t, err)
	for _, content := range result.Content {
		if image, ok := content.(*mcp.ImageContent); ok {
			r.images = append(r.images, image)
		} else {
			r.text += content.(*mcp.TextContent).Text
		}
	}
	if result.IsError != failed {
		s.t.Errorf("%s gave isError = %t: %.2000s", tool, result.IsError, r.text)
	}
	rig.WantText(s.t, r.text, words...)
	return r
}

// works calls a tool that must succeed, with a text that holds the words.
func (s session) works(tool string, arguments args, words ...string) reply {
	s.t.Helper()
	return s.call(false, tool, arguments, words...)
}

// fails is works for a tool that must give isError.
func (s session) fails(tool string, arguments args, words ...string) reply {
	s.t.Helper()
	return s.call(true, tool, arguments, words...)
}

// sandboxes ends the test unless the daemon has had that many, live or ended, beside those for a trial.
func sandboxes(t *testing.T, d *rig.Daemon, count int) []api.Sandbox {
	t.Helper()
	all, err := d.List(t.Context(), client.ListOptions{All: true})
	rig.Check(t, err)
	all = slices.DeleteFunc(all, func(sandbox api.Sandbox) bool { return sandbox.Labels["sandboxctl.mcp"] == "trial" })
	if len(all) != count {
		t.Fatalf("there have been %d sandboxes, want %d", len(all), count)
	}
	return all
}
