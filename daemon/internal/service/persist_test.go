package service_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

func (w world) wantSave(id string, want api.SaveStatus, reason string) {
	w.Helper()
	cleanup := ok(w.Sandboxes.Find(admin, id)).Describe().Cleanup
	if cleanup == nil || cleanup.Saved != want || !strings.Contains(cleanup.Reason, reason) {
		w.Errorf("the cleanup is %+v, want %s and %q", cleanup, want, reason)
	}
}

// restart stops the daemon with its engine down, and starts another on its state.
func (w world) restart() world {
	w.Engine.Use(func(context.Context, fake.Call, string) error { return fake.ErrDown })
	_ = w.Stop() // which can confirm nothing
	w.Engine.Use(nil)
	return world{w.T, servicetest.Start(w.T, servicetest.Options{Config: withDisks, Engine: w.Engine, Dir: w.Dir})}
}

func TestAPersistIsHeldUntilItIsSaved(t *testing.T) {
	simulateDisks(t, func(w world) {
		spec := api.Spec{Persist: "work", Limits: onDisk}
		first := w.box(alice, spec)
		first.SetFile("/a", []byte("first"))
		w.wantRefused(alice, spec, api.CodeConflict)
		w.wantCode(errOf(w.save(w.box(alice, api.Spec{}), "work")), api.CodeConflict)
		ok(w.save(first, "work"))
		first.SetFile("/a", []byte("last"))
		w.Create(bob, spec)
		time.AfterFunc(time.Minute, w.Engine.Stall(fake.Commit))

		if cleanup := first.Delete(w.Context()); cleanup.Saved != api.SavePending || cleanup.ProcessesEnded {
			w.Errorf("the cleanup is %+v", cleanup)
		}

		w.wantFile(w.box(alice, spec).Container, "/a", "last")
		w.wantSave(first.id, api.SaveSucceeded, "")
	})
}

func TestASandboxCountsAgainstTheQuotasUntilItIsSaved(t *testing.T) {
	simulateDisks(t, func(w world) {
		tenant := alice.ForTenant("t")
		resume := w.Engine.Stall(fake.Commit)
		for _, name := range []string{"a", "b", "c"} {
			w.box(tenant, api.Spec{Persist: name, Limits: onDisk}).Delete(w.Context())
		}

		w.wantRefused(tenant, api.Spec{}, api.CodeQuotaExceeded)

		resume()
		pass(time.Second)
		w.Create(tenant, api.Spec{})
	})
}

func TestATemplateOnlySeedsAPersist(t *testing.T) {
	simulateDisks(t, func(w world) {
		seed := w.box(alice, api.Spec{})
		seed.SetFile("/workspace/a", []byte("seed"))
		ok(w.save(seed, "seed"))
		spec := api.Spec{Template: "seed", Persist: "work", IdleSeconds: 1}
		first := w.box(alice, spec)
		w.wantFile(first.Container, "/workspace/a", "seed")
		first.SetFile("/workspace/a", []byte("work"))

		pass(2 * time.Second)

		w.wantSave(first.id, api.SaveSucceeded, "")
		w.wantFile(w.box(alice, spec).Container, "/workspace/a", "work")
	})
}

func TestADrainEndsAPersistOnceItIsIdle(t *testing.T) {
	simulateDisks(t, func(w world) {
		plain, idle, busy := w.box(alice, api.Spec{}), w.box(alice, api.Spec{Persist: "a"}), w.box(alice, api.Spec{Persist: "b"})
		ok(busy.StartProcess(w.Context(), background("sleep 30")))

		w.Sandboxes.Drain(true)

		pass(20 * time.Second)
		if reasons := []api.EndReason{w.endReason(plain.id), w.endReason(idle.id), w.endReason(busy.id)}; !slices.Equal(reasons, []api.EndReason{"", api.EndIdle, ""}) {
			w.Errorf("the endings are %q", reasons)
		}
		pass(20 * time.Second)
		w.wantSave(busy.id, api.SaveSucceeded, "")
	})
}

func TestWhatASandboxThatDiesHadOnItsDiskIsSaved(t *testing.T) {
	simulateDisks(t, func(w world) {
		spec := api.Spec{Persist: "work", Limits: api.Limits{DiskBytes: 1 << 30, TmpBytes: mib}}
		b := w.box(alice, spec)
		b.SetFile("/tmp/a", []byte("saved"))
		ok(w.save(b, "work"))
		b.SetFile("/tmp/a", []byte("in memory"))
		b.SetFile("/a", []byte("on the disk"))
		memory := w.box(alice, api.Spec{Persist: "memory"})
		w.Engine.Fail(fake.Halt, fake.ErrDown)

		b.Kill(api.EndLost)
		memory.Kill(api.EndOOMKilled)

		pass(time.Minute)
		w.wantSave(memory.id, api.SaveFailed, "in memory")
		w.wantSave(b.id, api.SavePending, "cannot be reached")
		w.Engine.Use(nil)
		next := w.box(alice, spec)
		w.wantFile(next.Container, "/a", "on the disk")
		w.wantFile(next.Container, "/tmp/a", "saved")
		w.wantSave(b.id, api.SaveSucceeded, "only the disk")
	})
}

