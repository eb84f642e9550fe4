package service_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func TestARunWritesItsFilesAndCollectsItsArtifacts(t *testing.T) {
	simulate(t, noPool, func(w world) {
		run := api.Run{Command: api.Command{Shell: "cat", Stdin: "in"}, Files: []api.File{{Path: "a.txt", Content: "made"}}, Collect: []string{"*.txt"}}
		result := ok(w.call(alice).Run(w.Context(), run, nil))
		if result.Stdout != "in" || len(result.Artifacts) != 1 || string(result.Artifacts[0].ContentBase64) != "made" {
			w.Errorf("Run() = %+v", result)
		}
		if result.SandboxAlive || result.PolicyHash == "" || w.endReason(result.SandboxID) != api.EndFinished {
			w.Errorf("of its sandbox, the run says %+v", result)
		}
	})
}

func TestABadRunCostsNoContainer(t *testing.T) {
	simulate(t, noPool, func(w world) {
		for _, run := range []api.Run{
			{},
			{Command: shell("true"), Files: []api.File{{Path: "a\x00"}}},
			{Command: shell("true"), Files: []api.File{{Path: "a", Mode: "9"}}},
			{Command: shell("true"), Files: []api.File{{Path: "a", Content: "x", ContentBase64: []byte("y")}}},
			{Command: shell("true"), Collect: []string{"["}},
			{Command: shell("true"), Sandbox: api.Spec{Profile: "absent"}},
			{Command: shell("true"), Sandbox: api.Spec{Snapshot: pointer}},
		} {
			_, err := w.call(alice).Run(w.Context(), run, nil)
			if api.CodeOf(err).Status()/100 != 4 || w.Engine.Calls(fake.Create) != 0 {
				w.Errorf("%+v gave %v", run, err)
			}
		}
	})
}

func TestFilesComeBackThroughASnapshot(t *testing.T) {
	simulate(t, noPool, func(w world) {
		ctx, files := w.Context(), ok(w.sandbox(alice).Files(t.Context(), ""))
		ok(files.Write(ctx, "a", "600", strings.NewReader("first")))
		ok(files.Unpack(ctx, ".", archiveOf("b", "second")))
		ok(files.Write(ctx, "c", "", strings.NewReader("third")))
		w.must(files.Remove(ctx, "c", false))
		ok(files.Save(ctx, api.SnapshotSpec{Pointer: pointer}))

		files = ok(ok(w.call(alice).Sandbox(w.Create(alice, api.Spec{Snapshot: pointer}).ID)).Files(t.Context(), ""))

		first := ok(files.List(ctx, ".", service.Page{Limit: 1}))
		second := ok(files.Glob(ctx, "*", service.Page{Limit: 1, Cursor: first.NextCursor}))
		if first.Entries[0].Name != "a" || second.Entries[0].Name != "b" || second.NextCursor != "" {
			w.Errorf("the pages are %+v and %+v", first, second)
		}
		if content := ok(io.ReadAll(ok(files.Read(ctx, "b", "", nil)))); string(content) != "second" || ok(files.Stat(ctx, "a")).Size != 5 {
			w.Errorf("b holds %q", content)
		}
		if packed := ok(io.ReadAll(ok(files.Pack(ctx, ".")))); !strings.Contains(string(packed), "first") {
			w.Error("the archive lacks a")
		}
		w.wantCode(errOf(files.Read(ctx, "c", "", nil)), api.CodeFileNotFound)
	})
}

