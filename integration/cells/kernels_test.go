//go:build integration

package cells_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// wantKernels takes each kernel as "NAME BUSY COUNT".
func (k kernel) wantKernels(want ...string) {
	k.t.Helper()
	kernels, err := k.d.Kernels(k.t.Context(), k.ID)
	rig.Check(k.t, err)
	var got []string
	for _, listed := range kernels {
		got = append(got, fmt.Sprintf("%s %t %d", listed.Name, listed.Busy, listed.ExecutionCount))
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		k.t.Errorf("kernels = %q, want %q", got, want)
	}
}

func TestEachKernelOfASandboxHasItsOwnState(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), rig.Start(t, rig.Options{})
	first := newKernel(t, d, api.Spec{})
	second := first.named("second")
	first.wantKernels()
	first.want("n = 1; open('file', 'w').write('shared');")
	second.want("import time; print('n' in dir(), open('file').read()); n = 2", "False shared")

	result, err := second.during("time.sleep(999)", func() error {
		first.named("default").want("print(n)", "1")
		rig.Check(t, d.InterruptKernel(ctx, first.ID))
		first.wantKernels("default false 2", "second true 1")
		return d.InterruptNamedKernel(ctx, first.ID, "second")
	})
	rig.Check(t, err)
	wantFailure(t, result.CellResult, api.OutcomeCancelled)
	second.want("print(n)", "2")

	rig.Check(t, d.RestartNamedKernel(ctx, first.ID, "second"))
	first.wantKernels("default false 2", "second false 0")
	second.want("import subprocess, time; child = subprocess.Popen(['sleep', '999']); print('n' in dir())", "False")

	result, err = second.during("time.sleep(999)", func() error { return d.DeleteKernel(ctx, first.ID, "second") })
	rig.Check(t, err)
	wantLost(t, result, api.OutcomeCancelled, "was ended")
	first.wantKernels("default false 2")
	first.Want("grep -lx sleep /proc/[0-9]*/comm || echo none", "none")
	first.want("print(n)", "1")

	rig.WantError(t, d.DeleteKernel(ctx, first.ID, "second"), api.CodeNotFound)
	rig.WantError(t, d.RestartNamedKernel(ctx, first.ID, "second"), api.CodeNotFound)
	rig.WantError(t, d.InterruptNamedKernel(ctx, first.ID, "second"), api.CodeNotFound)
	for _, name := range []string{"a/b", "..", "é", strings.Repeat("a", 129)} {
		_, err = d.Cell(ctx, first.ID, api.Cell{Kernel: name})
		rig.WantError(t, err, api.CodeInvalidRequest)
	}
	_, err = d.RunCell(ctx, api.CellRun{Cell: api.Cell{Kernel: "second"}})
	rig.WantError(t, err, api.CodeInvalidRequest)
}

func TestASandboxHasOnlySoManyKernels(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), rig.Start(t, rig.Options{})
	// A kernel whose Python ends at once keeps its name, and costs the test little.
	k := newKernel(t, d, api.Spec{Env: map[string]string{"PYTHONHOME": "/nowhere"}})
	for i := range 32 {
		wantFailure(t, k.named(fmt.Sprint(i)).run("").CellResult, api.OutcomeStartFailed)
	}
	_, err := d.Cell(ctx, k.ID, api.Cell{Kernel: "more"})
	rig.WantError(t, err, api.CodeQuotaExceeded)
	rig.Check(t, d.DeleteKernel(ctx, k.ID, "7"))
	wantFailure(t, k.named("more").run("").CellResult, api.OutcomeStartFailed)
}
