//go:build integration

package jobs_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAModuleInTheImageIsLookedForAtTheStart(t *testing.T) {
	t.Parallel()
	d, q := start(t, rig.Options{})
	dir := d.Box(api.Spec{}).Out("python3 -c 'import json; print(json.__path__[0])'")
	d.Reload(config("json: command: [python3, -m, '{module}', '{input}'], modules: {prefix: json.*, dir: " + dir + "}"))

	if job := q.want(q.submit(api.JobSpec{Kind: "json", Module: "json.tool"}), api.JobSucceeded); job.Result.Stdout != "{}\n" {
		t.Errorf("the module printed %q", job.Result.Stdout)
	}
	q.want(q.submit(api.JobSpec{Kind: "json", Module: "json.absent"}), api.JobFailed, "module: must be a file in "+dir)
}

func TestAJobHasItsProfilesNetworkOnlyIfItsKindAsks(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") }))
	defer server.Close()
	port := server.Listener.Addr().(*net.TCPAddr).Port
	_, q := start(t, rig.Options{Config: fmt.Sprintf(`
profiles: {default: {pool: 0, network: {allow: ["own.test:%[1]d", "127.0.0.1/32:%[1]d"], hosts: {own.test: 127.0.0.1}}}}
kinds:
  closed: &fetch {command: [python3, -c, "import urllib.request as r; print(r.urlopen('http://own.test:%[1]d').read())"]}
  open: {<<: *fetch, network: allowlist}`, port)})
	closed, open := q.submit(api.JobSpec{Kind: "closed"}), q.submit(api.JobSpec{Kind: "open"})

	rig.WantText(t, q.want(closed, api.JobFailed).Result.Stdout, "URLError")
	rig.WantText(t, q.want(open, api.JobSucceeded).Result.Stdout, "served")
}

func TestAnImageCannotMakeDockerWriteInAProject(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	source := rig.Docker(t, "create", "sandboxd/base", "true")
	t.Cleanup(func() { rig.Docker(t, "rm", source) })
	at, inside := rig.Docker(t, "commit", "--change", "VOLUME /project", source), rig.Docker(t, "commit", "--change", "VOLUME /project/made", source)
	t.Cleanup(func() { rig.Docker(t, "rmi", "--no-prune", at, inside) })
	_, q := start(t, rig.Options{Config: fmt.Sprintf(`
profiles: {default: {pool: 0, image: %q}, inside: {pool: 0, image: %q}}
kinds: {at: {command: [touch, written], %s}, inside: {profile: inside, command: [true], %[3]s}}`, at, inside, p.keys(true))})

	q.want(q.submit(api.JobSpec{Kind: "at"}), api.JobSucceeded)
	q.want(q.submit(api.JobSpec{Kind: "inside"}), api.JobFailed, "VOLUME at /project/made")

	if names := rig.Output(t, exec.Command("ls", "-A", p.dir)); names != "written" {
		t.Errorf("the project holds %q", names)
	}
}
