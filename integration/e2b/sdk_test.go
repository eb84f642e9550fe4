//go:build integration

// Package e2b_test drives E2B's protocol on real Docker, with the real SDKs and by hand.
package e2b_test

import (
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/e2b"
)

var pairs = flag.String("pairs", "old", "which pairs of SDKs to run: old, new or both, with a comma")

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const config = `
quotas: {disk_floor: 16MiB}
e2b: {templates: {base: default, code-interpreter-v1: analysis, machine: machine, rooted: rooted, disk: disk, online: online}}
profiles:
  default: {pool: 0, limits: {memory: 256MiB}}
  analysis: {pool: 0, image: sandboxd/data}
  disk: {pool: 0, limits: {disk: 64MiB}, disk_quota: policed}
  machine: {pool: 0, limits: {disk: 64MiB}, disk_quota: policed, allow_root: true}
  rooted: {pool: 0, limits: {disk: 64MiB}, disk_quota: policed, allow_root: true, user: root}
  online:
    pool: 0
    network: {allow: ["a.test:%[1]d", "b.test:%[1]d", "127.0.0.1:%[1]d"], hosts: {a.test: 127.0.0.1, b.test: 127.0.0.1}}
`

// start returns a daemon whose log and events must hold no key, and no sandbox's id, when the test ends.
func start(t *testing.T, port int) *rig.Daemon {
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf(config, port), Listen: true})
	t.Cleanup(func() {
		if found := secrets.FindString(d.Log() + events(t, d)); found != "" {
			t.Errorf("the log or the events hold %s", found)
		}
	})
	return d
}

var secrets = regexp.MustCompile(`e2b_[0-9a-f]+|\b[0-9a-f]{40}\b`)

func events(t *testing.T, d *rig.Daemon) string {
	reply, err := d.HTTP.Get("http://sandboxd/v1/events")
	rig.Check(t, err)
	defer reply.Body.Close()
	all, err := io.ReadAll(reply.Body)
	rig.Check(t, err)
	if !strings.Contains(string(all), "sandbox.") {
		t.Errorf("the events = %s, want those of a sandbox", all)
	}
	return string(all)
}

var somePassed = regexp.MustCompile(`(?m)^(#|ℹ) pass [1-9]`)

func runSuite(t *testing.T, command *exec.Cmd) {
	t.Helper()
	out, err := command.CombinedOutput()
	if err != nil || !somePassed.Match(out) {
		t.Fatalf("%v\n%s", err, out)
	}
}

func eachPair(t *testing.T, test func(t *testing.T, pair string)) {
	for pair := range strings.SplitSeq(*pairs, ",") {
		t.Run(pair, func(t *testing.T) {
			t.Parallel()
			test(t, pair)
		})
	}
}

func TestTheSDKsDriveEveryMethod(t *testing.T) {
	t.Parallel()
	rig.Output(t, exec.Command("../../scripts/node-deps")) // its TypeScript checks the replies
	for _, file := range []string{"lifecycle", "saves", "commands", "files", "interpreter", "network", "schemas"} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			eachPair(t, func(t *testing.T, pair string) {
				port := servePlain(t)
				d := start(t, port)
				runSuite(t, e2b.Node(t, d, pair, file+".mjs", fmt.Sprint(port)))
			})
		})
	}
}

func TestAPausedSandboxsFilesOutlastTheDaemon(t *testing.T) {
	t.Parallel()
	eachPair(t, func(t *testing.T, pair string) {
		d := start(t, 1)
		runSuite(t, e2b.Node(t, d, pair, "restart.mjs", "before"))
		d.Kill()
		d.Launch()
		runSuite(t, e2b.Node(t, d, pair, "restart.mjs", "after"))
	})
}

// servePlain starts a server on loopback for the sandboxes to reach, and returns its port.
func servePlain(t *testing.T) int {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "reached") }))
	t.Cleanup(server.Close)
	return server.Listener.Addr().(*net.TCPAddr).Port
}
