//go:build integration

package mcp_test

import (
	"context"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestFlagsAloneShapeTheOneSandbox(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0}, web: {pool: 0, network: {allow: [a.test, b.test]}}}"})
	connect(t, d, "mcp", "--allow", "a.test").fails("run_command", args{"command": "true"}, "forbidden")

	s := connect(t, d, "mcp", "--profile", "web", "--allow", "a.test")
	rig.WantText(t, s.InitializeResult().Instructions, "only a.test")
	var calls sync.WaitGroup
	for range 8 {
		calls.Go(func() { s.works("run_command", args{"command": "true"}) })
	}
	calls.Wait()
	if made := sandboxes(t, d, 1)[0]; made.Profile != "web" || strings.Join(made.Network.Allow, " ") != "a.test" {
		t.Errorf("the sandbox has the profile %s and the network %+v", made.Profile, made.Network)
	}
	s.fails("run_cell", args{"code": "1"}, "IPython")
}

func TestLostSandboxIsReplacedWithANote(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	s := connect(t, d, "mcp", "--name", "agent")
	s.works("write_file", args{"path": "a", "content": "1"})
	_, err := d.Delete(t.Context(), "agent")
	rig.Check(t, err)
	s.fails("read_file", args{"path": "a"}, "The sandbox ended (deleted)", "file_not_found")
	if again := s.works("list_directory", nil); again.text != "[no entries]" {
		t.Errorf("the next reply = %q, want no second note", again.text)
	}

	d.Kill()
	s.fails("list_directory", nil, "cannot reach sandboxd", "cannot reach sandboxd", rig.ByTransport("systemctl", "check the URL"))
	d.Launch()
	s.works("run_command", args{"command": "echo back"}, "The sandbox ended", "back")
}

// begin starts a command that never ends, and waits until it runs.
func begin(ctx context.Context, s session) (pid string) {
	go func() {
		_, _ = s.CallTool(ctx, &mcp.CallToolParams{Name: "run_command", Arguments: args{"command": "echo $$ >pid; exec sleep 600", "timeout_seconds": 600}})
	}()
	pid, _, _ = strings.Cut(s.works("run_command", args{"command": "until [ -s pid ]; do sleep 0.02; done; cat pid; rm pid"}).text, "\n")
	return pid
}

func TestNothingOutlivesItsCallOrItsClient(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	s := connect(t, d, "mcp")
	ctx, cancel := context.WithCancel(t.Context())
	pid := begin(ctx, s)
	cancel()
	s.works("run_command", args{"command": "while [ -e /proc/" + pid + " ]; do sleep 0.02; done"})
	begin(t.Context(), s)
	rig.Check(t, s.server.Process.Kill())
	d.AwaitNoContainers()

	// By hand, since the official client waits for its calls before it leaves.
	server := d.Ctl("mcp")
	stdin, err := server.StdinPipe()
	rig.Check(t, err)
	rig.Background(t, server)
	_, err = io.WriteString(stdin, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run_command","arguments":{"command":"sleep 600","timeout_seconds":600}}}
`)
	rig.Check(t, err)
	rig.Eventually(t, "the second sandbox is made", func() bool { return len(d.Logged(api.EventSandboxCreated)) == 2 })
	rig.Check(t, stdin.Close())
	d.AwaitNoContainers()
	rig.Check(t, server.Wait())
	for _, sandbox := range sandboxes(t, d, 2) {
		if sandbox.EndReason != api.EndUntethered {
			t.Errorf("a sandbox ended as %s, want untethered", sandbox.EndReason)
		}
	}
}
