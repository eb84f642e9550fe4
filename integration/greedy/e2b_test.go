//go:build integration

package greedy_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/e2b"
)

const e2bConfig = `
quotas: {buffers_per_user: %d, disk_floor: 16MiB}
e2b: {templates: {base: default}}
profiles: {default: {pool: 0, limits: {memory: 1GiB, cpus: 2}}}`

// e2bCases name their routes by method and target.
func e2bCases() []worstCase {
	const files = "POST /filesystem.Filesystem/"
	streams := func(route string, count int, message string) worstCase {
		return worstCase{route: route, flood: flood{count: count, body: e2b.Frame(message), answer: 200}}
	}
	return []worstCase{
		reads("GET /v2/sandboxes", "").times(8),
		{route: "POST /v2/sandboxes", flood: flood{count: 8, body: `{"envVars":["` + strings.Repeat("x", 16<<20) + `"]}`, answer: 400}},
		reads("GET /files", "?path=big").times(100),
		trickles("POST /files", "?path=new", strings.Repeat("x", 100<<10)).times(100),
		posts(files+"ListDir", 16, map[string]string{"path": "many"}, 200),
		streams(files+"WatchDir", 100, `{}`),
		streams("POST /process.Process/Start", 64, `{"process": {"cmd": "head", "args": ["-c", "8M", "/dev/zero"]}}`).kept(),
	}
}

// fillForE2B returns a sandbox with large files, beside a paused one that has the largest note.
func (s *scene) fillForE2B() e2b.Client {
	const fill = `head -c 32M /dev/zero >big; mkdir many; cd many; seq -f %0250.0f 1000 | xargs touch`
	ann := e2b.Client{Listener: s.daemon.Listener, Key: rig.KeyOf("ann")}
	env := map[string]string{}
	for _, name := range []string{"A", "B", "C", "D"} {
		env[name] = strings.Repeat("\x01", 120<<10)
	}
	saved, err := ann.Open(s.Context(), "/v2/sandboxes", asJSON(map[string]any{"envVars": env, "metadata": mostLabels()}))
	rig.Check(s, err)
	_, err = saved.Call(s.Context(), "POST", "/sandboxes/"+saved.SandboxID+"/pause", `{"memory": false}`)
	rig.Check(s, err)
	box, err := ann.Open(s.Context(), "/v2/sandboxes", "")
	rig.Check(s, err)
	_, err = box.Run(s.Context(), fill)
	rig.Check(s, err)
	return box
}

func TestE2BsRoutesKeepToTheBudget(t *testing.T) {
	t.Parallel()
	s := &scene{T: t, budgetBytes: usualBudget / 2}
	s.daemon = rig.Start(t, rig.Options{Config: fmt.Sprintf(e2bConfig, s.budgetBytes), Listen: true})
	s.dial = func() (net.Conn, error) { return s.daemon.Listener.Dial(t.Context()) }
	s.bystander = s.daemon.As(1234, 1234).Box(api.Spec{})
	box := s.fillForE2B()
	secrets := fmt.Sprintf("X-API-Key: %s\r\nE2b-Sandbox-Id: %s\r\nX-Access-Token: %s\r\n", box.Key, box.SandboxID, box.EnvdAccessToken)
	before := s.bufferedBytes()
	for _, worst := range e2bCases() {
		method, path, _ := strings.Cut(worst.route, " ")
		s.hit(operation{method: method, path: path, OperationID: worst.route}, worst.query, worst.with(secrets).flood)
		if !worst.keeps {
			s.awaitCalm(before)
		}
	}
	t.Logf("the daemon's peak: %d MiB", s.daemon.Memory("VmHWM")>>20)
}
