//go:build bench

package bench_test

import (
	"os/exec"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// hostPython is the system's own. One from PATH may be a version manager's script, which would flatter us.
const hostPython = "/usr/bin/python3"

func needOnHost(b *testing.B, what string) {
	rig.Output(b, exec.Command("../../scripts/need", what))
}

func onHost(b *testing.B, content string) func() {
	return func() { rig.Check(b, exec.Command(hostPython, "-I", "-c", content).Run()) }
}

func wantSuccess(b *testing.B, result api.CellResult, err error) {
	if rig.Check(b, err); result.Error != nil {
		b.Fatal(*result.Error)
	}
}

func kernelCell(b *testing.B, d *rig.Daemon, id, content string) func() {
	return func() {
		result, err := d.Cell(b.Context(), id, api.Cell{Content: content})
		wantSuccess(b, result.CellResult, err)
	}
}

func BenchmarkKernelCell(b *testing.B) {
	needOnHost(b, hostPython+"=python3")
	d := rig.Start(b, rig.Options{})
	taken := alternate(10, rounds(100, kernelCell(b, d, d.Box(api.Spec{Image: "sandboxd/data"}).ID, "1+1")), rounds(20, onHost(b, "pass")))
	within("`1+1` in a live kernel", taken[0], "`python3 -I -c pass` on the host", taken[1], 1)
}

func BenchmarkOneOffCell(b *testing.B) {
	const content = "print(1+1)"
	needOnHost(b, hostPython+"=python3")
	d := rig.Start(b, rig.Options{Config: "profiles: {default: {pool: 1, python: {warm: interpreter}}}"})
	settle(b, d, 1)
	taken := alternate(100, func() samples {
		defer settle(b, d, 1)
		return samples{timed(func() {
			result, err := d.RunCell(b.Context(), api.CellRun{Cell: api.Cell{Content: content}})
			wantSuccess(b, result, err)
		})}
	}, rounds(1, onHost(b, content)))
	within("One-off cell, warm", taken[0], "`python3 -I -c` on the host", taken[1], 1)
}

func BenchmarkFirstImport(b *testing.B) {
	const content = "import pandas"
	needOnHost(b, "/usr/lib/python3/dist-packages/pandas=python3-pandas")
	d := rig.Start(b, rig.Options{Config: "profiles: {default: {pool: 1, image: sandboxd/data, python: {warm: kernel, imports: [pandas]}}}"})
	settle(b, d, 1)
	taken := alternate(20, func() samples {
		var id string
		defer func() {
			_, err := d.Delete(b.Context(), id)
			rig.Check(b, err)
			settle(b, d, 1)
		}()
		return samples{timed(func() {
			id = d.Box(api.Spec{}).ID
			kernelCell(b, d, id, content)()
		})}
	}, rounds(1, onHost(b, content)))
	faster("Create, then a first `import pandas` cell, warm kernel", taken[0], "The same import on the host", taken[1], 10)
}
