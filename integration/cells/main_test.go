//go:build integration

// Package cells_test covers one-off cells, kernels and notebooks, on real Docker.
package cells_test

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const dataImage = "sandboxd/data"

func describe(value any) string {
	encoded, _ := json.Marshal(value)
	return string(encoded[:min(len(encoded), 3000)])
}

// wantLines fails the test unless the cell ran to its end and printed those lines.
func wantLines(t *testing.T, result api.CellResult, lines ...string) {
	t.Helper()
	if result.Error != nil || result.Outcome != api.OutcomeExited || *result.ExitCode != 0 || !slices.Equal(result.Result, lines) {
		t.Errorf("result = %s, want the lines %q", describe(result), lines)
	}
}

// wantFailure ends the test unless the cell ended in that way, with an error that holds the words.
func wantFailure(t *testing.T, result api.CellResult, outcome api.Outcome, words ...string) {
	t.Helper()
	if result.Error == nil || result.Outcome != outcome {
		t.Fatalf("result = %s, want %s and an error", describe(result), outcome)
	}
	rig.WantText(t, *result.Error, words...)
}

func once(t *testing.T, d *rig.Daemon, run api.CellRun) api.CellResult {
	t.Helper()
	result, err := d.RunCell(t.Context(), run)
	rig.Check(t, err)
	return result
}

// kernel is a sandbox to run cells in.
type kernel struct {
	rig.Box
	d    *rig.Daemon
	t    *testing.T
	name string // empty for the default kernel
}

func newKernel(t *testing.T, d *rig.Daemon, spec api.Spec) kernel {
	spec.Image = dataImage
	return kernel{d.In(t).Box(spec), d, t, ""}
}

func (k kernel) in(t *testing.T) kernel { return kernel{k.In(t), k.d, t, k.name} }

func (k kernel) named(name string) kernel { return kernel{k.Box, k.d, k.t, name} }

func (k kernel) cell(cell api.Cell) api.KernelResult {
	k.t.Helper()
	cell.Kernel = k.name
	result, err := k.d.Cell(k.t.Context(), k.ID, cell)
	rig.Check(k.t, err)
	return result
}

func (k kernel) run(content string) api.KernelResult {
	k.t.Helper()
	return k.cell(api.Cell{Content: content, TimeoutSeconds: 2 * rig.Patience.Seconds()})
}

// want fails the test unless a cell prints the lines, in a kernel that has lost nothing.
func (k kernel) want(content string, lines ...string) api.KernelResult {
	k.t.Helper()
	result := k.run(content)
	if wantLines(k.t, result.CellResult, lines...); result.KernelRestarted {
		k.t.Errorf("%.200s\nsays that the kernel was restarted", content)
	}
	return result
}
