//go:build integration

package workspace_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// servers has HTTP on 8000, and on 8001 a server that answers once its input has ended.
// On 8002 one speaks first, ends its output, and then reads.
const servers = `
import hashlib, http.server, socket, threading
web = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=web.serve_forever).start()
digest, greeter = (socket.create_server(("127.0.0.1", port)) for port in (8001, 8002))
print("up")
with digest.accept()[0] as c:
    c.sendall(hashlib.sha256(c.makefile("rb").read()).hexdigest().encode())
with greeter.accept()[0] as c:
    c.sendall(b"hello")
    c.shutdown(socket.SHUT_WR)
    open("heard", "wb").write(c.makefile("rb").read())
`

func TestPortsReachASandboxWithNoNetwork(t *testing.T) {
	t.Parallel()
	b := newBench(t, api.Spec{})
	dial := func(port int) client.PortConn {
		conn, err := b.DialPort(b.ctx, b.box.ID, port)
		rig.Check(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		rig.Check(t, conn.SetDeadline(time.Now().Add(rig.Patience)))
		return conn
	}
	rest := func(from io.Reader) string {
		text, err := io.ReadAll(from)
		rig.Check(t, err)
		return string(text)
	}
	_, err := b.DialPort(b.ctx, b.box.ID, 8000)
	rig.WantError(t, err, api.CodeConflict, "8000")
	for _, port := range []int{0, 65536} {
		_, err = b.DialPort(b.ctx, b.box.ID, port)
		rig.WantError(t, err, api.CodeInvalidRequest, "65535")
	}
	b.wantRaw("GET", b.route("/ports/8000"), "", 400, "Upgrade")
	b.awaitOutput(b.start(api.ProcessSpec{Command: api.Command{Argv: []string{"python3", "-c", servers}}}), "up\n")

	content := noiseText(4 << 20)
	conn := dial(8001)
	converse(t, conn, content, "")
	rig.Check(t, conn.CloseWrite())
	want(t, "the answer after a half-close", rest(conn), fmt.Sprintf("%x", sha256.Sum256([]byte(content))))

	conn = dial(8002)
	want(t, "the greeting", rest(conn), "hello")
	converse(t, conn, "still open", "")
	rig.Check(t, conn.Close())
	rig.Eventually(t, "the server has heard", func() bool { return b.box.Shell("cat heard").Stdout == "still open" })

	// By hand, with the first bytes sent before the upgrade is answered.
	b.put("page", content)
	raw, err := net.Dial("unix", b.SocketPath)
	rig.Check(t, err)
	defer raw.Close()
	converse(t, raw, "GET "+b.route("/ports/8000")+" HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: "+api.PortUpgrade+"\r\n\r\nGET /page HTTP/1.0\r\n\r\n", "101 Switching")
	want(t, "the page arrived", strings.HasSuffix(rest(raw), "\r\n\r\n"+content), true)

	conn = dial(8000)
	_, err = b.Delete(b.ctx, b.box.ID)
	rig.Check(t, err)
	want(t, "what comes after the sandbox's end", rest(conn), "")
}
