//go:build integration

package greedy_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	// usualBudget is a quarter of the default, so that a flood fills it sooner.
	usualBudget = 256 << 20
	config      = `
quotas: {buffers_per_tenant: %d}
profiles: {default: {pool: 0, image: sandboxd/data, limits: {memory: 1GiB, cpus: 2}}}
kinds: {noise: {command: [sh, -c, "head -c 16M /dev/zero", "{input}"]}}`
)

// operation is a row of the route table, from which the OpenAPI document is made.
type operation struct {
	method, path string
	OperationID  string
	RequestBody  struct{ Content map[string]any }
}

func routeTable(t *testing.T, d *rig.Daemon) map[string]operation {
	_, text := d.Raw("GET", "/openapi.json", "")
	var document struct {
		Paths map[string]map[string]operation
	}
	rig.Check(t, json.Unmarshal([]byte(text), &document))
	table := map[string]operation{}
	for path, methods := range document.Paths {
		for method, route := range methods {
			route.method = strings.ToUpper(method)
			route.path = path
			table[route.OperationID] = route
		}
	}
	return table
}

// scene is a daemon, with a greedy tenant's sandbox and another user's.
type scene struct {
	*testing.T
	daemon    *rig.Daemon
	docker    *rig.DockerProxy
	greedy    *rig.Caller
	box       rig.Box
	bystander rig.Box
	// dial connects a flood.
	dial func() (net.Conn, error)
	// id and processID fill a route's path.
	id, processID string
	budgetBytes   int64
}

func newScene(t *testing.T, budgetBytes int64) *scene {
	s := &scene{T: t, docker: rig.NewDockerProxy(t), processID: "1", budgetBytes: budgetBytes}
	s.daemon = rig.Start(t, rig.Options{Config: fmt.Sprintf(config, budgetBytes), DockerHost: s.docker.Host, Listen: true})
	s.dial = func() (net.Conn, error) { return net.Dial("unix", s.daemon.SocketPath) }
	s.bystander = s.daemon.As(1234, 1234).Box(api.Spec{})
	s.greedy = s.daemon.In(t)
	s.greedy.Client = s.daemon.WithTenant(tenant)
	s.box = s.greedy.Box(api.Spec{Labels: mostLabels(), Owner: "me"})
	s.id = s.box.ID
	return s
}

func (s *scene) bufferedBytes() float64 {
	_, metrics := s.daemon.Raw("GET", "/metrics", "")
	_, rest, _ := strings.Cut(metrics, "\nsandboxd_buffered_bytes ")
	var bytes float64
	_, err := fmt.Sscan(rest, &bytes)
	rig.Check(s, err)
	return bytes
}

// hit floods a route, and checks the daemon while the replies stand unread.
func (s *scene) hit(route operation, query string, f flood) {
	s.Helper()
	target := strings.NewReplacer("{id}", s.id, "{process_id}", s.processID, "{port}", "8000", "{name}", "big", "{preview_id}", "none").Replace(route.path) + query
	statuses, hangUp := f.send(s.T, s.dial, route.method, target)
	s.bystander.Want("echo served", "served")
	hangUp()
	if !f.waits && statuses[f.answer] == 0 || statuses[http.StatusInternalServerError] > 0 {
		s.Errorf("%s: the statuses were %v, want a %d among them", route.OperationID, statuses, f.answer)
	}
	if peak := s.daemon.Memory("VmHWM"); peak > 2*s.budgetBytes {
		s.Fatalf("%s: the daemon's peak is %d MiB, past twice the tenant's %d", route.OperationID, peak>>20, s.budgetBytes>>20)
	}
}

// awaitCalm waits until the daemon has let go of the last flood.
func (s *scene) awaitCalm(before float64) {
	s.Helper()
	rig.Eventually(s, "the flood's memory is given back", func() bool { return s.bufferedBytes() < before+16<<20 })
}

func TestEveryRouteHasItsWorstCase(t *testing.T) {
	t.Parallel()
	table := routeTable(t, rig.Start(t, rig.Options{}))
	for _, stage := range stages() {
		for _, worst := range stage.cases {
			delete(table, worst.route)
		}
	}
	for id := range table {
		t.Errorf("%s has no worst case: add its largest reply to stages", id)
	}
}

func TestNoRouteLetsARequestPastTheBudget(t *testing.T) {
	t.Parallel()
	s := newScene(t, usualBudget)
	s.start("sleep 1000")
	before := s.bufferedBytes()
	table := routeTable(t, s.daemon)
	for _, id := range slices.Sorted(maps.Keys(table)) {
		route := table[id]
		s.hit(route, "?unknown", flood{count: 16, header: headers(490), answer: 400})
		if route.RequestBody.Content["application/json"] == nil {
			continue
		}
		for _, f := range worstBodies() {
			s.awaitCalm(before)
			s.hit(route, "", f)
		}
	}
	s.hit(table["info"], "?unknown", flood{count: 600, header: headers(490), owed: 1, answer: 400})
	s.hit(table["info"], "", flood{count: 600, header: headers(8000), owed: 1, answer: 413})
	s.hit(table["info"], "?"+strings.Repeat("a&", 4500), flood{count: 600, owed: 1, answer: 400})
	t.Logf("the daemon's peak: %d MiB", s.daemon.Memory("VmHWM")>>20)
}

func TestNoRouteLetsAReplyPastTheBudget(t *testing.T) {
	t.Parallel()
	for _, stage := range stages() {
		t.Run(stage.name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, stage.budgetBytes)
			stage.prepare(s)
			table := routeTable(t, s.daemon)
			for _, worst := range stage.cases {
				before := s.bufferedBytes()
				s.hit(table[worst.route], worst.query, worst.flood)
				if !worst.keeps {
					s.awaitCalm(before)
				}
			}
			t.Logf("the daemon's peak: %d MiB", s.daemon.Memory("VmHWM")>>20)
		})
	}
}
