// Package notebook runs the code cells of a Jupyter notebook in a sandbox's kernel, and saves it with their outputs.
package notebook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/cells"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/saves"
)

const dataImage = "sandboxd/data"

// Runner says where a notebook runs, and where it is saved.
type Runner struct {
	Client *client.Client
	// SandboxID names a sandbox to use and leave running. Without it, one is made from Spec and ends with the run.
	SandboxID string
	Spec      api.Spec
	// Prepare, if set, is given the sandbox before any cell runs.
	Prepare func(ctx context.Context, sandboxID string) error
	// Limits bound each cell.
	Limits api.Cell
	// KeepGoing goes on after a cell fails.
	KeepGoing bool
	// Output is the file to write, or "-" for Stdout. Stderr gets the progress.
	Output         string
	Stdout, Stderr io.Writer

	adviser hints.Adviser
}

// Run makes one pass through the code cells. It saves the notebook unless it failed before any cell gave output.
func (r Runner) Run(ctx context.Context, book *Notebook) error {
	save, err := openOutput(r.Stdout, r.Output)
	if err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	r.adviser = hints.Adviser{Client: r.Client, SandboxID: r.SandboxID, Spec: r.Spec, Way: hints.NewSandbox}
	if r.SandboxID != "" {
		return r.runAndSave(ctx, book, save)
	}
	r.adviser.Way = hints.RunAgain
	sandbox, err := r.create(ctx)
	if err != nil {
		return err
	}
	defer sandbox.Close()
	r.SandboxID = sandbox.ID
	err = r.runAndSave(ctx, book, save)
	if sandbox.Persist == "" {
		return err
	}
	_, endErr := saves.End(ctx, r.Client, sandbox.Sandbox)
	return exit.Then(err, endErr)
}

func (r Runner) runAndSave(ctx context.Context, book *Notebook, save func(io.Reader) error) error {
	if r.Prepare != nil {
		if err := r.Prepare(ctx, r.SandboxID); err != nil {
			return err
		}
	}
	ran, err := r.runCells(ctx, book)
	if ran == 0 && err != nil {
		return err // with nothing new to save, the old outputs stay
	}
	encoded, saveErr := book.encode()
	if saveErr == nil {
		saveErr = save(encoded)
	}
	if saveErr != nil {
		exit.Report(r.Stderr, err)
		return saveErr
	}
	return err
}

// create prefers the image that has a kernel, where the caller chose none and the default profile permits it.
func (r Runner) create(ctx context.Context) (*client.Tether, error) {
	if r.Spec.Image == "" && r.Spec.Template == "" && r.Spec.Profile == "" {
		withKernel := r.Spec
		withKernel.Image = dataImage
		sandbox, err := r.Client.CreateTethered(ctx, withKernel)
		if api.CodeOf(err) != api.CodeForbidden {
			return sandbox, err
		}
	}
	return r.Client.CreateTethered(ctx, r.Spec)
}

// clearForRun drops the outputs of each cell that is not to be skipped, and returns those that hold code.
func (n *Notebook) clearForRun() []codeCell {
	var due []codeCell
	for _, cell := range n.code {
		if cell.tagged("skip-execution") {
			continue
		}
		cell.clear()
		if strings.TrimSpace(cell.source) != "" {
			due = append(due, cell)
		}
	}
	return due
}

// runCells returns how many cells gave a result or some output. Those that it does not reach are left with no outputs.
func (r Runner) runCells(ctx context.Context, book *Notebook) (ran int, err error) {
	due := book.clearForRun()
	for i, cell := range due {
		first, _, _ := strings.Cut(strings.TrimSpace(cell.source), "\n")
		fmt.Fprintf(r.Stderr, "[%d/%d] %s ... ", i+1, len(due), display.Safe(display.Clip(first, 50)))
		began := time.Now()
		shown := streamedOutputs{updates: map[string]api.CellOutput{}}
		result, err := r.Client.CellStream(ctx, r.SandboxID, cells.WithDefaults(r.Limits, cell.source), shown.add)
		if err != nil {
			err = fmt.Errorf("cell %d: %w", cell.number, err)
			if len(shown.outputs)+len(shown.updates) == 0 && ctx.Err() == nil && !errors.Is(err, client.ErrInterrupted) {
				fmt.Fprintln(r.Stderr, "not run")
				return i, err
			}
			fmt.Fprintf(r.Stderr, "interrupted (%.1fs)\n", time.Since(began).Seconds())
			fillErr := book.fill(cell, shown.interrupted())
			return i + min(len(shown.outputs), 1), errors.Join(err, fillErr)
		}
		if err := book.fill(cell, withCutsMarked(result)); err != nil {
			return i, fmt.Errorf("cell %d: %w", cell.number, err)
		}
		if err := r.conclude(ctx, cell, result, time.Since(began)); err != nil {
			return i + 1, err
		}
	}
	return len(due), nil
}

// conclude says how a cell ended, and returns an error if the run stops there.
func (r Runner) conclude(ctx context.Context, cell codeCell, result api.KernelResult, took time.Duration) error {
	failed := result.ExitCode == nil || *result.ExitCode != 0 || result.KernelRestarted && result.Error != nil
	verdict := "ok"
	if failed {
		verdict = "failed"
	}
	fmt.Fprintf(r.Stderr, "%s (%.1fs)\n", verdict, took.Seconds())
	if result.KernelRestarted && !failed {
		display.Warn(r.Stderr, "the kernel was restarted before cell %d, and earlier variables are lost", cell.number)
	}
	if showsWidget(result) {
		display.Warn(r.Stderr, "cell %d shows a widget, which is saved only as the text that it began with", cell.number)
	}
	ending := cells.Ending(ctx, r.Stderr, result.CellResult, r.adviser)
	status := exit.Report(r.Stderr, ending)
	if !failed || r.KeepGoing || cell.tagged("raises-exception") {
		return nil
	}
	reason := fmt.Sprintf("stopped at cell %d of the notebook; --allow-errors goes on", cell.number)
	return exit.Error{Status: cmp.Or(status, exit.CheckFailed), Reasons: []string{reason}}
}
