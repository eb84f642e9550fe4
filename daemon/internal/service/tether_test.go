package service_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
)

func TestATetherKeepsItsSandboxAndEndsWithIt(t *testing.T) {
	simulate(t, noPool, func(w world) {
		for _, reason := range []api.EndReason{api.EndUntethered, api.EndDeleted} {
			ctx, hangUp := context.WithCancel(w.Context())
			ids, returned := make(chan string, 1), make(chan error)
			go func() {
				returned <- w.call(alice).Tether(ctx, api.Spec{IdleSeconds: 1}, func(sandbox api.Sandbox) error {
					ids <- sandbox.ID
					return nil
				})
			}()
			id := <-ids
			pass(time.Minute)
			if early := w.endReason(id); early != "" {
				w.Errorf("a tethered sandbox ended as %s", early)
			}

			if reason == api.EndDeleted {
				ok(w.call(alice).Record(id)).Delete(w.Context())
			} else {
				hangUp()
			}

			if err := <-returned; err != nil || w.endReason(id) != reason {
				w.Errorf("Tether() = %v, and it ended as %s, want %s", err, w.endReason(id), reason)
			}
			hangUp()
		}
	})
}

func TestASandboxWhoseIDWasNotDeliveredEnds(t *testing.T) {
	simulate(t, noPool, func(w world) {
		call := w.call(alice)
		for _, create := range []func(context.Context, api.Spec, func(api.Sandbox) error) error{call.Create, call.Tether} {
			var id string
			err := create(w.Context(), api.Spec{}, func(sandbox api.Sandbox) error {
				id = sandbox.ID
				return io.ErrClosedPipe
			})
			if !errors.Is(err, io.ErrClosedPipe) || w.endReason(id) != api.EndUntethered {
				w.Errorf("got %v, and it ended as %q", err, w.endReason(id))
			}
		}
	})
}

func TestAHangUpEndsARunsSandboxButOnlyAnExecsCommand(t *testing.T) {
	simulate(t, noPool, func(w world) {
		soon := func() context.Context {
			ctx, hangUp := context.WithCancel(w.Context())
			time.AfterFunc(time.Second, hangUp)
			return ctx
		}
		run := ok(w.call(alice).Run(soon(), api.Run{Command: shell("sleep 600")}, nil))
		exec := ok(w.sandbox(alice).Exec(soon(), shell("sleep 600"), nil))
		if run.Outcome != api.OutcomeCancelled || w.endReason(run.SandboxID) != api.EndUntethered {
			w.Errorf("the run gave %+v", run)
		}
		if exec.Outcome != api.OutcomeCancelled || w.endReason(exec.SandboxID) != "" {
			w.Errorf("the exec gave %+v", exec)
		}
	})
}

func TestATetheredProcessEndsWithoutItsFollower(t *testing.T) {
	simulate(t, noPool, func(w world) {
		sandbox := w.sandbox(alice)
		spec := api.ProcessSpec{Command: shell("sleep 600"), Tether: true}
		forsaken := ok(sandbox.Process(ok(sandbox.StartProcess(w.Context(), spec)).ID))
		followed := ok(sandbox.Process(ok(sandbox.StartProcess(w.Context(), spec)).ID))
		ctx, hangUp := context.WithCancel(w.Context())
		go func() { _, _ = followed.Output(ctx, 0, true, func(commands.Chunk) error { return nil }) }()

		pass(time.Minute)
		if forsaken.Describe(ctx).State != api.ProcessEnded || followed.Describe(ctx).State != api.ProcessRunning {
			w.Error("after a minute, only the one that is followed should run")
		}
		hangUp()
		pass(0)
		if result := followed.Describe(w.Context()).Result; result == nil || result.Outcome != api.OutcomeCancelled {
			w.Errorf("after the hang-up, the result is %+v", result)
		}
	})
}
