//go:build integration

package policy_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

func TestNpmInstallsManyPackagesFromASlowMirror(t *testing.T) {
	t.Parallel()
	w := newWebWorld(t)
	const count = 500
	mirror := http.NewServeMux()
	var dependencies, locked []string
	for i := range count {
		name := fmt.Sprint("p", i)
		web.Registry(t, mirror, "https://pkg.test", "demo", name, "")
		dependencies = append(dependencies, fmt.Sprintf(`"@demo/%s": "1.0.0"`, name))
		locked = append(locked, fmt.Sprintf(`"node_modules/@demo/%s": {"version": "1.0.0", "resolved": "https://pkg.test/tarballs/%[1]s.tgz"}`, name))
	}
	w.mux.HandleFunc("/", func(out http.ResponseWriter, r *http.Request) {
		time.Sleep(500 * time.Millisecond)
		mirror.ServeHTTP(out, r)
	})
	box := w.box(t, "sandboxd/toolchains", allowing("pkg.test"))
	manifest := `{"dependencies": {` + strings.Join(dependencies, ",") + `}}`
	w.put(t, box, "package.json", manifest)
	// Without a lock file, npm first asks about each package in turn.
	w.put(t, box, "package-lock.json", `{"lockfileVersion": 3, "packages": {"": `+manifest+","+strings.Join(locked, ",")+`}}`)

	result := box.Exec(api.Command{
		Shell:          `npm install --no-audit --no-update-notifier --fetch-retries 0 --registry https://pkg.test >&2 && find node_modules/@demo -mindepth 1 -maxdepth 1 | wc -l`,
		TimeoutSeconds: 120,
	})

	wantOutput(t, result, fmt.Sprintln(count))
	if len(result.DeniedEgress) > 0 {
		t.Errorf("denied_egress = %q", result.DeniedEgress)
	}
}

func TestSmallSandboxOutlivesDownloadsThatItDoesNotRead(t *testing.T) {
	t.Parallel()
	w := newWebWorld(t)
	var served atomic.Int64
	content := make([]byte, 8<<20)
	w.mux.HandleFunc("/large", func(out http.ResponseWriter, _ *http.Request) {
		served.Add(1)
		_, _ = out.Write(content)
	})
	box := w.Box(api.Spec{Network: allowing("pkg.test"), Limits: api.Limits{MemoryBytes: 32 << 20}})

	// 100 connections ask at once, and each is then read in its turn.
	box.Want(`for i in $(seq 100); do
		exec {fd}<>/dev/tcp/pkg.test/80; printf 'GET /large HTTP/1.0\r\n\r\n' >&$fd; all+=($fd)
	done
	sleep 1
	for fd in "${all[@]}"; do read -r -u $fd _ status _; ((status == 200 && ++good)); exec {fd}<&-; done
	echo $good`, "100")

	if served.Load() != 100 || box.Now().State != api.StateRunning {
		t.Errorf("%d were served, and the sandbox is %s", served.Load(), box.Now().State)
	}
	rig.WantExit(t, box.Shell("true"), 0)
}
