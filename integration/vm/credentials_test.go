//go:build vm

package vm_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

func TestAServiceWithASystemdCredentialReloads(t *testing.T) {
	const key, keyFile, rootsFile = "key-5be1a7c4", "/root/example.key", "/etc/sandboxd/roots.pem"
	certificate, roots := web.Certificate(t, "api.test")
	site := web.NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization"))
	}))
	host := fmt.Sprint("api.test:", site.HTTPS(0, certificate))
	rig.Check(t, os.WriteFile(keyFile, []byte(key), 0o400))
	rig.Check(t, os.WriteFile(rootsFile, []byte(roots), 0o644))
	t.Cleanup(func() { rig.Check(t, os.Remove(rootsFile)) })
	naming := func(credential string) string {
		return fmt.Sprintf(`
profiles:
  default:
    pool: 0
    users: [root]
    network:
      allow: [%[1]q, %[2]s/32]
      hosts: {api.test: %[2]s}
      ca_file: %[3]s
      rules: [{host: api.test, access: read-only, credential: {header: Authorization, systemd: %[4]s}}]`, host, site.Address, rootsFile, credential)
	}
	wantKeySent := func() {
		t.Helper()
		create(t, api.Spec{Network: api.Network{Mode: api.NetworkAllowlist}}).want("curl -fsS https://"+host, key)
	}
	serve(t, noPool)
	dropIn(t, "LoadCredential=example:"+keyFile)
	t.Cleanup(func() { serve(t, noPool) })
	run(t, "systemctl", "restart", service)
	pid := property(t, service, "MainPID")

	serve(t, naming("example"))

	wantKeySent()
	run(t, "sandboxd", "check-config", "--credentials", "/run/credentials/"+service)

	rig.Check(t, os.WriteFile(configPath, []byte(naming("absent")), 0o644))
	wantRefusal(t, exec.Command("systemctl", "reload", service))

	await(t, "the daemon has refused the credential that it lacks", func() bool {
		return strings.Contains(property(t, service, "StatusText"), "LoadCredential=")
	})
	wantKeySent()
	if now := property(t, service, "MainPID"); now != pid {
		t.Errorf("the daemon's pid went from %s to %s", pid, now)
	}
}