func TestAProcessTakesInputAndSignals(t *testing.T) {
	simulate(t, noPool, func(w world) {
		ctx, sandbox := w.Context(), w.sandbox(alice)
		start := func(script string) service.Process {
			return ok(sandbox.Process(ok(sandbox.StartProcess(ctx, background(script))).ID))
		}
		cat, signalled, cancelled := start("cat"), start("sleep 600"), start("sleep 600")
		var output string
		gather := func(chunk commands.Chunk) error {
			output += string(chunk.Data)
			return nil
		}
		if result := ok(cat.Output(ctx, 0, false, gather)); result != nil {
			w.Errorf("a running process has the result %+v", result)
		}
		w.wantCode(cat.Input(ctx, api.Input{Stdin: "a", StdinBase64: []byte("b")}), api.CodeInvalidRequest)
		w.must(cat.Input(ctx, api.Input{Stdin: "hello", Close: true}))
		if result := ok(cat.Output(ctx, 1, true, gather)); output != "ello" || result.Stdout != "" || result.StdoutBytes != 5 || result.StdoutTruncated {
			w.Errorf("cat gave %q and %+v", output, result)
		}

		w.must(signalled.Signal("term"))
		w.must(cancelled.Cancel(ctx))
		pass(0)
		first := ok(sandbox.Processes(ctx, service.Page{Limit: 2}))
		second := ok(sandbox.Processes(ctx, service.Page{Limit: 2, Cursor: first.NextCursor}))
		var outcomes []api.Outcome
		for _, process := range append(first.Processes, second.Processes...) {
			outcomes = append(outcomes, process.Result.Outcome)
		}
		if !slices.Equal(outcomes, []api.Outcome{api.OutcomeExited, api.OutcomeSignaled, api.OutcomeCancelled}) {
			w.Errorf("they ended as %v", outcomes)
		}
	})
}

func TestAFollowerIsToldOfOutputThatItMissed(t *testing.T) {
	simulate(t, noPool, func(w world) {
		sandbox := w.sandbox(alice)
		spec := api.ProcessSpec{Command: api.Command{Shell: "noise 1000000", MaxOutputBytes: 1000}}
		process := ok(sandbox.Process(ok(sandbox.StartProcess(w.Context(), spec)).ID))
		pass(0)
		if result := ok(process.Output(w.Context(), 0, false, func(commands.Chunk) error { return nil })); !result.StdoutTruncated {
			w.Errorf("the result is %+v", result)
		}
	})
}

func TestAPortCarriesBytesBothWays(t *testing.T) {
	simulate(t, noPool, func(w world) {
		sandbox := w.sandbox(alice)
		w.wantCode(sandbox.Dial(80, nil), api.CodeConflict)
		w.must(sandbox.Dial(fake.EchoPort, func(_ context.Context, conn link.Conn) error {
			ok(io.WriteString(conn, "ping"))
			w.must(conn.CloseWrite())
			if back := ok(io.ReadAll(conn)); string(back) != "ping" {
				w.Errorf("%q came back", back)
			}
			return nil
		}))
	})
}

func TestAllWorkInASandboxThatHasEndedSaysSo(t *testing.T) {
	simulate(t, noPool, func(w world) {
		ctx, s := w.Context(), w.sandbox(alice)
		s.Delete(ctx)
		for _, err := range []error{
			errOf(s.Exec(ctx, shell("true"), nil)), errOf(s.Cell(ctx, api.Cell{Content: "1"}, nil)),
			s.InterruptKernel(ctx, api.DefaultKernel), s.RestartKernel(api.DefaultKernel), errOf(s.Kernels()), s.DeleteKernel(api.DefaultKernel),
			errOf(s.Files(t.Context(), "")), s.Dial(fake.EchoPort, nil), errOf(s.StartProcess(ctx, background("true"))), errOf(s.Processes(ctx, firstPage)),
			errOf(s.Process("1")), errOf(s.Patch(ctx, api.Patch{})), errOf(s.Claim(api.Claim{})), errOf(s.Release(api.Release{})),
		} {
			w.wantCode(err, api.CodeSandboxGone)
		}
		if !ok(s.Attestation()).Passed || s.Describe(ctx).EndReason != api.EndDeleted {
			w.Error("its record did not outlive it")
		}
	})
}

func TestAJobsSandboxTakesNothingElse(t *testing.T) {
	simulate(t, withJobs, func(w world) {
		call := w.call(alice)
		job := ok(call.Job(ok(call.SubmitJob(w.Context(), api.JobSpec{Kind: "wait"})).ID))
		pass(time.Second)
		w.wantCode(errOf(call.Sandbox(job.Describe().SandboxID)), api.CodeForbidden)
		ok(call.Record(job.Describe().SandboxID))
		if drain := ok(w.call(admin).Drain(true)); drain != (api.Drain{Draining: true, Sandboxes: 1, Jobs: 1}) {
			w.Errorf("Drain() = %+v", drain)
		}
		w.must(job.Cancel(w.Context()))
		if state := job.Describe().State; state != api.JobCancelled {
			w.Errorf("the job is %s", state)
		}
	})
}
