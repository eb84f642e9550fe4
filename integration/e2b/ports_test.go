//go:build integration

package e2b_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/e2b"
)

// echoServer returns once it listens. It sends back one connection's short messages.
const echoServer = `
import base64, hashlib, http.client, os, socket
server = socket.create_server(("127.0.0.1", 8000))
if os.fork(): os._exit(0)
peer = server.accept()[0]
stream = peer.makefile("rb")
stream.readline()
key = http.client.parse_headers(stream)["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
peer.sendall(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: " + accept + b"\r\n\r\n")
while head := stream.read(6):
    size = head[1] & 127
    peer.sendall(bytes([head[0], size]) + bytes(b ^ head[2 + i % 4] for i, b in enumerate(stream.read(size))))
`

func TestAWebSocketPassesThroughASandboxsHostUntilItEnds(t *testing.T) {
	t.Parallel()
	d := start(t, 1)
	ctx, cancel := context.WithTimeout(t.Context(), 3*rig.Patience)
	defer cancel()
	box, err := e2b.Client{Listener: d.Listener, Key: rig.KeyOf("ann")}.Open(ctx, "/v2/sandboxes", `{"network": {"allowPublicTraffic": false}}`)
	rig.Check(t, err)
	_, err = box.Call(ctx, "POST", "/files?path=serve.py", echoServer)
	rig.Check(t, err)
	_, err = box.Run(ctx, "python3 serve.py >/dev/null 2>&1")
	rig.Check(t, err)
	url := "wss://8000-" + box.SandboxID + "." + rig.PreviewDomain
	options := &websocket.DialOptions{HTTPClient: d.Listener.Visitor()}

	_, refusal, err := websocket.Dial(ctx, url, options) //nolint:bodyclose // The library does.
	if refusal == nil || refusal.StatusCode != http.StatusUnauthorized {
		t.Fatalf("with no token: %v, want a 401", err)
	}
	options.HTTPHeader = http.Header{"E2b-Traffic-Access-Token": {box.TrafficAccessToken}}
	conn, _, err := websocket.Dial(ctx, url, options) //nolint:bodyclose // Likewise.
	rig.Check(t, err)
	defer func() { _ = conn.CloseNow() }()
	for _, sent := range []string{"first", "second"} {
		rig.Check(t, conn.Write(ctx, websocket.MessageText, []byte(sent)))
		if _, got, err := conn.Read(ctx); string(got) != sent {
			t.Fatalf("the echo of %q is %q, %v", sent, got, err)
		}
	}

	_, err = box.Call(ctx, "DELETE", "/sandboxes/"+box.SandboxID, "")
	rig.Check(t, err)
	if _, _, err := conn.Read(ctx); err == nil || ctx.Err() != nil {
		t.Errorf("after the kill, a read = %v, want the connection's end", err)
	}
}
