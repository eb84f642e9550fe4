//go:build integration

package rules_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestThereIsNoWayRoundARule(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pool: 0")
	box, paths, catalogue := w.Box(api.Spec{Network: online()}), w.url("paths.test"), w.url("api.test")

	for path, reason := range map[string]string{
		"/private":                    "does not allow",
		"/public/secret/x?token=hush": "denies",
		"/public/SECRET":              "denies",
		"/public/%73ecret/x":          "denies",
		"/public/../private":          "dot segment",
		"/public/%2e%2E/private":      "dot segment",
		"/public/%252e%252e/private":  "encoded twice",
		"/public/..%2fprivate":        "encoded slash",
		"/public/secret%2Fx":          "encoded slash",
		"/public/..%5cprivate":        "backslash",
		"/public/secret;a/x":          "semicolon",
		"/public//secret/x":           "doubled slash",
	} {
		w.wantRefused(t, box, "curl --path-as-is '"+paths+path+"'", "shelves", reason)
	}
	for way, start := range ways {
		for _, odd := range []string{"paths.test/public/" + way + "/a%20b/%7e%C3%bc|@c+d/?e=%2F;f=../g", "api.test/" + way + "/@scope%2fname/../x"} {
			host, path, _ := strings.Cut(odd, "/")
			if box.Want(start+"curl -sS --path-as-is '"+w.url(host)+"/"+path+"'", "ok"); w.header(odd) == nil {
				t.Errorf("the server saw %q, want %s among them", w.site.Requests(), odd)
			}
		}
		w.wantRefused(t, box, start+"curl -d x "+catalogue, "catalogue", "read-only")
		w.wantRefused(t, box, fmt.Sprintf("%scurl -d x http://api.test:%d", start, w.plainPort), "catalogue", "read-only")
	}
	w.wantRefused(t, box, fmt.Sprintf("curl http://paths.test:%d/public/x", w.plainPort), "shelves", "another port")
	w.wantRefused(t, box, "curl -H 'X-HTTP-Method-Override: DELETE' "+catalogue, "catalogue", "x-http-method-override")
	w.wantRefused(t, box, "curl -H 'Connection: Upgrade' -H 'Upgrade: websocket' "+catalogue, "catalogue", "WebSocket")
	w.wantRefused(t, box, "curl -X TRACE "+w.url("full.test"), "full.test", "TRACE")
	w.wantRefused(t, box, fmt.Sprintf("curl -X CONNECT --request-target full.test:%d %s", w.port, w.url("full.test")), "full.test", "CONNECT")

	box.Want(fmt.Sprintf("%scurl -sS --http2 -w ' %%{http_version}' http://api.test:%d/h2c %s", direct, w.plainPort, catalogue), "ok 1.1ok 1.1")
	if upgrade := w.header("api.test/h2c").Get("Upgrade"); upgrade != "" {
		t.Errorf("the server was asked to switch to %s", upgrade)
	}
	before := len(w.site.Requests())
	rig.WantText(t, box.Shell("curl -ksS -d x "+w.url(w.site.Address.String())).Stderr, "403")
	rig.WantText(t, string(w.lastDenial(t)), "connect to it by name")
	if late := w.site.Requests()[before:]; len(late) > 0 {
		t.Errorf("at its bare address the server saw %q", late)
	}
	if _, events := w.Raw("GET", "/v1/events", ""); strings.Contains(events+w.Log(), "hush") || strings.Contains(events+w.Log(), "private/") {
		t.Error("a refused path or query is in the events or the log")
	}
}

func TestRepliesStreamAndLargeBodiesPassInFlatMemory(t *testing.T) {
	t.Parallel()
	const size = 200 << 20
	w := newWorld(t, "pool: 0")
	box, url := w.Box(api.Spec{Network: online()}), w.url("full.test")

	// The second event is sent only once the sandbox has shown that it has the first.
	heard, hear := context.WithCancel(t.Context())
	defer hear()
	w.mux.HandleFunc("/heard", func(http.ResponseWriter, *http.Request) { hear() })
	w.mux.HandleFunc("/events", func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(reply, "data: one\n\n")
		_ = http.NewResponseController(reply).Flush()
		<-heard.Done()
		fmt.Fprint(reply, "data: two\n\n")
	})
	box.Want("curl -sSN "+url+"/events | { read -r line; echo $line; curl -sS "+url+"/heard; cat; }", "data: one\n\ndata: two")

	w.mux.HandleFunc("/socket", func(reply http.ResponseWriter, _ *http.Request) {
		if conn, buffered, err := http.NewResponseController(reply).Hijack(); err == nil {
			defer conn.Close()
			fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(conn, buffered)
		}
	})
	box.Want(fmt.Sprintf(`python3 -c '
import socket, ssl
s = ssl.create_default_context().wrap_socket(socket.create_connection(("full.test", %d)), server_hostname="full.test")
s.sendall(b"GET /socket HTTP/1.1\r\nHost: full.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
f = s.makefile("rb")
while f.readline().strip(): pass
s.sendall(b"ping\n")
print(f.readline().decode())'`, w.port), "ping")

	sum := func(content io.Reader) string {
		digest := sha256.New()
		_, _ = io.Copy(digest, content)
		return fmt.Sprintf("%x", digest.Sum(nil))
	}
	large := func() io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }
	w.mux.HandleFunc("/large", func(reply http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(reply, large()) })
	w.mux.HandleFunc("/sum", func(reply http.ResponseWriter, r *http.Request) { fmt.Fprint(reply, sum(r.Body)) })
	box.Want("curl -sS "+url+"/large | curl -sS -T - "+url+"/sum", sum(large()))
	w.WantSmall()
}
