//go:build integration

package workspace_test

import (
	"bytes"
	"context"
	"io"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func (b bench) attach(id string, offset int64) *client.Terminal {
	b.t.Helper()
	terminal, err := b.Attach(b.ctx, b.box.ID, id, offset)
	rig.Check(b.t, err)
	b.t.Cleanup(func() { _ = terminal.Close() })
	return terminal
}

// converse types text, and reads until the answer has appeared.
func converse(t *testing.T, terminal io.ReadWriter, text, answer string) {
	t.Helper()
	_, err := io.WriteString(terminal, text)
	var seen []byte
	for next := make([]byte, 1); err == nil && !bytes.HasSuffix(seen, []byte(answer)); seen = append(seen, next[0]) {
		_, err = io.ReadFull(terminal, next)
	}
	if err != nil {
		t.Fatalf("waiting for %q after %q: %v", answer, seen, err)
	}
}

func terminalResizesInterruptsAndExits(t *testing.T, b bench) {
	id := b.start(api.ProcessSpec{TTY: true, Rows: 30, Cols: 100, Command: api.Command{Argv: []string{"bash", "--norc"}, Env: map[string]string{"PS1": "ready> "}}})
	terminal := b.attach(id, 0)
	converse(t, terminal, "stty size\n", "30 100")
	converse(t, terminal, "", "ready> ") // on its way to the prompt, bash writes back the size that it has just read
	rig.Check(t, terminal.Resize(50, 132))
	converse(t, terminal, `until [ "$(stty size)" = "50 132" ]; do :; done; echo $((6*7))!`+"\n", "42!")
	converse(t, terminal, "sh -c 'echo $((6*8))!; exec sleep 600'\n", "48!")
	converse(t, terminal, "\x03", "ready> ")
	rig.Check(t, terminal.Close())

	terminal = b.attach(id, 0)
	converse(t, terminal, "", "42!") // replayed
	converse(t, terminal, "echo rc=$?; exit 5\n", "rc=130")
	_, err := io.Copy(io.Discard, terminal)
	rig.Check(t, err)
	rig.WantExit(t, *terminal.Result(), 5)
}

func terminalSpeaksPlainWebSocket(t *testing.T, b bench) {
	route := b.route("/processes/" + b.start(api.ProcessSpec{TTY: true, Command: api.Command{Argv: []string{"cat"}}}) + "/terminal")
	b.wantRaw("GET", route, "", 400, "WebSocket")
	send := func(message string) (string, error) {
		socket, _, err := websocket.Dial(b.ctx, "ws://sandboxd"+route, &websocket.DialOptions{HTTPClient: b.HTTP})
		rig.Check(t, err)
		defer func() { _ = socket.CloseNow() }()
		rig.Check(t, socket.Write(b.ctx, websocket.MessageText, []byte(message)))
		_, reply, err := socket.Read(b.ctx)
		return string(reply), err
	}
	for _, message := range []string{"ls", `{"type": "resize"}`, `{"type": "signal", "signal": "NOPE"}`} {
		_, err := send(message)
		want(t, "the close after "+message, websocket.CloseStatus(err), websocket.StatusUnsupportedData)
	}
	reply, err := send(`{"type": "signal", "signal": "SIGHUP"}`)
	rig.Check(t, err)
	rig.WantText(t, reply, `"type":"exit"`, `"signal":"SIGHUP"`)
	_, err = b.Attach(b.ctx, b.box.ID, "999", 0)
	rig.WantError(t, err, api.CodeNotFound)
}

func inputOutlivesADetach(t *testing.T, b bench) {
	id := b.start(shell("wc -c"))
	terminal := b.attach(id, 0)
	converse(t, terminal, noiseText(1<<20), "")
	rig.Check(t, terminal.CloseWrite())
	rig.Check(t, terminal.Close())
	want(t, "the count", b.await(id).Stdout, "1048576\n")
}

func tetherEndsThoughInputIsBackedUp(t *testing.T, b bench) {
	id := b.start(api.ProcessSpec{Tether: true, Command: api.Command{Shell: "sleep 600"}})
	ctx, leave := context.WithTimeout(b.ctx, rig.Patience)
	defer leave()
	terminal, err := b.Attach(ctx, b.box.ID, id, 0)
	rig.Check(t, err)
	// The caller leaves once a write has made no progress for a while.
	for stuck := time.AfterFunc(500*time.Millisecond, leave); err == nil; stuck.Reset(500 * time.Millisecond) {
		_, err = terminal.Write(make([]byte, 256<<10))
	}
	_ = terminal.Close()
	rig.WantOutcome(t, b.await(id), api.OutcomeCancelled)
}
