package sandboxes_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

const busy = "device or resource busy"

func (w world) refuseToRemove(id string) {
	w.Engine.Use(refusingToRemove(id))
}

func refusingToRemove(id string) fake.Hook {
	return func(_ context.Context, call fake.Call, subject string) error {
		if call == fake.Remove && subject == id {
			return fake.Refusal(busy)
		}
		return nil
	}
}

func TestALifetimeEndsOnTimeEvenInUse(t *testing.T) {
	simulate(t, noPool, func(w world) {
		s := w.create(alice, api.Spec{TTLSeconds: 60})
		lease, err := s.Use()
		w.must(err)
		defer lease.Release()
		pass(time.Minute - 1)
		w.wantState(s, api.StateRunning, "")
		pass(1)
		w.wantState(s, api.StateGone, api.EndExpired)
	})
}

func TestIdlenessCountsFromTheLastUseOrLook(t *testing.T) {
	simulate(t, noPool, func(w world) {
		s := w.create(alice, api.Spec{IdleSeconds: 10})
		lease, err := s.Use()
		w.must(err)
		pass(time.Minute)
		lease.Release()
		lease.Release()
		pass(9 * time.Second)
		_, err = w.Sandboxes.Find(alice, s.ID)
		w.must(err)
		pass(9 * time.Second)
		_, err = w.Sandboxes.Find(bob, s.ID) // a stranger's look is no use
		w.wantCode(err, api.CodeNotFound)
		w.wantState(s, api.StateRunning, "")
		pass(time.Second)
		w.wantState(s, api.StateGone, api.EndIdle)
	})
}

func TestADeathFromOutsideIsNamed(t *testing.T) {
	simulate(t, noPool, func(w world) {
		for _, reason := range []api.EndReason{api.EndLost, api.EndOOMKilled} {
			s := w.create(alice, api.Spec{})
			lease, err := s.Use()
			w.must(err)
			w.Engine.Container(s.ID).Kill(reason)
			pass(0)

			problem, _ := errors.AsType[*api.Error](s.Explain(lease.Agent.Remove(w.Context(), "/workspace/a", false)))

			if problem == nil || problem.EndReason != reason || !strings.Contains(problem.Detail, sandboxes.Fate(reason, "")) {
				w.Errorf("after %s, the error is %v", reason, problem)
			}
			lease.Release()
		}
		w.wantNothingLeft()
	})
}

func TestAnAgentThatDropsAStreamIsDestroyedUnlessTheCallerHungUp(t *testing.T) {
	simulate(t, noPool, func(w world) {
		s := w.create(alice, api.Spec{})
		gone, hangUp := context.WithCancel(w.Context())
		hangUp()
		if err := s.ExplainTo(gone, link.ErrClosed); !errors.Is(err, link.ErrClosed) {
			w.Errorf("ExplainTo() = %v", err)
		}
		w.wantState(s, api.StateRunning, "")

		w.wantCode(s.ExplainTo(w.Context(), link.ErrClosed), api.CodeSandboxGone)

		pass(0)
		w.wantState(s, api.StateGone, api.EndFailed)
		if w.LogLines("agent misbehaves") != 1 {
			w.Error("it was not logged")
		}
	})
}

func TestASandboxThatStoppedAnsweringSaysSo(t *testing.T) {
	simulate(t, noPool, func(w world) {
		s := w.create(alice, api.Spec{})

		w.Engine.Container(s.ID).Link().Break(link.ErrUnresponsive)

		pass(0)
		w.wantState(s, api.StateGone, api.EndFailed)
		if err := s.ExplainTo(w.Context(), link.ErrClosed); !strings.Contains(err.Error(), "failed, and was destroyed: it stopped answering") {
			w.Errorf("ExplainTo() = %v", err)
		}
	})
}

