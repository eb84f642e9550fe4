//go:build bench

package daemon

import (
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
	"github.com/sandboxd/sandboxd/daemon/internal/telemetry"
)

// scaleConfig has the quotas that docs/scale.md gives.
const scaleConfig = `
quotas:
  sandboxes: 10100
  sandboxes_per_user: 10100
  memory: 10TiB
  buffers: 6GiB
  buffers_per_user: 3GiB
`

const (
	heartbeat = 5 * time.Second
	// idleWindow holds two beats of each link, and one sweep.
	idleWindow = 2 * heartbeat

	execRounds   = 5000
	createRounds = 100
	listRounds   = 20
	pageLength   = 10
)

// BenchmarkScale grows one daemon on the fake engine to 10,000 idle sandboxes, and measures it on the way.
func BenchmarkScale(b *testing.B) {
	f := newFleet(b)
	empty := weigh()
	var stages []stage
	for _, size := range []int{10, 1000, 2500, 5000, 10_000} {
		f.growTo(size)
		stages = append(stages, f.measure(empty))
	}
	began := time.Now()
	f.check(f.Stop())
	stopped := time.Since(began)

	printStages(stages)
	links := weighLinks(b, 2500)
	fmt.Printf("A fake container with both ends of its link, and no daemon: %d KiB and %d goroutines\n", links.bytes>>10, links.goroutines)
	fmt.Printf("The stop took %s, and left %d containers\n", stopped.Round(time.Millisecond), len(f.Engine.Containers()))
	b.ReportMetric(0, "ns/op")
}

// weight is what this process holds, the fake agents included.
type weight struct{ bytes, goroutines int }

func weigh() weight {
	runtime.GC()
	runtime.GC() // the first only moves what is in a sync.Pool aside
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	return weight{int(memory.HeapAlloc + memory.StackInuse), runtime.NumGoroutine()}
}

func (w weight) above(base weight) weight {
	return weight{w.bytes - base.bytes, w.goroutines - base.goroutines}
}

func newEngineWithHeartbeat() *fake.Engine {
	engine := fake.New()
	engine.Heartbeat = heartbeat
	return engine
}

// weighLinks returns the weight of one fake container that no daemon holds. The agent's share is within that.
func weighLinks(b *testing.B, count int) weight {
	engine := newEngineWithHeartbeat()
	time.Sleep(time.Second) // for the goroutines of earlier links to end
	before := weigh()
	for i := range count {
		if _, err := engine.Start(b.Context(), containers.Spec{SandboxID: fmt.Sprint(i)}); err != nil {
			b.Fatal(err)
		}
	}
	time.Sleep(heartbeat + time.Second) // a beat grows the stacks
	all := weigh().above(before)
	for _, container := range engine.Containers() {
		container.Kill(api.EndDeleted)
	}
	return weight{all.bytes / count, (all.goroutines + count/2) / count}
}

// fleet is one daemon, whose sandboxes are all one user's.
type fleet struct {
	*servicetest.Daemon
	b      *testing.B
	caller policy.Principal
	ids    []string
	random *rand.Rand
}

func newFleet(b *testing.B) *fleet {
	log := logrus.New()
	log.SetOutput(io.Discard)
	d := servicetest.Start(b, servicetest.Options{Config: scaleConfig, Engine: newEngineWithHeartbeat(), Observe: telemetry.New(log).Observe})
	d.Budget.Watch(new(collector).follow)
	return &fleet{Daemon: d, b: b, caller: policy.Key("bench"), random: rand.New(rand.NewPCG(1, 1))}
}

func (f *fleet) check(err error) {
	f.b.Helper()
	if err != nil {
		f.b.Fatal(err)
	}
}

func nameOf(i int) string { return fmt.Sprint("box-", i) }

// request is one request of the caller's.
func (f *fleet) request(do func(*service.Call) error) error {
	call, err := f.Service.Begin(f.caller)
	if err != nil {
		return err
	}
	defer call.End()
	return do(call)
}

func (f *fleet) create(name string) (id string, err error) {
	err = f.request(func(call *service.Call) error {
		return call.Create(f.b.Context(), api.Spec{Name: name}, func(made api.Sandbox) error {
			id = made.ID
			return nil
		})
	})
	return id, err
}

func (f *fleet) exec(ref string) error {
	return f.request(func(call *service.Call) error {
		sandbox, err := call.Sandbox(ref)
		if err != nil {
			return err
		}
		result, err := sandbox.Exec(f.b.Context(), api.Command{Argv: []string{"echo", ref}}, nil)
		if err == nil && result.Stdout != ref+"\n" {
			return fmt.Errorf("echo %s gave %+v", ref, result)
		}
		return err
	})
}

func (f *fleet) delete(ref string) error {
	return f.request(func(call *service.Call) error {
		record, err := call.Record(ref)
		if err != nil {
			return err
		}
		if cleanup := record.Delete(f.b.Context()); cleanup.Status != api.CleanupSucceeded {
			return fmt.Errorf("the removal of %s is %+v", ref, cleanup)
		}
		return nil
	})
}

func (f *fleet) list() error {
	return f.request(func(call *service.Call) error {
		page, err := call.Sandboxes(f.b.Context(), service.SandboxQuery{Page: service.Page{Limit: pageLength}})
		if err == nil && len(page.Sandboxes) != pageLength {
			return fmt.Errorf("a page holds %d sandboxes", len(page.Sandboxes))
		}
		return err
	})
}

// growTo adds sandboxes, each of which has run one command.
func (f *fleet) growTo(size int) {
	held := len(f.ids)
	f.ids = append(f.ids, make([]string, size-held)...)
	var callers errgroup.Group
	callers.SetLimit(64)
	for i := held; i < size; i++ {
		callers.Go(func() (err error) {
			f.ids[i], err = f.create(nameOf(i))
			if err != nil {
				return err
			}
			return f.exec(f.ids[i])
		})
	}
	f.check(callers.Wait())
}

// stage is the daemon at one size.
type stage struct {
	size int
	weight
	idleCores                          float64
	byID, byName, create, delete, list times
}

func (f *fleet) measure(empty weight) stage {
	s := stage{size: len(f.ids)}
	f.check(f.Events.Flush())
	f.check(f.Registry.Flush())
	runtime.GC() // or the garbage of the growth would be collected in the window
	before := f.cpuTime()
	time.Sleep(idleWindow)
	s.idleCores = float64(f.cpuTime()-before) / float64(idleWindow)
	s.weight = weigh().above(empty)

	for range execRounds {
		f.time(&s.byID, func() error { return f.exec(f.ids[f.random.IntN(s.size)]) })
		f.time(&s.byName, func() error { return f.exec(nameOf(f.random.IntN(s.size))) })
	}
	for range listRounds {
		f.time(&s.list, f.list)
	}
	for range createRounds {
		f.time(&s.create, func() error {
			_, err := f.create("brief")
			return err
		})
		f.time(&s.delete, func() error { return f.delete("brief") })
	}
	if held := f.Sandboxes.Stats().Admitted; held != s.size {
		f.b.Fatalf("the daemon holds %d sandboxes of %d", held, s.size)
	}
	return s
}

func (f *fleet) cpuTime() time.Duration {
	var usage syscall.Rusage
	f.check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (f *fleet) time(into *times, work func() error) {
	began := time.Now()
	err := work()
	*into = append(*into, time.Since(began))
	f.check(err)
}
