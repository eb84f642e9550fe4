//go:build integration

// Package rules_test covers request rules, credentials, the upstream proxy and import-policy, on real Docker.
package rules_test

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const key = "k3y-7f1c9a40d2e85b36"

// world is a daemon, and the one server that its sandboxes are aimed at.
type world struct {
	*rig.Daemon
	mux                *http.ServeMux
	site               *web.Site
	certificate        tls.Certificate
	port, plainPort    uint16
	rootPEM            string
	keyFile, rootsFile string

	mu   sync.Mutex
	seen map[string]http.Header // by "host/path?query", with no port
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	rig.Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// newSite returns a world with no daemon yet. Its server says "ok" to all that mux does not know.
func newSite(t *testing.T, names ...string) *world {
	w := &world{mux: http.NewServeMux(), seen: map[string]http.Header{}}
	w.site = web.NewSite(t, http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		host, _, _ := strings.Cut(r.Host, ":")
		w.mu.Lock()
		w.seen[host+r.RequestURI] = r.Header
		w.mu.Unlock()
		if handler, pattern := w.mux.Handler(r); pattern != "" {
			handler.ServeHTTP(reply, r)
		} else {
			fmt.Fprint(reply, "ok")
		}
	}))
	w.certificate, w.rootPEM = web.Certificate(t, names...)
	w.port, w.plainPort = w.site.HTTPS(0, w.certificate), w.site.HTTP(0)
	w.keyFile, w.rootsFile = write(t, "api key", "\ufeff"+key+"\r\n"), write(t, "roots.pem", w.rootPEM)
	return w
}

// config has api.test read-only with a key, paths.test under path rules, and tunnel.test with no rule.
// The server's certificate is not for forged.test.
func (w *world) config(profile string) string {
	return strings.NewReplacer(
		"ADDRESS", w.site.Address.String(), "PLAIN", fmt.Sprint(w.plainPort), "PORT", fmt.Sprint(w.port),
		"USER", fmt.Sprint(os.Getuid()), "ROOTS", w.rootsFile, "KEY", w.keyFile,
	).Replace(`
profiles:
  default:
    images: [sandboxd/toolchains]
    users: [USER]
    ` + profile + `
    network:
      allow: ["api.test:PORT", "api.test:PLAIN", "paths.test:PORT", "paths.test:PLAIN", "full.test:PORT", "forged.test:PORT", "tunnel.test:PORT", ADDRESS/32]
      hosts: {api.test: ADDRESS, paths.test: ADDRESS, full.test: ADDRESS, forged.test: ADDRESS, tunnel.test: ADDRESS}
      ca_file: ROOTS
      rules:
        - {name: catalogue, host: api.test, access: read-only, credential: {header: Authorization, prefix: "Bearer ", file: KEY}}
        - {name: shelves, host: "paths.test:PORT", allow: [{path: /public/**}], deny: [{path: /public/secret/**}]}
        - {host: full.test, access: full}
        - {host: forged.test, access: full, credential: {header: X-Key, file: KEY}}
`)
}

func newWorld(t *testing.T, profile string) *world {
	w := newSite(t, "api.test", "paths.test", "full.test", "tunnel.test")
	w.Daemon = rig.Start(t, rig.Options{Config: w.config(profile)})
	return w
}

func (w *world) url(host string) string { return fmt.Sprintf("https://%s:%d", host, w.port) }

// header returns what came with a request, or nil if that never arrived.
func (w *world) header(request string) http.Header {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seen[request]
}

func (w *world) wantAuthorization(t *testing.T, request, want string) {
	t.Helper()
	if header := w.header(request); header == nil || strings.Join(header.Values("Authorization"), ", ") != want {
		t.Errorf("%s arrived with %v, want the authorization %q", request, header, want)
	}
}

// wantRefused wants curl to get a 403 that names the rule and the reason, an event that does too, and the server to see nothing.
func (w *world) wantRefused(t *testing.T, box rig.Box, script, rule, reason string) {
	t.Helper()
	before := len(w.site.Requests())
	result := box.Shell(script + " -sS -w '%{http_code} %{http_connect}'")
	rig.WantText(t, result.Stdout, "403")
	if late := w.site.Requests()[before:]; len(late) > 0 || len(result.DeniedEgress) != 1 {
		t.Fatalf("%s\nthe server saw %q, and denied_egress = %q", script, late, result.DeniedEgress)
	}
	var last struct{ Rule, Reason string }
	rig.Check(t, json.Unmarshal(w.lastDenial(t), &last))
	if last.Rule != rule || !strings.Contains(last.Reason, reason) {
		t.Errorf("%s\nthe last egress.denied = %+v, want %s and %q", script, last, rule, reason)
	}
	if !strings.HasSuffix(result.Stdout, "403") { // curl shows no body of a refused CONNECT
		rig.WantText(t, result.Stdout, rule, reason)
	}
}

func (w *world) lastDenial(t *testing.T) []byte {
	denials := w.In(t).Logged(api.EventEgressDenied)
	data, err := json.Marshal(denials[len(denials)-1].Data)
	rig.Check(t, err)
	return data
}

func online(allow ...string) api.Network {
	return api.Network{Mode: api.NetworkAllowlist, Allow: allow}
}

func (w *world) patch(t *testing.T, box rig.Box, network api.Network) {
	t.Helper()
	_, err := w.Patch(t.Context(), box.ID, api.Patch{Network: &network})
	rig.Check(t, err)
}

// direct starts a script whose programs know of no proxy.
const direct = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; "

// ways are the two ways out of a sandbox, as the start of a script.
var ways = map[string]string{"proxy": "", "resolver": direct}