func TestARemovalIsRetriedAndNeverCalledDoneEarly(t *testing.T) {
	for status, fault := range map[api.CleanupStatus]error{api.CleanupPending: fake.ErrDown, api.CleanupFailed: fake.Refusal(busy)} {
		simulate(t, noPool, func(w world) {
			s := w.create(alice, api.Spec{})
			w.Engine.Fail(fake.Remove, fault)
			s.End(api.EndDeleted)
			pass(time.Minute)
			if cleanup := s.AwaitCleanup(w.Context()); cleanup.Status != status || !cleanup.ProcessesEnded || cleanup.ContainerRemoved {
				w.Errorf("the cleanup is %+v, want %s", cleanup, status)
			}
			if stuck := w.Sandboxes.Stuck(); len(stuck) != 1 || stuck[0].ContainerID != s.Describe().ContainerID {
				w.Errorf("Stuck() = %+v", stuck)
			}
			if tries := w.Engine.Calls(fake.Remove); tries < 20 || tries > 30 {
				w.Errorf("it was tried %d times in a minute", tries)
			}

			w.Engine.Use(nil)

			pass(3 * time.Second)
			w.wantNothingLeft()
			logged := servicetest.EventData[events.Cleanup](w.Daemon, s.ID, api.EventSandboxCleanup)
			want := map[api.CleanupStatus]int{api.CleanupPending: 1, api.CleanupFailed: 2}[status]
			if len(logged) != want || logged[want-1].Status != api.CleanupSucceeded {
				w.Errorf("the events are %+v", logged)
			}
		})
	}
}

func TestProcessesCountAsDeadOnlyOnEvidence(t *testing.T) {
	simulate(t, noPool, func(w world) {
		s := w.create(alice, api.Spec{})
		w.Engine.Container(s.ID).Linger()
		resume := w.Engine.Stall(fake.Remove)
		s.End(api.EndDeleted)
		ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
		defer cancel()
		if s.AwaitExit() || s.AwaitDeath(ctx) || s.Describe().Cleanup.ProcessesEnded {
			w.Error("processes that live count as dead")
		}

		resume()

		if !s.AwaitDeath(w.Context()) || !s.AwaitExit() {
			w.Error("after the removal they count as alive")
		}
	})
}

type counter struct{ detached int }

func (c *counter) Detach() { c.detached++ }

func TestAnAttachmentIsMadeOnceAndEndsWithItsSandbox(t *testing.T) {
	simulate(t, noPool, func(w world) {
		s := w.create(alice, api.Spec{})
		attach := func() (*counter, error) { return sandboxes.Attached(s, func() *counter { return new(counter) }) }
		first, _ := attach()
		again, _ := attach()
		taken, _ := sandboxes.Take[*counter](s)
		kept, _ := attach()
		if again != first || taken != first || kept == first {
			w.Error("the sandbox lost track of its attachment")
		}

		s.End(api.EndDeleted)

		pass(0)
		if taken.detached != 0 || kept.detached != 1 {
			w.Errorf("the one that was taken was detached %d times, and the other %d", taken.detached, kept.detached)
		}
		_, err := attach()
		w.wantCode(err, api.CodeSandboxGone)
	})
}

func TestAStopEndsEverythingAndTakesNoMore(t *testing.T) {
	simulate(t, "", func(w world) {
		pass(time.Second)
		running := w.create(alice, api.Spec{})
		w.Engine.Stall(fake.Start)
		starting, err := w.begin(w.Context(), alice, sandboxes.Request{Cold: true})
		w.must(err)
		pass(time.Second)

		w.must(w.Stop())

		w.wantCode(starting.Await(w.Context()), api.CodeSandboxGone)
		w.wantState(running, api.StateGone, api.EndDaemonStopped)
		w.wantRefused(alice, api.Spec{}, api.CodeDraining)
		w.wantNothingLeft()
	})
}

func TestAStopSaysWhenAPooledContainerIsLeft(t *testing.T) {
	simulate(t, "", func(w world) {
		pass(time.Second)
		w.Engine.Fail(fake.Remove, fake.ErrDown)
		if w.Stop() == nil {
			w.Errorf("Stop() = nil, with %d containers left", len(w.Engine.Containers()))
		}
	})
}
