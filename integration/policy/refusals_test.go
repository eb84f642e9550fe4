//go:build integration

package policy_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestEachRefusalGivesItsReason(t *testing.T) {
	t.Parallel()
	w := newWebWorld(t)
	shared := w.box(t, "", allowing("pkg.test", "*.pkg.test", "bücher.test", "inside.test"))
	const (
		unlisted = "not in this sandbox's allowlist"
		private  = "no CIDR in the profile names it"
		alert    = "alert access denied"
	)
	address, port := w.site.Address.String(), fmt.Sprint(w.closed.Port)
	for _, refusal := range []struct{ name, script, place, reason, shown string }{
		{"another name", "curl -sS http://other.test/ok", "other.test:80", unlisted, "denied egress to other.test:80: it is " + unlisted},
		{"another name in a tunnel", `python3 -c 'import urllib.request as u; u.urlopen("https://other.test/ok")'`, "other.test:443", unlisted, "other.test:443: it is " + unlisted},
		{"another name with no proxy", direct + "curl -sS http://other.test/ok", "other.test:0", unlisted, "Could not resolve host: other.test"},
		{"a name that only ends alike", "curl -sS http://evilpkg.test/ok", "evilpkg.test:80", unlisted, unlisted},
		{"another port", "curl -sS http://pkg.test:" + port, "pkg.test:" + port, unlisted, unlisted},
		{"a literal address", "curl -sS http://" + address + "/ok", address + ":80", unlisted, unlisted},
		{"another server name", "curl -sS --connect-to ::pkg.test: https://other.test/ok", "other.test:443", "TLS server name was sent on a connection to pkg.test", alert},
		{"another server name with no proxy", direct + "curl -sS --connect-to ::pkg.test: https://other.test/ok", "other.test:443", "TLS server name", alert},
		{"no TLS on port 443", direct + "curl -sS http://pkg.test:443/ok", "pkg.test:443", "needs TLS", ""},
		{"a private address", "curl -sS http://inside.test/ok", "inside.test:80", private, private},
		{"a private address with no proxy", direct + "curl -sS http://inside.test/ok", "inside.test:80", private, private},
		{"a private address over TLS with no proxy", direct + "curl -sS https://inside.test/ok", "inside.test:443", private, alert},
	} {
		t.Run(refusal.name, func(t *testing.T) {
			result := shared.In(t).Exec(api.Command{Shell: refusal.script, MergeStderr: true})
			w.wantDenied(t, result, refusal.place, refusal.reason)
			rig.WantText(t, result.Stdout, refusal.shown)
		})
	}
	// With no proxy these never leave the sandbox's own loopback, where nothing listens.
	for _, place := range []string{"pkg.test:" + port, address} {
		rig.WantExit(t, shared.Shell(direct+"curl -sS http://"+place), 7)
	}
	if arrived := append(w.site.Requests(), w.inside.Requests()...); len(arrived) > 0 || w.closed.Accepted.Load() > 0 {
		t.Errorf("the servers saw %q, and %d connections on the closed port", arrived, w.closed.Accepted.Load())
	}

	for _, start := range ways {
		for _, host := range []string{"PKG.Test.", "files.pkg.test", "xn--bcher-kva.test", "BÜCHER.test"} {
			result := shared.Shell(start + "curl -sS http://" + host + "/ok")
			if result.Stdout != "ok" || len(result.DeniedEgress) > 0 {
				t.Errorf("%s%s gave %q%s and denied %q", start, host, result.Stdout, result.Stderr, result.DeniedEgress)
			}
		}
	}
	w.patch(t, shared, allowing(address))
	shared.Want("curl -sS http://"+address+"/ok", "ok")
}

func TestReplyThatEndsWithItsConnectionArrivesWhole(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.mux.HandleFunc("/unsized", func(reply http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(reply, strings.Repeat("x", 8<<20))
	})
	place := fmt.Sprintf("%s:%d", w.site.Address, w.site.HTTP(0))
	box := w.box(t, "", allowing(place))
	for _, flags := range []string{"--http1.0", "--http1.0 --proxytunnel"} {
		box.Want("set -o pipefail; curl -sS "+flags+" http://"+place+"/unsized | wc -c", fmt.Sprint(8<<20))
	}
}

func TestNoRequestGetsMoreThanItsProfileAllowsToday(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	box := w.box(t, "", allowing("pkg.test"))
	for _, network := range []api.Network{allowing("other.test"), {Mode: api.NetworkOpen}} {
		_, err := w.Create(t.Context(), api.Spec{Network: network})
		rig.WantError(t, err, api.CodeForbidden, "network")
		_, err = w.Patch(t.Context(), box.ID, api.Patch{Network: &network, Labels: map[string]string{"a": "b"}})
		rig.WantError(t, err, api.CodeForbidden, "network")
	}
	if now := box.Now(); now.PolicyHash != box.PolicyHash || len(now.Labels) > 0 {
		t.Errorf("a refused change left %+v", now)
	}

	w.Reload(rig.NoPool)
	_, err := w.Patch(t.Context(), box.ID, api.Patch{Network: new(allowing("files.pkg.test"))})
	rig.WantError(t, err, api.CodeForbidden, "permits no network")
	w.patch(t, box, api.Network{Locked: true})
}
