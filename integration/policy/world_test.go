//go:build integration

package policy_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

// world is a daemon, and the only servers that its sandboxes are aimed at.
type world struct {
	*rig.Daemon
	mux *http.ServeMux
	// site is every name but inside.test. No CIDR in the profile covers inside.
	site, inside *web.Site
	// echo is on a port that the profile allows, and closed on one that it does not.
	echo, closed *web.Echo
	rootPEM      string
}

func newWorld(t *testing.T) *world {
	w := &world{mux: http.NewServeMux()}
	w.mux.Handle("/ok", web.Bytes("text/plain", []byte("ok")))
	w.site, w.inside = web.NewSite(t, w.mux), web.NewSite(t, w.mux)
	w.echo, w.closed = web.NewEcho(t, w.site.Address), web.NewEcho(t, w.site.Address)
	w.Daemon = rig.Start(t, rig.Options{Config: fmt.Sprintf(`
profiles:
  default:
    pool: 0
    images: [sandboxd/toolchains]
    network:
      allow: [pkg.test, "*.pkg.test", bücher.test, inside.test, "pkg.test:%d", "echo.test:%[1]d", "%s/32"]
      hosts: {pkg.test: %[2]s, files.pkg.test: %[2]s, bücher.test: %[2]s, echo.test: %[2]s, other.test: %[2]s, evilpkg.test: %[2]s, inside.test: %s}
`, w.echo.Port, w.site.Address, w.inside.Address)})
	return w
}

// newWebWorld is a world whose sites hold ports 80 and 443, which takes root.
func newWebWorld(t *testing.T) *world {
	rig.NeedRoot(t)
	w := newWorld(t)
	certificate, rootPEM := web.Certificate(t, "pkg.test", "files.pkg.test", "other.test", "inside.test")
	for _, site := range []*web.Site{w.site, w.inside} {
		site.HTTP(80)
		site.HTTPS(443, certificate)
	}
	w.rootPEM = rootPEM
	return w
}

func allowing(rules ...string) api.Network {
	return api.Network{Mode: api.NetworkAllowlist, Allow: rules}
}

// box creates a sandbox whose programs trust the world's certificate.
func (w *world) box(t *testing.T, image string, network api.Network) rig.Box {
	t.Helper()
	const root = "/tmp/root.pem"
	spec := api.Spec{Image: image, Network: network, Env: map[string]string{}}
	for _, name := range []string{"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT", "NODE_EXTRA_CA_CERTS"} {
		spec.Env[name] = root
	}
	box := w.In(t).Box(spec)
	w.put(t, box, root, w.rootPEM)
	return box
}

func (w *world) put(t *testing.T, box rig.Box, path, content string) {
	t.Helper()
	_, err := w.WriteFile(t.Context(), box.ID, path, "", strings.NewReader(content))
	rig.Check(t, err)
}

func (w *world) patch(t *testing.T, box rig.Box, network api.Network) api.Sandbox {
	t.Helper()
	sandbox, err := w.Patch(t.Context(), box.ID, api.Patch{Network: &network})
	rig.Check(t, err)
	return sandbox
}

func (w *world) wantRequest(t *testing.T, request string) {
	t.Helper()
	if requests := w.site.Requests(); !slices.Contains(requests, request) {
		t.Errorf("the server saw %q, want %q among them", requests, request)
	}
}

type decision struct {
	Host            string
	Port            uint16
	Address, Reason string
}

// wantDenied wants one place in the result, and the reason in the sandbox's latest denial.
func (w *world) wantDenied(t *testing.T, result api.Result, place, reason string) {
	t.Helper()
	if !slices.Equal(result.DeniedEgress, []string{place}) {
		t.Fatalf("denied_egress = %q, want %s\nstdout: %s\nstderr: %s", result.DeniedEgress, place, result.Stdout, result.Stderr)
	}
	denials := logged[decision](t, w.Caller, api.EventEgressDenied, result.SandboxID)
	if last := denials[len(denials)-1]; fmt.Sprintf("%s:%d", last.Host, last.Port) != place || !strings.Contains(last.Reason, reason) {
		t.Errorf("the last egress.denied = %+v, want %s and %q", last, place, reason)
	}
}

// direct starts a script whose programs know of no proxy.
const direct = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; "

// ways are the two ways out of a sandbox, as the start of a script.
var ways = map[string]string{"proxy": "", "resolver": direct}

// addressOf returns the address that stands for a name inside a sandbox.
func addressOf(box rig.Box, name string) string {
	return strings.Fields(box.Out("getent hosts " + name))[0]
}

func python(source string) api.Command { return api.Command{Argv: []string{"python3", "-c", source}} }
