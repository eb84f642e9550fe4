//go:build integration

package cli_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// servers has HTTP and a WebSocket echo of short frames on 8000, and on 8001 a count of all that was sent.
const servers = `
import base64, hashlib, http.server, socketserver, threading

class Web(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        key = self.headers["Sec-WebSocket-Key"]
        if not key:
            self.send_response(200)
            self.send_header("Content-Length", len(self.path))
            self.end_headers()
            self.wfile.write(self.path.encode())
            return
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        digest = hashlib.sha1((key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").encode()).digest()
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        while head := self.rfile.read(6):
            data = bytes(b ^ head[2 + i % 4] for i, b in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([head[0], len(data)]) + data)

class Count(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"%d" % len(self.rfile.read()))

web, count = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Web), socketserver.TCPServer(("127.0.0.1", 8001), Count)
threading.Thread(target=count.serve_forever).start()
print("up")
web.serve_forever()
`

func TestForwardCarriesHTTPAndWebSocketsUntilTheSandboxEnds(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{Name: "web"})
	ctx, cancel := context.WithTimeout(t.Context(), 2*rig.Patience)
	defer cancel()
	start(t, d.Ctl("exec", "web", "python3", "-c", servers)).line()
	forward := start(t, d.Ctl("forward", "web", "0:8000", "0:8001", "0:8002"))
	var addresses [3]string
	for i := range addresses {
		if addresses[i], _, _ = strings.Cut(forward.line(), " "); !strings.HasPrefix(addresses[i], "127.0.0.1:") {
			t.Fatalf("forward listens on %q, want loopback", addresses[i])
		}
	}
	exchange := func(address, request string) string {
		conn, err := net.Dial("tcp", address)
		rig.Check(t, err)
		defer conn.Close()
		rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
		_, err = io.WriteString(conn, request)
		rig.Check(t, err)
		rig.Check(t, conn.(*net.TCPConn).CloseWrite())
		reply, err := io.ReadAll(conn)
		rig.Check(t, err)
		return string(reply)
	}

	if reply := exchange(addresses[2], ""); reply != "" {
		t.Errorf("a port that nobody listens on answered %q", reply)
	}
	if reply := exchange(addresses[1], strings.Repeat("x", 1<<20)); reply != "1048576" {
		t.Errorf("after a half-close, the reply is %q", reply)
	}

	socket, _, err := websocket.Dial(ctx, "ws://"+addresses[0], nil)
	rig.Check(t, err)
	defer socket.CloseNow() //nolint:errcheck // The sandbox has ended by then.
	for _, message := range []string{"one", "two"} {
		rig.Check(t, socket.Write(ctx, websocket.MessageText, []byte(message)))
		if _, echo, err := socket.Read(ctx); err != nil || string(echo) != message {
			t.Errorf("the echo of %q is %q (%v)", message, echo, err)
		}
	}

	reply, err := (&http.Client{Timeout: rig.Patience}).Get("http://" + addresses[0] + "/a%20b?c")
	rig.Check(t, err)
	defer reply.Body.Close()
	if body, err := io.ReadAll(reply.Body); err != nil || string(body) != "/a%20b?c" {
		t.Errorf("the page is %q (%v)", body, err)
	}

	ctl(t, d.Caller, "forward", "web", strings.TrimPrefix(addresses[0], "127.0.0.1:")+":8000").wants(125, "address already in use", "0:8000")
	remove(t, d.Caller, box.ID)
	if await(t, forward.Cmd).ExitStatus() != 125 {
		t.Errorf("forward ended with %s, want 125", forward.ProcessState)
	}
	rig.WantText(t, forward.stderr.String(), "8002", "has ended (deleted)")
	ctl(t, d.Caller, "forward", box.ID, "0:8000").wants(125, "has ended (deleted)")
}
