//go:build integration

package rules_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

func TestOrdinaryClientsTrustTheAuthorityWithNoSetUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pool: 0")
	url := w.url("full.test")
	w.mux.Handle("/repo/", web.Repository(t, "repo", strings.NewReader("ok"), 2))
	web.Index(t, w.mux, url, "demo", "print('ok')")
	box := w.Box(api.Spec{Image: "sandboxd/toolchains", Network: online(fmt.Sprint("tunnel.test:", w.port))})
	box.Want("echo $SSL_CERT_FILE; ls -A /dev/shm", "")
	w.patch(t, box, online())

	for name, script := range map[string]string{
		"curl": "curl -sS %s",
		"ssl": `python3 -c 'import ssl, urllib.request as u; c = ssl.create_default_context(); c.verify_flags |= ssl.VERIFY_X509_STRICT
print(u.urlopen("%s", context=c).read().decode())'`,
		"requests": `python3 -c 'from pip._vendor import requests; print(requests.get("%s").text)'`,
		"pip":      "pip install -q --index-url %s/simple demo && python3 -m demo",
		"git":      "git clone -q %s/repo && cat repo/data",
		"Node":     `node -e 'fetch("%s").then(r => r.text()).then(console.log)'`,
	} {
		t.Run(name, func(t *testing.T) { box.In(t).Want(fmt.Sprintf(script, url), "ok") })
	}
	box.Want(`python3 -c 'import os; print(open("/etc/ssl/certs/ca-certificates.crt").read() in open(os.environ["SSL_CERT_FILE"]).read())'`, "True")

	// A host with no rule shows its own certificate, which nothing in the sandbox has signed.
	rig.WantExit(t, box.Shell("curl -sS "+w.url("tunnel.test")), 60)
	box.Want("curl -sS -d x --cacert <(echo '"+w.rootPEM+"') "+w.url("tunnel.test"), "ok")
}

func TestAWarmSandboxTrustsItsAuthority(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pool: 1\n    python: {warm: interpreter, imports: [ssl, urllib.request]}")
	var box rig.Box
	rig.Eventually(t, "a sandbox comes from the pool", func() bool {
		box = w.Box(api.Spec{Network: online()})
		_, events := w.Raw("GET", "/v1/events", "")
		return strings.Contains(events, `"warm":true`)
	})
	box.Want("curl -sS "+w.url("api.test"), "ok")
	_, reply := w.Raw("POST", "/v1/cells", fmt.Sprintf(`{"sandbox": {"network": {"mode": "allowlist"}},
		"content": "import urllib.request as u; print(u.urlopen('%s').read().decode())"}`, w.url("api.test")))
	rig.WantText(t, reply, `"result":["ok"]`)
}

func TestAKeptAliveConnectionObeysALock(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pool: 0")
	box := w.Box(api.Spec{Network: online()})
	box.Out(fmt.Sprintf(`mkfifo next said; python3 -c '
import http.client
c = http.client.HTTPSConnection("api.test", %d)
c.connect()
c.auto_open = 0
while True:
    c.request("GET", open("next").read())
    r = c.getresponse()
    r.read()
    with open("said", "w") as f: print(r.status, file=f)' >/dev/null 2>&1 &`, w.port))
	ask := func(path string) string { return "printf " + path + " >next; timeout 60 cat said" }

	box.Want(ask("/first"), "200")
	w.patch(t, box, online(fmt.Sprint("api.test:", w.port)))
	box.Want(ask("/second"), "200")
	w.patch(t, box, api.Network{Mode: api.NetworkNone, Locked: true})
	box.Want(ask("/third"), "403")
	if w.header("api.test/third") != nil {
		t.Error("a request arrived after the lock")
	}
}
