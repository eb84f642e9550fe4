package service_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

const mib = 1 << 20

func TestEveryCallGivesItsMemoryBack(t *testing.T) {
	simulate(t, withJobs, func(w world) {
		ctx := w.Context()
		w.Create(alice, api.Spec{Name: "dev"})
		dev := func(call *service.Call) service.Sandbox { return ok(call.Sandbox("dev")) }
		files := func(call *service.Call) service.Files { return ok(dev(call).Files(t.Context(), "")) }
		large := strings.Repeat("x", 2*mib)
		live := &commands.Live{Begin: func() {}, Sink: func(api.Stream, []byte) {}}
		run := api.Run{Command: shell("noise 100000"), Files: []api.File{{Path: "f", Content: large}}, Collect: []string{"f"}}
		const fine = api.Code("")
		before := w.Budget.Held()

		for i, step := range []struct {
			want api.Code
			do   func(*service.Call) error
		}{
			{fine, func(c *service.Call) error { return errOf(c.Run(ctx, run, nil)) }},
			{fine, func(c *service.Call) error { return errOf(dev(c).Exec(ctx, shell("noise 100000"), live)) }},
			{fine, func(c *service.Call) error { return errOf(files(c).Write(ctx, "f", "", strings.NewReader(large))) }},
			{fine, func(c *service.Call) error { return errOf(files(c).Read(ctx, "f", "", nil)) }}, // and never read
			{fine, func(c *service.Call) error { return errOf(files(c).Pack(ctx, ".")) }},
			{fine, func(c *service.Call) error { return errOf(files(c).List(ctx, ".", firstPage)) }},
			{fine, func(c *service.Call) error { return errOf(files(c).Save(ctx, api.SnapshotSpec{Pointer: pointer})) }},
			{fine, func(c *service.Call) error { return errOf(ok(c.Snapshots(nil)).Get(ctx, pointer)) }},
			{fine, func(c *service.Call) error {
				return errOf(c.Sandboxes(ctx, service.SandboxQuery{Page: firstPage, All: true}))
			}},
			{fine, func(c *service.Call) error { return errOf(c.SubmitJob(ctx, api.JobSpec{Kind: "greet"})) }},
			{fine, func(c *service.Call) error { return dev(c).InterruptKernel(ctx, api.DefaultKernel) }},
			{fine, func(c *service.Call) error { return dev(c).RestartKernel(api.DefaultKernel) }},
			{fine, func(c *service.Call) error { return errOf(dev(c).Kernels()) }},
			{fine, (*service.Call).PrepareMetrics},
			{api.CodeForbidden, func(c *service.Call) error { return c.Create(ctx, api.Spec{Snapshot: pointer, Image: "absent"}, nil) }},
			{api.CodeConflict, func(c *service.Call) error { return c.Create(ctx, api.Spec{Snapshot: pointer, Name: "dev"}, nil) }},
			{api.CodeAttestationFailed, func(c *service.Call) error { return c.Create(ctx, api.Spec{Snapshot: pointer, ExpectPolicy: "x"}, nil) }},
			{api.CodeTooLarge, func(c *service.Call) error {
				return c.Create(ctx, api.Spec{Snapshot: pointer, Limits: api.Limits{WorkspaceBytes: mib}}, nil)
			}},
			{api.CodeInvalidArchive, func(c *service.Call) error {
				return errOf(ok(c.Snapshots(nil)).Put(ctx, pointer, strings.NewReader(large)))
			}},
			// The fake engine's images have no Python.
			{api.CodeInvalidRequest, func(c *service.Call) error { return errOf(dev(c).Cell(ctx, api.Cell{Content: "1"}, nil)) }},
			{api.CodeInvalidRequest, func(c *service.Call) error { return errOf(dev(c).Cell(ctx, api.Cell{Kernel: "other"}, nil)) }},
			{api.CodeInvalidRequest, func(c *service.Call) error { return errOf(c.RunCell(ctx, api.CellRun{Cell: api.Cell{Content: "1"}})) }},
		} {
			w.As(alice, func(call *service.Call) {
				if err := step.do(call); api.CodeOf(err) != step.want || (err == nil) != (step.want == fine) {
					w.Errorf("step %d gave %v, want %q", i, err, step.want)
				}
			})
			pass(time.Second)
			if held := w.Budget.Held(); held != before {
				w.Fatalf("step %d kept %d bytes", i, held-before)
			}
		}
	})
}

func loud() api.ProcessSpec {
	return api.ProcessSpec{Command: api.Command{Shell: "noise 1048576", MaxOutputBytes: mib}}
}

