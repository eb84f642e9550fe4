//go:build integration

package machine_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

const key = "k3y-5d20be71c94a8f03"

// mirror is a daemon, and the servers that its sandboxes are aimed at.
type mirror struct {
	*rig.Daemon
	mux *http.ServeMux
	// open needs no key, and keyed is the same under TLS and request rules.
	open, keyed string
	site        *web.Site
	plainPort   uint16
}

func newMirror(t *testing.T) *mirror {
	m := &mirror{mux: http.NewServeMux()}
	m.site = web.NewSite(t, http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.TLS != nil && r.Header.Get("Authorization") != "Bearer "+key {
			http.Error(reply, "no key", http.StatusUnauthorized)
			return
		}
		m.mux.ServeHTTP(reply, r)
	}))
	certificate, rootPEM := web.Certificate(t, "keyed.test")
	m.plainPort = m.site.HTTP(0)
	open := fmt.Sprint("open.test:", m.plainPort)
	keyed := fmt.Sprint("keyed.test:", m.site.HTTPS(0, certificate))
	m.open, m.keyed = "http://"+open, "https://"+keyed
	dir := t.TempDir()
	rig.Check(t, os.WriteFile(dir+"/key", []byte(key), 0o600))
	rig.Check(t, os.WriteFile(dir+"/roots.pem", []byte(rootPEM), 0o600))
	m.Daemon = rig.Start(t, rig.Options{Config: fmt.Sprintf(`
quotas: {disk_floor: 16MiB}
profiles:
  default:
    pool: 0
    images: [sandboxd/toolchains]
    users: [%d]
    limits: {disk: 256MiB}
    disk_quota: policed
    allow_root: true
    user: root
    network:
      allow: [%q, %q, %s/32]
      hosts: {open.test: %[4]s, keyed.test: %[4]s}
      ca_file: %[5]s/roots.pem
      rules: [{host: keyed.test, access: read-only, credential: {header: Authorization, prefix: "Bearer ", file: %[5]s/key}}]
`, os.Getuid(), open, keyed, m.site.Address, dir)})
	return m
}

func (m *mirror) box(t *testing.T, image string) rig.Box {
	names := []string{strings.TrimPrefix(m.open, "http://"), strings.TrimPrefix(m.keyed, "https://")}
	return m.In(t).Box(api.Spec{Image: image, Network: api.Network{Mode: api.NetworkAllowlist, Allow: names}})
}

// buildPackage makes a repository of one package, whose maintainer scripts add a user and give it a directory.
const buildPackage = `set -e
mkdir -p p/DEBIAN p/usr/bin
printf '%s\n' 'Package: greeter' 'Version: 1' 'Architecture: all' 'Maintainer: nobody' 'Description: greets' >p/DEBIAN/control
printf '%s\n' '#!/bin/sh -e' 'useradd --system --user-group --home-dir /var/lib/greeter greeter' >p/DEBIAN/preinst
printf '%s\n' '#!/bin/sh -e' 'install -d -m 700 -o greeter -g greeter /var/lib/greeter' 'su greeter -c "echo hello >~/word"' >p/DEBIAN/postinst
printf '%s\n' '#!/bin/sh -e' 'echo $(cat /var/lib/greeter/word) from $(id -un)' >p/usr/bin/greet
chmod 755 p/DEBIAN/p* p/usr/bin/greet
dpkg-deb --build p greeter.deb
{ cat p/DEBIAN/control; echo Filename: greeter.deb; stat -c 'Size: %s' greeter.deb; echo SHA256: $(sha256sum <greeter.deb | cut -c-64); } >Packages
printf 'Date: Sat, 01 Jan 2000 00:00:00 UTC\nSHA256:\n %s %s Packages\n' $(sha256sum <Packages | cut -c-64) $(stat -c %s Packages) >Release`

func (m *mirror) serveDebian(t *testing.T) {
	builder := m.Box(api.Spec{})
	builder.Out(buildPackage)
	for _, name := range []string{"Release", "Packages", "greeter.deb"} {
		content, err := base64.StdEncoding.DecodeString(builder.Out("base64 " + name))
		rig.Check(t, err)
		m.mux.Handle("/debian/"+name, web.Bytes("application/octet-stream", content))
	}
}

