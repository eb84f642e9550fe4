package sandboxes_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

// restart stops the daemon while its engine is down, and starts another on its state, under the hook.
func (w world) restart(hook fake.Hook) world {
	w.Helper()
	w.Engine.Fail(fake.Remove, fake.ErrDown)
	if w.Stop() == nil {
		w.Error("Stop() confirmed removals that the engine did not")
	}
	w.Engine.Use(hook)
	return world{w.T, servicetest.Start(w.T, servicetest.Options{Config: noPool, Engine: w.Engine, Dir: w.Dir})}
}

func TestARestartRemovesWhatTheLastRunLeftAndKeepsItsRecords(t *testing.T) {
	simulate(t, poolOfTwo, func(w world) {
		w.create(alice, api.Spec{Name: "running"})
		w.wantPool(2)
		deleted := w.create(alice, api.Spec{Name: "deleted"})
		w.refuseToRemove(deleted.ID)
		deleted.End(api.EndDeleted)

		w = w.restart(nil)

		w.wantNothingLeft()
		for name, reason := range map[string]api.EndReason{"running": api.EndDaemonStopped, "deleted": api.EndDeleted} {
			s, err := w.Sandboxes.Find(alice, name)
			w.must(err)
			s.End(api.EndExpired)
			w.wantState(s, api.StateGone, reason)
		}
	})
}

func TestAStuckLeftoverStopsNoWorkAndIsRetried(t *testing.T) {
	simulate(t, noPool, func(w world) {
		old := w.create(alice, api.Spec{Name: "dev"}).Describe()

		w = w.restart(refusingToRemove(old.ID))

		w.create(alice, api.Spec{Name: "dev"}).End(api.EndDeleted)
		if err := w.Sandboxes.Sweep(w.Context()); !errors.Is(err, sandboxes.ErrStuck) || !strings.Contains(err.Error(), old.ContainerID) {
			w.Errorf("Sweep() = %v", err)
		}
		s, err := w.Sandboxes.Find(alice, old.ID)
		w.must(err)
		if cleanup := s.AwaitCleanup(w.Context()); cleanup.Status != api.CleanupFailed || !strings.Contains(cleanup.Reason, busy) {
			w.Errorf("the cleanup is %+v", cleanup)
		}
		pass(time.Minute)

		w.Engine.Use(nil)

		pass(3 * time.Second)
		w.wantState(s, api.StateGone, api.EndDaemonStopped)
		w.wantNothingLeft()
		if w.LogLines("cannot reconcile") != 1 || w.LogLines("reconciled") != 1 {
			w.Error("the fault and its end were not logged once each")
		}
	})
}

func TestLeftoversWhoseRemovalHangsStopNoWork(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		engine := fake.New()
		for i := range 100 {
			engine.Leave(fmt.Sprint("left-", i))
		}
		resume := engine.Stall(fake.Remove)
		began := time.Now()
		w := world{t, servicetest.Start(t, servicetest.Options{Config: noPool, Engine: engine})}

		w.create(alice, api.Spec{}).End(api.EndDeleted)

		if took := time.Since(began); took > 10*time.Second || len(w.Sandboxes.Stuck()) == 0 {
			w.Errorf("it took %v, and %d are named as stuck", took, len(w.Sandboxes.Stuck()))
		}
		resume()
		pass(10 * time.Second)
		w.wantNothingLeft()
	})
}

func TestNoWorkIsTakenUntilTheEngineHasListedWhatIsLeft(t *testing.T) {
	for _, hook := range []fake.Hook{
		func(context.Context, fake.Call, string) error { return fake.ErrDown },
		func(ctx context.Context, _ fake.Call, _ string) error {
			return errors.Join(sleep(ctx, 30*time.Second), fake.ErrDown)
		},
	} {
		simulate(t, noPool, func(w world) {
			old := w.create(alice, api.Spec{})
			w = w.restart(hook)
			began := time.Now()

			w.wantRefused(alice, api.Spec{}, api.CodeEngineUnavailable)

			s, err := w.Sandboxes.Find(alice, old.ID)
			w.must(err)
			w.wantState(s, api.StateStopping, api.EndDaemonStopped)
			if took := time.Since(began); took > 10*time.Second {
				w.Errorf("the refusal took %v", took)
			}
			w.Engine.Use(nil)
			<-w.Sandboxes.Swept()
			w.wantNothingLeft()
			w.create(alice, api.Spec{})
		})
	}
}

func TestASweepTakesALateContainerAndNoneThatIsInUse(t *testing.T) {
	simulate(t, poolOfTwo, func(w world) {
		w.create(alice, api.Spec{})
		before := w.wantPool(2)
		resume := w.Engine.Stall(fake.Start)
		starting, err := w.begin(w.Context(), alice, sandboxes.Request{Cold: true})
		w.must(err)
		w.Engine.Leave("late")

		pass(10 * time.Second)

		resume()
		w.must(starting.Await(w.Context()))
		if kept := shared(before, w.wantPool(2)); kept != 3 || w.Engine.Container("late") != nil {
			w.Errorf("%d of 3 were kept, and the late one is %v", kept, w.Engine.Container("late"))
		}
	})
}

func TestARecordOutlivesItsSandboxByTheRetention(t *testing.T) {
	simulate(t, noPool+"retention: 1m", func(w world) {
		s := w.create(alice, api.Spec{})
		s.End(api.EndDeleted)
		pass(59 * time.Second)
		_, err := w.Sandboxes.Find(alice, s.ID)
		w.must(err)
		pass(12 * time.Second)
		_, err = w.Sandboxes.Find(alice, s.ID)
		w.wantCode(err, api.CodeNotFound)
	})
}