func TestEndedProcessesOutputFillsItsOwnersBudgetAndNoOthers(t *testing.T) {
	simulate(t, noPool+"quotas: {buffers_per_user: 32MiB}", func(w world) {
		start := func(caller policy.Principal) (id string, err error) {
			id = w.Create(caller, api.Spec{}).ID
			w.As(caller, func(call *service.Call) { _, err = ok(call.Sandbox(id)).StartProcess(w.Context(), loud()) })
			pass(time.Second)
			return id, err
		}
		var ids []string
		for range 16 {
			id, err := start(alice)
			if err != nil {
				w.wantCode(err, api.CodeQuotaExceeded)
				break
			}
			ids = append(ids, id)
		}
		if held := w.Budget.Held(); len(ids) == 0 || held < int64(len(ids))*3*mib || held > 32*mib {
			w.Fatalf("with no call under way, %d processes of 3 MiB count as %d bytes", len(ids), held)
		}
		ok(start(bob))

		w.As(alice, func(call *service.Call) { ok(call.Record(ids[0])).Delete(w.Context()) })

		ok(start(alice))
	})
}

func TestUnreadRepliesShareAProcesssOutputAndKeepItCounted(t *testing.T) {
	simulate(t, noPool, func(w world) {
		id := w.Create(alice, api.Spec{}).ID
		w.As(alice, func(call *service.Call) { ok(ok(call.Sandbox(id)).StartProcess(w.Context(), loud())) })
		pass(time.Second)
		before := w.Budget.Held()

		var unread []*service.Call
		var outputs [][]byte
		for range 4 {
			call := ok(w.Service.Begin(alice))
			reply := ok(ok(call.Sandbox(id)).Process("1")).Describe(w.Context())
			w.must(call.Settle(reply, false))
			unread = append(unread, call)
			outputs = append(outputs, reply.Result.StdoutBase64)
		}

		if more := w.Budget.Held() - before; more > mib || &outputs[0][0] != &outputs[3][0] {
			w.Errorf("four replies count as %d bytes more, or hold copies", more)
		}
		w.As(alice, func(call *service.Call) { ok(call.Record(id)).Delete(w.Context()) })
		if held := w.Budget.Held(); held < 3*mib {
			w.Errorf("once the sandbox is gone, the replies count as %d bytes", held)
		}
		for _, call := range unread {
			call.End()
		}
		if held := w.Budget.Held(); held != 0 {
			w.Errorf("%d bytes are left", held)
		}
	})
}

func TestWithAFullBudgetACallerCanOnlyLookAndDelete(t *testing.T) {
	simulate(t, noPool+"quotas: {buffers_per_user: 32MiB}", func(w world) {
		ctx, s := w.Context(), w.sandbox(alice)
		reply := api.Result{Stdout: strings.Repeat("x", 33*mib)}
		w.wantCode(w.call(alice).Settle(reply, false), api.CodeQuotaExceeded)
		w.must(w.call(alice).Settle(reply, true))

		call := w.call(alice)
		for _, err := range []error{
			errOf(call.Run(ctx, api.Run{Command: shell("true")}, nil)), errOf(call.RunCell(ctx, api.CellRun{Cell: api.Cell{Content: "1"}})),
			errOf(s.Exec(ctx, shell("true"), nil)), errOf(s.StartProcess(ctx, background("true"))), errOf(s.Files(t.Context(), "")), errOf(call.Hold(mib)),
			call.Events(ctx, service.EventQuery{}, nil, nil), errOf(ok(call.Snapshots(nil)).Get(ctx, pointer)),
		} {
			w.wantCode(err, api.CodeQuotaExceeded)
		}
		w.must(call.Settle(ok(call.Sandboxes(ctx, service.SandboxQuery{Page: firstPage})), false))
		if cleanup := s.Delete(ctx); cleanup.Status != api.CleanupSucceeded || w.Engine.Calls(fake.Create) != 1 {
			w.Errorf("Delete() = %+v, after %d containers", cleanup, w.Engine.Calls(fake.Create))
		}
		ok(io.ReadAll(ok(ok(w.sandbox(bob).Files(t.Context(), "")).Pack(ctx, "."))))
	})
}

func TestATenantHasAShareOfItsUsersCalls(t *testing.T) {
	simulate(t, noPool, func(w world) {
		for _, step := range []struct {
			caller policy.Principal
			calls  int
		}{{alice.ForTenant("a"), 1024}, {alice, 3072}, {alice.ForTenant("b"), 0}, {bob, 4096}} {
			for range step.calls {
				w.call(step.caller)
			}
			w.wantCode(errOf(w.Service.Begin(step.caller)), api.CodeQuotaExceeded)
		}
	})
}