func TestAptInstallsAPackageThatAddsAUser(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.serveDebian(t)

	for name, url := range map[string]string{"through the allowlist": m.open, "under rules, with a credential": m.keyed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := m.box(t, "")
			box.Out(`rm -rf /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] ` + url + `/debian /' >/etc/apt/sources.list`)

			result := box.Shell("sudo apt-get update -o APT::Update::Error-Mode=any && sudo apt-get install -y greeter")

			rig.WantExit(t, result, 0)
			// apt warns if it cannot fetch as its own user.
			if strings.Contains(result.Stderr, "W: ") || len(result.DeniedEgress) > 0 {
				t.Errorf("apt was denied %q, and said %s", result.DeniedEgress, result.Stderr)
			}
			box.Want("greet; sudo -u greeter greet", "hello from root\nhello from greeter")
			box.As("greeter").Want("greet", "hello from greeter")
			rig.WantText(t, box.As("sandbox").Shell("greet").Stderr, "Permission denied")
		})
	}
}

func TestNpmInstallsForEveryUser(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	web.Registry(t, m.mux, m.keyed, "demo", "tool", "console.log('installed')")
	box := m.box(t, "sandboxd/toolchains")

	box.Out("npm install -g --no-audit --no-update-notifier --registry " + m.keyed + " @demo/tool")

	box.As("nobody").Want("node /usr/local/lib/node_modules/@demo/tool", "installed")
}

func TestRootGetsRoundNoRuleAndSeesNoKey(t *testing.T) {
	t.Parallel()
	m := newMirror(t)
	m.mux.HandleFunc("/", func(reply http.ResponseWriter, r *http.Request) {
		reply.Header().Set("X-Seen", r.Header.Get("Authorization"))
		fmt.Fprint(reply, "ok")
	})
	unlisted := web.NewSite(t, web.Bytes("text/plain", []byte("reached")))
	port := unlisted.HTTP(0)
	box := m.box(t, "")
	before, err := m.Attestation(t.Context(), box.ID)
	rig.Check(t, err)
	const direct = "unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; "
	box.Want("curl -sS "+m.keyed+"; "+direct+"curl -sS "+m.keyed, "okok")

	box.Out(fmt.Sprintf(`echo %s unlisted.test open.test >/etc/hosts; echo nameserver %[1]s >/etc/resolv.conf
		rm "$SSL_CERT_FILE"; cp /etc/ssl/certs/ca-certificates.crt "$SSL_CERT_FILE"`, unlisted.Address))

	for _, start := range []string{"", direct} {
		for _, url := range []string{
			fmt.Sprint("http://unlisted.test:", port), fmt.Sprint("http://open.test:", port), fmt.Sprintf("http://%s:%d", unlisted.Address, port),
			fmt.Sprintf("http://%s:%d/by-address", m.site.Address, m.plainPort),
		} {
			box.Want(start+"curl -fs "+url+" || echo refused", "refused")
		}
	}
	rig.WantExit(t, box.Shell("curl -sS "+m.keyed), 60)
	// A client that checks no certificate is still under the rules.
	box.Want("curl -ks -o /dev/null -w '%{http_code}' -d x "+m.keyed+"/written", "403")
	if seen := strings.Join(m.site.Requests(), " "); len(unlisted.Requests()) > 0 || strings.Contains(seen, "/written") || strings.Contains(seen, "/by-address") {
		t.Errorf("the unlisted server saw %q, and the listed one %s", unlisted.Requests(), seen)
	}

	// The search is done here, so that the key is in no command.
	inside := box.Exec(api.Command{MaxOutputBytes: 16 << 20, Shell: "curl -ksSi " + m.keyed + `; env; cat /proc/[0-9]*/{environ,cmdline}
		find / /dev /dev/shm /.sandboxd/link -xdev -type f -newer /.dockerenv ! -path '/usr/*' -exec cat {} +`})
	rig.WantText(t, inside.Stdout, "200 OK", "unlisted.test", "CAInfo")
	if inside.StdoutTruncated || strings.Contains(inside.Stdout, key) || strings.Contains(inside.Stdout, "PRIVATE KEY") {
		t.Errorf("root sees a key in %d bytes", inside.StdoutBytes)
	}
	after, err := m.Attestation(t.Context(), box.ID)
	rig.Check(t, err)
	if !after.Passed || !reflect.DeepEqual(before, after) {
		t.Errorf("the attestation went from %+v to %+v", before, after)
	}
	_, err = m.Patch(t.Context(), box.ID, api.Patch{Network: &api.Network{Mode: api.NetworkNone, Locked: true}})
	rig.Check(t, err)
	box.Want("curl -kfs -x "+link.ProxyAddress+" "+m.keyed+" || echo refused", "refused")
}
