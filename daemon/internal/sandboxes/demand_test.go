package sandboxes_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

const poolOfFour = "profiles: {default: {pool: 4, max_limits: {disk: 1GiB}, allow_root: true, allow_debug: true}}"

func withPids(pids int64) api.Spec { return api.Spec{Limits: api.Limits{Pids: pids}} }

// runsWarm does a run, and lets a second go by.
func (w world) runsWarm(spec api.Spec) bool {
	w.Helper()
	id := w.runSpec(alice, spec).ID
	pass(time.Second)
	return servicetest.EventData[events.Created](w.Daemon, id, api.EventSandboxCreated)[0].Warm
}

func justTheThird(try func() bool) bool {
	return [3]bool{try(), try(), try()} == [3]bool{false, false, true}
}

func (w world) countContainers(match func(*fake.Container) bool) (count int) {
	for _, container := range w.Engine.Containers() {
		if match(container) {
			count++
		}
	}
	return count
}

func TestTheThirdRequestOfAShapeIsWarmAndThePoolThenGoesBack(t *testing.T) {
	for _, spec := range []api.Spec{withPids(7), {Image: "sandboxd/data"}, {Debug: true}, withDisk(gib), {Limits: api.Limits{DiskBytes: gib}, User: api.UserRoot}} {
		simulate(t, poolOfFour, func(w world) {
			w.Engine.SetQuota(api.QuotaHard)
			usual := w.Engine.Containers
			before := w.wantPool(4)
			first := usual()[0].Spec

			if w.runsWarm(spec) || shared(before, w.wantPool(4)) != 4 {
				w.Errorf("one request for %+v was warm, or changed the pool", spec)
			}
			if w.runsWarm(spec) || !w.runsWarm(spec) || !w.runsWarm(api.Spec{}) {
				w.Errorf("%+v is not warm just from its third request on, beside the default", spec)
			}

			pass(3 * time.Minute)
			w.wantPool(4)
			if same := w.countContainers(func(c *fake.Container) bool {
				return c.Spec.Limits == first.Limits && c.Spec.ImageID == first.ImageID && !c.Spec.Debug
			}); same != 4 {
				w.Errorf("with no demand for %+v, %d spares are the profile's own", spec, same)
			}
		})
	}
}

func TestShapesShareThePoolAndTheDefaultKeepsAPlace(t *testing.T) {
	simulate(t, poolOfFour, func(w world) {
		for range 20 {
			w.runsWarm(withPids(7))
		}
		w.runsWarm(withPids(8))
		w.runsWarm(withPids(8))
		for pids := range int64(50) { // each only once
			w.runSpec(bob, withPids(100+pids))
		}
		w.wantPool(4)
		if !w.runsWarm(withPids(8)) || !w.runsWarm(withPids(7)) || !w.runsWarm(api.Spec{}) {
			w.Error("one of the three had no place")
		}
	})
}

func TestASteadyMixDoesNotChurnThePool(t *testing.T) {
	simulate(t, poolOfFour, func(w world) {
		round := func() {
			for pids := range int64(6) {
				w.runsWarm(withPids(10 + pids))
			}
		}
		for range 10 {
			round()
		}
		before := w.Engine.Calls(fake.Start)
		for range 30 {
			round()
		}
		if starts := w.Engine.Calls(fake.Start) - before; starts != 30*6 {
			w.Errorf("%d runs took %d starts", 30*6, starts)
		}
	})
}

func TestATemplatesDiskIsKeptWarmUntilTheTemplateGoes(t *testing.T) {
	simulate(t, poolOfFour, func(w world) {
		w.Engine.SetQuota(api.QuotaHard)
		parent := w.create(alice, withDisk(gib))
		w.Engine.Container(parent.ID).SetFile("/opt/tool", []byte("x"))
		_, err := parent.Save(w.Context(), alice.Owner(), "tools", nil)
		w.must(err)
		parent.End(api.EndDeleted)
		hasTool := func(c *fake.Container) bool {
			_, found := c.File("/opt/tool")
			return found
		}

		spec := api.Spec{Template: "tools", Limits: api.Limits{DiskBytes: gib}}
		if !justTheThird(func() bool { return w.runsWarm(spec) }) {
			w.Error("the template is not warm just from its third request on")
		}
		w.run(bob, sandboxes.Request{Spec: withDisk(gib)}, func(lease *sandboxes.Lease) {
			if hasTool(w.containerOf(lease.Describe())) {
				w.Error("another user got the template's disk")
			}
		})

		w.As(alice, func(call *service.Call) {
			own, err := call.Templates(nil)
			w.must(err)
			w.must(own.Delete("tools"))
		})
		w.wantPool(4)
		if left := w.countContainers(hasTool); left != 0 {
			w.Errorf("%d spares have the deleted template", left)
		}
	})
}

func TestOneOffCellsGetAStartedPythonThatNothingElseGets(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		var started atomic.Int32
		warmUp := func(ctx context.Context, _ *link.Client, _ policy.Python, _ string, _ []string) (sandboxes.Attachment, error) {
			started.Add(1)
			return new(counter), sleep(ctx, 30*time.Millisecond)
		}
		w := world{t, servicetest.Start(t, servicetest.Options{Config: poolOfFour, WarmUp: warmUp})}
		hasPython := func(request sandboxes.Request) (found bool) {
			pass(time.Second)
			w.run(alice, request, func(lease *sandboxes.Lease) { _, found = sandboxes.Take[*counter](lease.Sandbox) })
			return found
		}
		cell := sandboxes.Request{Python: true}

		if !justTheThird(func() bool { return hasPython(cell) }) {
			t.Error("Python is not started just from the third cell on")
		}
		withEnv := sandboxes.Request{Python: true, Spec: api.Spec{Env: map[string]string{"A": "b"}}}
		if hasPython(sandboxes.Request{}) || hasPython(withEnv) {
			t.Error("a run, or a cell with variables of its own, got a started Python")
		}
		pass(3 * time.Minute)
		before := started.Load()
		if hasPython(cell) || started.Load() != before {
			t.Error("Python is still started when the demand has passed")
		}
	})
}

func TestThePoolRefillsInParallelOnlyWithCoresToSpare(t *testing.T) {
	for idleCores, wantParallel := range map[int]bool{1: false, 8: true} {
		servicetest.InBubble(t, func(t *testing.T) {
			w := world{t, servicetest.Start(t, servicetest.Options{Config: noPool, IdleCores: idleCores})}
			resume := w.Engine.Stall(fake.Start)
			w.must(w.Reload(poolOfFour))
			pass(time.Second)
			if begun := w.Engine.Calls(fake.Start); (begun > 1) != wantParallel || begun > w.Engine.Describe().Width {
				t.Errorf("with %d idle cores, %d starts ran at once", idleCores, begun)
			}
			resume()
			w.wantPool(4)
		})
	}
}
