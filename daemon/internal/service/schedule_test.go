package service_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

var schedules = flag.Uint64("schedules", 6, "how many seeds each test of random schedules tries")

func scheduleConfig(pool int) string {
	return fmt.Sprintf(`
quotas: {sandboxes: 8, sandboxes_per_user: 6}
profiles: {default: {pool: %d, ttl: 2m, max_limits: {disk: 1GiB}, disk_quota: policed, network: {allow: [api.test], rules: [{host: api.test, access: full}]}}}
kinds: {wait: {command: [sleep, "2"], concurrency: 2}}
`, pool)
}

// dice are safe for concurrent use.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func newDice(seed uint64) *dice { return &dice{random: rand.New(rand.NewPCG(seed, 0))} }

func (d *dice) roll(sides int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(sides)
}

func pick[T any](d *dice, from ...T) T { return from[d.roll(len(from))] }

// moment comes from few values, so that things often happen at the same instant.
func (d *dice) moment() time.Duration {
	return pick[time.Duration](d, 0, 0, 0, 100, 100, 200, 500, 1000, 3000) * time.Millisecond
}

// delay is a hook under which every step works, in a while.
func (d *dice) delay(ctx context.Context, _ fake.Call, _ string) error {
	return wait(ctx, pick(d, 0, 100*time.Millisecond))
}

// fault is a hook under which a step may also fail, or hang past its deadline.
func (d *dice) fault(ctx context.Context, call fake.Call, subject string) error {
	if err := d.delay(ctx, call, subject); err != nil || d.roll(8) > 0 {
		return err
	}
	if d.roll(3) == 0 {
		return wait(ctx, 15*time.Second)
	}
	if strings.HasPrefix(string(call), string(fake.Agent(""))) {
		return pick[error](d, errors.New("the agent crashed"), api.Errorf(api.CodeNoSpace, "full"))
	}
	return pick[error](d, fake.ErrDown, fake.Refusal("no"))
}

func wait(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var someNetwork = api.Network{Mode: api.NetworkAllowlist, Allow: []string{"api.test"}}

// work does one thing in a sandbox, and nothing that should end it.
func (d *dice) work(ctx context.Context, s service.Sandbox) error {
	script := pick(d, "true", "sleep 1", "noise 20000", "absent")
	switch d.roll(12) {
	case 9:
		return errOf(s.SaveTemplate(ctx, api.TemplateSpec{Name: "saved"}))
	case 10:
		return s.Fork(ctx, api.Fork{Count: 2}, func(api.Forked) error { return nil })
	case 11:
		_, err := s.Pause(ctx)
		time.Sleep(d.moment())
		return errors.Join(err, errOf(s.Resume(context.WithoutCancel(ctx))))
	case 0:
		return errOf(s.Exec(ctx, shell(script), nil))
	case 1:
		return errOf(s.StartProcess(ctx, api.ProcessSpec{Command: shell(script), Tether: d.roll(2) == 0}))
	case 2:
		return errOf(s.Processes(ctx, firstPage))
	case 3:
		return errOf(s.Patch(ctx, api.Patch{Labels: map[string]string{"k": "v"}}))
	case 4:
		return s.Dial(fake.EchoPort, func(context.Context, link.Conn) error { return wait(ctx, d.moment()) })
	}
	files, err := s.Files(ctx, "")
	if err != nil {
		return err
	}
	switch d.roll(5) {
	case 0:
		return errOf(files.Write(ctx, "f", "", strings.NewReader("content")))
	case 1:
		return errOf(files.Save(ctx, api.SnapshotSpec{Pointer: pointer}))
	case 2:
		return errOf(files.Unpack(ctx, ".", archiveOf("f", "content")))
	case 3:
		return errOf(files.Glob(ctx, "*", firstPage))
	}
	archive, err := files.Pack(ctx, ".")
	if err != nil {
		return err
	}
	return errOf(io.Copy(io.Discard, archive))
}

var names = []string{"a", "b"}

// anything makes one call of any kind.
func (d *dice) anything(ctx context.Context, call *service.Call) error {
	name := pick(d, names...)
	spec := pick(d, api.Spec{}, api.Spec{IdleSeconds: 3}, api.Spec{Snapshot: pointer}, api.Spec{Network: someNetwork}, api.Spec{Image: "sandboxd/data"},
		api.Spec{Template: "saved"}, api.Spec{Persist: name}, api.Spec{Persist: name, Limits: onDisk}, api.Spec{Limits: onDisk})
	delivered := func(api.Sandbox) error { return nil }
	kind := d.roll(12)
	switch kind {
	case 0, 1:
		spec.Name = name
		return call.Create(ctx, spec, delivered)
	case 2:
		return call.Tether(ctx, spec, delivered)
	case 3:
		return errOf(call.Run(ctx, api.Run{Command: shell("sleep 1"), Sandbox: spec, Files: []api.File{{Path: "f"}}, Collect: []string{"f"}}, nil))
	case 4:
		return errOf(call.SubmitJob(ctx, api.JobSpec{Kind: "wait"}))
	case 5:
		return errOf(call.Sandboxes(ctx, service.SandboxQuery{Page: firstPage}))
	}
	s, err := call.Sandbox(name)
	if err != nil {
		return err
	}
	if kind == 6 {
		s.Delete(ctx)
		return nil
	}
	return d.work(ctx, s)
}

// impatiently makes a call that is given up at some moment. It may fail only in ways that a transport can put in words.
func (w world) impatiently(d *dice, caller policy.Principal, do func(context.Context, *service.Call) error) {
	ctx, hangUp := context.WithCancel(w.Context())
	defer hangUp()
	defer time.AfterFunc(d.moment()+d.moment(), hangUp).Stop()
	began := time.Now()
	w.As(caller, func(call *service.Call) {
		if err := do(ctx, call); err != nil && api.CodeOf(err) == "" && ctx.Err() == nil {
			w.Errorf("a call failed with no code: %v", err)
		}
	})
	if took := time.Since(began); took > time.Minute {
		w.Errorf("a call that was given up took %v", took)
	}
}

// meddle does what an admin or the host may do at any time.
func (w world) meddle(d *dice) {
	switch d.roll(4) {
	case 0:
		w.must(w.Reload(scheduleConfig(d.roll(3))))
	case 1:
		w.Sandboxes.Drain(d.roll(4) == 0)
	case 2:
		w.Engine.Leave(fmt.Sprint("late-", d.roll(100)))
	default:
		if all := w.Engine.Containers(); len(all) > 0 {
			pick(d, all...).Kill(api.EndLost)
		}
	}
	if stats := w.Sandboxes.Stats(); stats.Admitted+stats.Pooled > 8 {
		w.Errorf("the quota is 8, and there are %+v", stats)
	}
}

// keepResuming undoes each pause that a fault has left, since a call that is under way rightly waits one out.
func (w world) keepResuming(ctx context.Context, caller policy.Principal) {
	for wait(ctx, 5*time.Second) == nil {
		w.As(caller, func(call *service.Call) {
			for _, name := range names {
				if s, err := call.Sandbox(name); err == nil {
					_, _ = s.Resume(ctx)
				}
			}
		})
	}
}

// crowd starts four goroutines that each act ten times.
func crowd(d *dice, group *sync.WaitGroup, act func()) {
	for range 4 {
		group.Go(func() {
			for range 10 {
				time.Sleep(d.moment())
				act()
			}
		})
	}
}

func eachSchedule(t *testing.T, test func(world, *dice)) {
	for seed := range *schedules {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, scheduleConfig(1), func(w world) {
				w.Engine.SetQuota(api.QuotaPoliced)
				test(w, newDice(seed))
			})
		})
	}
}

