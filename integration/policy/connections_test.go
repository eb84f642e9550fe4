//go:build integration

package policy_test

import (
	"fmt"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// prelude starts a Python program that talks to the echo server.
func (w *world) prelude() string {
	return fmt.Sprintf(`
import os, socket, time
PORT = %d
def connect(host):
    s = socket.create_connection((host, PORT))
    assert s.recv(6) == b"hello\n"
    return s
`, w.echo.Port)
}

func (w *world) echoRule(host string) string { return fmt.Sprintf("%s:%d", host, w.echo.Port) }

func wantOutput(t *testing.T, result api.Result, want string) {
	t.Helper()
	if rig.WantExit(t, result, 0); result.Stdout != want {
		t.Errorf("printed %q, want %q", result.Stdout, want)
	}
}

func TestRawTCPIsRelayedAndCapped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	box := w.box(t, "", allowing(w.echoRule("echo.test")))
	wantOutput(t, box.Exec(python(w.prelude()+`
s = connect("echo.test")
s.sendall(bytes(range(256)))
s.shutdown(socket.SHUT_WR)
print(s.makefile("rb").read() == bytes(range(256)))
`)), "True\n")
	rig.Eventually(t, "the connection has ended", func() bool { return w.echo.Open.Load() == 0 })

	// The agent now holds that port on the name's address, and leaves it free on 127.0.0.1.
	if !rig.GVisor() { // which lets a server have all the other addresses
		rig.WantText(t, box.Exec(python(w.prelude()+`socket.create_server(("0.0.0.0", PORT))`)).Stderr, "Address already in use")
	}
	rig.WantExit(t, box.Exec(python(w.prelude()+`socket.create_server(("127.0.0.1", PORT))`)), 0)

	// The 129th is greeted only once another has been closed.
	result := box.Exec(python(w.prelude() + `
import select
held = [connect("echo.test") for _ in range(128)]
late = socket.create_connection(("echo.test", PORT))
print(select.select([late], [], [], 0.3)[0])
held.pop().close()
print(late.recv(6))
`))
	wantOutput(t, result, "[]\nb'hello\\n'\n")
	if len(result.DeniedEgress) > 0 {
		t.Errorf("denied_egress = %q", result.DeniedEgress)
	}
	rig.Eventually(t, "the connections have ended with their program", func() bool { return w.echo.Open.Load() == 0 })
}

func TestChangeResetsOnlyTheConnectionsThatItNoLongerAllows(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	box := w.box(t, "", allowing(w.echoRule("echo.test"), w.echoRule("pkg.test")))
	finished := make(chan api.Result, 1)
	go func() {
		result, _ := w.Exec(t.Context(), box.ID, python(w.prelude()+`
kept, cut = connect("echo.test"), connect("pkg.test")
tunnel = socket.create_connection(os.environ["http_proxy"][7:].split(":"))
tunnel.sendall(b"CONNECT pkg.test:%d HTTP/1.1\r\n\r\n" % PORT)
assert b"hello\n" in iter(tunnel.makefile("rb").readline, b"")
open("ready", "w")
for s in cut, tunnel:
    try:
        print(s.recv(1))
    except ConnectionResetError:
        print("reset")
kept.sendall(b"k")
print(kept.recv(1))
if os.fork() == 0:
    time.sleep(600)
`))
		finished <- result
	}()
	rig.Eventually(t, "the program has connected", func() bool { return len(finished) > 0 || *box.Shell("test -e ready").ExitCode == 0 })
	w.patch(t, box, allowing(w.echoRule("echo.test")))
	rig.Eventually(t, "the program has ended", func() bool { return len(finished) > 0 })
	wantOutput(t, <-finished, "reset\nreset\nb'k'\n")
	rig.Eventually(t, "the server has only the connection that is still allowed", func() bool { return w.echo.Open.Load() == 1 })

	_, err := w.Delete(t.Context(), box.ID)
	rig.Check(t, err)
	rig.Eventually(t, "that one has ended with its sandbox", func() bool { return w.echo.Open.Load() == 0 })
}

func TestOneSandboxCannotReachAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first, second := w.box(t, "", allowing(w.echoRule("echo.test"))), w.box(t, "", allowing("pkg.test"))
	// The first listens in every way that it can, and holds a way out that the second lacks.
	standIn := addressOf(first, "echo.test")
	listen := fmt.Sprintf(`
servers = [socket.create_server(("0.0.0.0", %d)), socket.create_server("\0shared", family=socket.AF_UNIX), socket.create_server("/tmp/shared", family=socket.AF_UNIX)]
if os.fork() == 0:
    time.sleep(600)
`, w.closed.Port)
	rig.WantExit(t, first.Exec(python(w.prelude()+listen)), 0)

	try := python(w.prelude() + fmt.Sprintf(`
for family, place in (socket.AF_INET, ("sandbox", %d)), (socket.AF_INET, (%q, PORT)), (socket.AF_UNIX, "\0shared"), (socket.AF_UNIX, "/tmp/shared"):
    print(socket.socket(family).connect_ex(place) == 0, end=" ")
`, w.closed.Port, standIn))
	wantOutput(t, first.Exec(try), "True True True True ")
	wantOutput(t, second.Exec(try), "False False False False ")
}
