package service_test

import (
	"context"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func TestAPausedSandboxTakesNoWorkAndLosesNone(t *testing.T) {
	simulateDisks(t, func(w world) {
		b := w.box(alice, api.Spec{TTLSeconds: 3600})
		started := ok(b.StartProcess(w.Context(), api.ProcessSpec{Command: api.Command{Shell: "cat"}}))
		process := ok(b.Process(started.ID))

		ok(b.Pause(w.Context()))
		paused := ok(b.Pause(w.Context()))

		pass(30 * time.Minute)
		for _, err := range []error{
			errOf(b.Exec(w.Context(), shell("true"), nil)), errOf(b.Files(w.Context(), "")), errOf(w.save(b, "a")), errOf(w.fork(b, api.Fork{})),
			process.Signal("TERM"), process.Cancel(w.Context()), process.Input(w.Context(), api.Input{Close: true}),
		} {
			w.wantCode(err, api.CodeConflict)
		}
		ok(b.Patch(w.Context(), api.Patch{Labels: map[string]string{"a": "b"}}))
		if now := b.Describe(w.Context()); !paused.Paused || !b.Frozen() || now.State != api.StateRunning || now.Usage != nil {
			w.Errorf("the sandbox is %+v", now)
		}

		ok(b.Resume(w.Context()))
		resumed := ok(b.Resume(w.Context()))

		w.must(process.Input(w.Context(), api.Input{Stdin: "kept", Close: true}))
		pass(time.Second)
		if result := process.Describe(w.Context()).Result; resumed.Paused || result == nil || result.Stdout != "kept" {
			w.Errorf("the sandbox is %+v, and the result %+v", resumed, result)
		}
		if events := w.events(alice, service.EventQuery{Types: []api.EventType{api.EventSandboxPaused, api.EventSandboxResumed}}); len(events) != 2 {
			w.Errorf("the events are %v", events)
		}
	})
}

func TestTheLifetimeRunsOnDuringAPause(t *testing.T) {
	simulateDisks(t, func(w world) {
		b := w.box(alice, api.Spec{TTLSeconds: 60, Persist: "work"})
		b.SetFile("/workspace/a", []byte("kept"))
		ok(b.Pause(w.Context()))

		pass(61 * time.Second)

		w.wantCode(errOf(b.Resume(w.Context())), api.CodeSandboxGone)
		w.wantFile(w.box(alice, api.Spec{Persist: "work"}).Container, "/workspace/a", "kept")
	})
}

func TestPausedSaysWhatTheEngineHasDone(t *testing.T) {
	simulateDisks(t, func(w world) {
		b := w.box(alice, api.Spec{Limits: onDisk})
		wantPaused := func(want bool) {
			w.Helper()
			if got := b.Describe(w.Context()); got.Paused != want || b.Frozen() != want || got.State != api.StateRunning {
				w.Errorf("the sandbox is %+v, want paused to be %v", got, want)
			}
		}
		w.Engine.Fail(fake.Freeze, fake.ErrDown)
		w.wantCode(errOf(b.Pause(w.Context())), api.CodeEngineUnavailable)
		wantPaused(false)

		w.Engine.Fail(fake.Thaw, fake.ErrDown)
		w.wantCode(errOf(w.save(b, "a")), api.CodeEngineUnavailable)
		w.wantCode(errOf(b.Resume(w.Context())), api.CodeEngineUnavailable)
		wantPaused(true)

		w.Engine.Use(nil)
		ok(b.Resume(w.Context()))
		ok(b.Exec(w.Context(), shell("true"), nil))

		// An engine that was away for a pause has frozen nothing, so the next pause must ask again.
		w.Engine.Use(func(_ context.Context, call fake.Call, _ string) error {
			if call == fake.Freeze || call == fake.Thaw {
				return fake.ErrDown
			}
			return nil
		})
		w.wantCode(errOf(w.save(b, "a")), api.CodeEngineUnavailable)
		wantPaused(false)
		w.wantCode(errOf(b.Pause(w.Context())), api.CodeEngineUnavailable)
		w.Engine.Use(nil)
		ok(b.Pause(w.Context()))
		wantPaused(true)
	})
}