func TestTheNextDaemonSavesADiskBeforeItRemovesIt(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		w := world{t, servicetest.Start(t, servicetest.Options{Config: withDisks})}
		w.Engine.SetQuota(api.QuotaPoliced)
		spec := api.Spec{Persist: "work", Limits: onDisk}
		disk, memory := w.Create(alice, spec), w.Create(alice, api.Spec{Persist: "memory"})
		w.Engine.Container(disk.ID).SetFile("/a", []byte("on the disk"))

		w = w.restart()

		w.wantFile(w.Engine.Container(w.Create(alice, spec).ID), "/a", "on the disk")
		w.wantSave(disk.ID, api.SaveSucceeded, "")
		w.wantSave(memory.ID, api.SaveFailed, "not saved")
	})
}

func TestNothingIsSavedOfASandboxThatNeverRanOrOverfilledItsDisk(t *testing.T) {
	simulateDisks(t, func(w world) {
		spec := api.Spec{Persist: "work", Limits: onDisk}
		w.Engine.Fail(fake.Start, fake.ErrDown)
		w.wantRefused(alice, spec, api.CodeEngineUnavailable)
		w.Engine.Use(nil)
		greedy := w.box(alice, spec)

		greedy.Write(2 << 30)

		w.wantStored(0, 0)
		w.wantSave(greedy.id, api.SaveFailed, "more than its disk")
		w.wantCode(errOf(w.templates(alice).Get("work")), api.CodeTemplateNotFound)
	})
}

func TestOfThoseWhoAskAtOnceOneCreatesAndTheRestGet(t *testing.T) {
	simulateDisks(t, func(w world) {
		time.AfterFunc(time.Second, w.Engine.Stall(fake.Start))
		var mu sync.Mutex
		answers := map[string][]bool{}
		var callers sync.WaitGroup
		for range 5 {
			callers.Go(func() {
				w.As(alice, func(call *service.Call) {
					w.wantCode(call.CreateOrGet(w.Context(), api.Spec{Name: "dev", Persist: "dev"}, func(sandbox api.Sandbox, created bool) error {
						mu.Lock()
						defer mu.Unlock()
						answers[sandbox.ID] = append(answers[sandbox.ID], created)
						return nil
					}), "")
				})
			})
		}
		callers.Wait()
		id := ok(w.Sandboxes.Find(alice, "dev")).ID
		if !slices.Equal(answers[id], []bool{true, false, false, false, false}) {
			w.Errorf("the answers were %v", answers)
		}
		w.wantCode(w.call(alice).CreateOrGet(w.Context(), api.Spec{}, nil), api.CodeInvalidRequest)
	})
}

func TestALastSaveOutlastsAFaultOfTheEngine(t *testing.T) {
	for _, c := range []struct {
		step     fake.Call
		failure  error
		inMemory string
	}{
		{fake.Commit, fake.ErrDown, "kept"}, {fake.Freeze, fake.ErrDown, "kept"}, {fake.Rebuild, fake.Refusal("no"), "kept"},
		{fake.Measure, errors.New("the meter died"), ""},
	} {
		simulateDisks(t, func(w world) {
			spec := api.Spec{Persist: "work", Limits: api.Limits{DiskBytes: 1 << 30, TmpBytes: mib}}
			w.box(alice, spec).Delete(w.Context())
			b := w.box(alice, spec)
			if c.step == fake.Rebuild {
				b.Write(100 * mib)
			}
			b.SetFile("/a", []byte("kept"))
			b.SetFile("/tmp/a", []byte("kept"))
			w.Engine.Fail(c.step, c.failure)

			b.Delete(w.Context())

			pass(5 * time.Second)
			w.Engine.Use(nil)
			next := w.box(alice, spec)
			w.wantFile(next.Container, "/a", "kept")
			w.wantFile(next.Container, "/tmp/a", c.inMemory)
		})
	}
}

func TestNothingOverwritesAPersistUnseen(t *testing.T) {
	simulateDisks(t, func(w world) {
		maker := w.box(alice, api.Spec{Limits: onDisk})
		maker.SetFile("/a", []byte("saved"))
		time.AfterFunc(time.Minute, w.Engine.Stall(fake.Commit))
		go func() { w.wantCode(errOf(w.save(maker, "work")), "") }()
		pass(time.Second)

		holder := w.box(alice, api.Spec{Persist: "work", Limits: onDisk})

		w.wantFile(holder.Container, "/a", "saved")
		holder.Delete(w.Context())
		w.wantCode(errOf(w.fork(maker, api.Fork{Sandbox: api.Spec{Persist: "work"}})), api.CodeConflict)
		ok(w.fork(maker, api.Fork{Sandbox: api.Spec{Persist: "new"}}))
	})
}