// The end of the bubble shows that no goroutine is left either.
func TestAnyScheduleOfHangUpsAndFaultsLeavesNothing(t *testing.T) {
	eachSchedule(t, func(w world, d *dice) {
		w.Engine.Use(d.fault)
		var group, resumers sync.WaitGroup
		resuming, stopResuming := context.WithCancel(w.Context())
		for _, caller := range []policy.Principal{alice, bob.ForTenant("t")} {
			crowd(d, &group, func() { w.impatiently(d, caller, d.anything) })
			resumers.Go(func() { w.keepResuming(resuming, caller) })
		}
		for range 10 {
			time.Sleep(d.moment() + time.Second)
			w.meddle(d)
		}
		group.Wait()
		stopResuming()
		resumers.Wait()

		w.Engine.Use(nil)
		w.Sandboxes.Drain(true)
		pass(3 * time.Minute)

		stats, left := w.Sandboxes.Stats(), len(w.Engine.Containers())
		if held := w.Budget.Held(); stats != (sandboxes.Stats{Draining: true}) || left != 0 || held != 0 {
			w.Errorf("left: %+v, %d containers and %d bytes", stats, left, held)
		}
		if records, jobs := ok(w.Registry.Unfinished()), ok(w.Jobs.Unfinished()); len(records)+jobs+len(w.Sandboxes.Stuck()) > 0 {
			w.Errorf("unfinished: %d records and %d jobs; stuck: %v", len(records), jobs, w.Sandboxes.Stuck())
		}
		for _, caller := range []policy.Principal{alice, bob.ForTenant("t")} {
			templates := w.templates(caller)
			for _, template := range ok(templates.List(firstPage)).Templates {
				w.must(templates.Delete(template.Name))
			}
		}
		w.wantStored(0, 0)
	})
}

func TestNoScheduleOfHangUpsHarmsASandbox(t *testing.T) {
	eachSchedule(t, func(w world, d *dice) {
		id := w.Create(alice, api.Spec{TTLSeconds: 3600}).ID
		w.Engine.Use(d.delay)
		var group sync.WaitGroup
		crowd(d, &group, func() {
			w.impatiently(d, alice, func(ctx context.Context, call *service.Call) error { return d.work(ctx, ok(call.Sandbox(id))) })
		})
		group.Wait()
		pass(2 * time.Minute)
		if reason := w.endReason(id); reason != "" {
			w.Errorf("the sandbox ended as %s; the log ends with %v", reason, w.Logged.LastEntry())
		}
	})
}
