//go:build bench

package bench_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

// curlTimes reads curl's own timings, so that starting it is not counted. Each must be of a whole reply.
func curlTimes(b *testing.B, output string, size int) (taken samples) {
	for line := range strings.Lines(output) {
		var status, got int
		var seconds float64
		if _, err := fmt.Sscan(line, &status, &got, &seconds); err != nil || status != http.StatusOK || got != size {
			b.Fatalf("curl printed %q, want 200 and %d bytes", line, size)
		}
		taken = append(taken, time.Duration(seconds*float64(time.Second)))
	}
	return taken
}

func BenchmarkEgress(b *testing.B) {
	rig.NeedTool(b, "curl")
	const small, large = 1 << 10, 512 << 20
	chunk := make([]byte, 1<<20)
	_, _ = rand.Read(chunk)
	mux := http.NewServeMux()
	mux.Handle("/small", web.Bytes("application/octet-stream", chunk[:small]))
	mux.HandleFunc("/large", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(large))
		for range large / len(chunk) {
			_, _ = w.Write(chunk)
		}
	})
	certificate, rootPEM := web.Certificate(b, "ruled.test", "tunnel.test")
	site, dir := web.NewSite(b, mux), b.TempDir()
	port, roots, key := site.HTTPS(0, certificate), filepath.Join(dir, "roots.pem"), filepath.Join(dir, "key")
	rig.Check(b, os.WriteFile(roots, []byte(rootPEM), 0o600))
	rig.Check(b, os.WriteFile(key, []byte(rand.Text()), 0o600))
	d := rig.Start(b, rig.Options{Config: fmt.Sprintf(`
profiles:
  default:
    pool: 0
    users: [%d]
    limits: {cpus: 2}
    network:
      allow: ["ruled.test:%d", "tunnel.test:%[2]d", %s/32]
      hosts: {ruled.test: %[3]s, tunnel.test: %[3]s}
      ca_file: %s
      rules:
        - {host: ruled.test, access: read-only, deny: [{path: /admin/**}], credential: {header: Authorization, file: %s}}
`, os.Getuid(), port, site.Address, roots, key)})
	box := d.Box(api.Spec{Network: api.Network{Mode: api.NetworkAllowlist}})
	box.Out("echo '" + rootPEM + `' >>"$SSL_CERT_FILE"`)

	curl := func(host, path string) string {
		return fmt.Sprintf(`curl -sS -o /dev/null -w '%%{http_code} %%{size_download} %%{time_total}\n' 'https://%s:%d%s'`, host, port, path)
	}
	keptAlive := func(host string) func() samples {
		// The first request makes the connection.
		return func() samples { return curlTimes(b, box.Out(curl(host, "/small?[0-500]")), small)[1:] }
	}
	taken := alternate(5, keptAlive("ruled.test"), keptAlive("tunnel.test"))
	within("A kept-alive HTTPS request through rules, with a credential", taken[0], "Through a plain tunnel", taken[1], 3)

	download := curl("tunnel.test", "/large")
	onHost := fmt.Sprintf("%s --noproxy '*' --cacert '%s' --resolve tunnel.test:%d:%s", download, roots, port, site.Address)
	taken = alternate(5,
		func() samples { return curlTimes(b, box.Out(download), large) },
		func() samples { return curlTimes(b, rig.Output(b, exec.Command("sh", "-c", onHost)), large) })
	within("A 512 MiB HTTPS download through egress", taken[0], "The same `curl` on the host", taken[1], 3)
}
