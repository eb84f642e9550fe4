package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

const (
	maxNotebookBytes = 256 << 20
	dataImage        = "sandboxd/data"
)

// notebookRun is one pass through a notebook's code cells.
type notebookRun struct {
	limits           api.Cell
	id, out, copyDir string
	keepGoing        bool
}

func notebookCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [flags] IN.ipynb -o OUT.ipynb", Short: "Run a notebook's cells, and save it with their outputs", Args: operands(1, 1),
		Example: `  sandboxctl notebook run report.ipynb -o done.ipynb --copy data`,
	}
	r, flags := notebookRun{limits: api.Cell{TimeoutSeconds: 600, MaxOutputBytes: 1 << 20}}, addSpecFlags(cmd)
	addCellFlags(cmd, &r.limits)
	cmd.Flags().StringVarP(&r.out, "output", "o", "", "the `FILE` to write, which may be the notebook itself, or - for standard output")
	cmd.Flags().StringVar(&r.copyDir, "copy", "", "first copy the contents of the host's `DIR` into the working directory")
	cmd.Flags().StringVar(&r.id, "in", "", "use the kernel of the sandbox `ID`, and leave that running")
	cmd.Flags().BoolVar(&r.keepGoing, "allow-errors", false, "go on after a cell fails")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := flags.specUnless(cmd, r.id)
		if err != nil {
			return err
		} else if r.out == "" {
			return misuse(cmd, "name the file to write with -o")
		}
		content, err := readText(cmd, args[0], maxNotebookBytes)
		if err != nil {
			return err
		}
		book, err := parseNotebook(content)
		if err != nil {
			return fmt.Errorf("%s %w", args[0], err)
		}
		return r.run(cmd, g.client(), spec, book)
	}
	return group("notebook", "Run Jupyter notebooks", cmd)
}

func (r notebookRun) run(cmd *cobra.Command, c *client.Client, spec api.Spec, book *notebook) error {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	save, err := openOutput(cmd.OutOrStdout(), r.out)
	if err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	if r.id == "" {
		sandbox, err := createForNotebook(ctx, c, spec)
		if err != nil {
			return err
		}
		defer sandbox.Close()
		r.id = sandbox.ID
	}
	if r.copyDir != "" {
		if _, err = os.Stat(r.copyDir + "/"); err == nil {
			err = uploadTree(ctx, c, r.copyDir, place{r.id, "."}, stderr)
		}
		if err != nil {
			return fmt.Errorf("--copy: %w", err)
		}
	}
	ran, err := r.runCells(ctx, c, book, stderr)
	if ran == 0 && err != nil {
		return err // with nothing new to save, the old outputs stay
	}
	encoded, saveErr := book.encode()
	if saveErr == nil {
		saveErr = save(encoded)
	}
	if saveErr != nil {
		report(stderr, err)
		return saveErr
	}
	return err
}

// createForNotebook prefers the image that has a kernel, where the caller chose none and the default profile permits it.
func createForNotebook(ctx context.Context, c *client.Client, spec api.Spec) (*client.Tether, error) {
	if spec.Image == "" && spec.Profile == "" {
		withKernel := spec
		withKernel.Image = dataImage
		if sandbox, err := c.CreateTethered(ctx, withKernel); api.CodeOf(err) != api.CodeForbidden {
			return sandbox, err
		}
	}
	return c.CreateTethered(ctx, spec)
}

// openOutput finds out before any cell runs whether the result will have a place.
func openOutput(stdout io.Writer, name string) (save func(io.Reader) error, err error) {
	if name == "-" {
		return func(content io.Reader) error {
			_, err := io.Copy(stdout, content)
			return err
		}, nil
	}
	if old, err := os.Stat(name); strings.HasSuffix(name, "/") || err == nil && !old.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file", name)
	}
	if name, err = followLinks(name); err != nil {
		return nil, err
	}
	dir, base := filepath.Split(name)
	root, err := makeRoot(cmp.Or(dir, "."))
	if err != nil {
		return nil, err
	}
	probe, err := os.CreateTemp(root.Name(), ".sandboxctl-")
	if err != nil {
		return nil, fmt.Errorf("cannot write in %s: %w", root.Name(), errors.Unwrap(err))
	}
	return func(content io.Reader) error {
		_, err := replaceFile(root, base, 0o666, content)
		return err
	}, errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// runCells returns how many cells gave a result or some output. Those that it does not reach are left with no outputs.
func (r notebookRun) runCells(ctx context.Context, c *client.Client, book *notebook, stderr io.Writer) (ran int, err error) {
	var due []codeCell
	for _, cell := range book.code {
		if !cell.tagged("skip-execution") {
			if cell.clear(); strings.TrimSpace(cell.source) != "" {
				due = append(due, cell)
			}
		}
	}
	for i, cell := range due {
		first, _, _ := strings.Cut(strings.TrimSpace(cell.source), "\n")
		fmt.Fprintf(stderr, "[%d/%d] %s ... ", i+1, len(due), safe(clip(first, 50)))
		began := time.Now()
		var shown streamedOutputs
		result, err := c.CellStream(ctx, r.id, withDefaults(r.limits, cell.source), shown.add)
		if err != nil {
			err = fmt.Errorf("cell %d: %w", cell.number, err)
			if len(shown) == 0 && ctx.Err() == nil && !errors.Is(err, client.ErrInterrupted) {
				fmt.Fprintln(stderr, "not run")
				return i, err
			}
			fmt.Fprintf(stderr, "interrupted (%.1fs)\n", time.Since(began).Seconds())
			return i + min(len(shown), 1), errors.Join(err, cell.fill(shown.interrupted()))
		}
		if err := cell.fill(withCutsMarked(result)); err != nil {
			return i, fmt.Errorf("cell %d: %w", cell.number, err)
		}
		failed := result.ExitCode == nil || *result.ExitCode != 0 || result.KernelRestarted && result.Error != nil
		fmt.Fprintf(stderr, "%s (%.1fs)\n", map[bool]string{false: "ok", true: "failed"}[failed], time.Since(began).Seconds())
		if result.KernelRestarted && !failed {
			warn(stderr, "the kernel was restarted before cell %d, and earlier variables are lost", cell.number)
		}
		exit := exitLikeCell(stderr, result.CellResult)
		if failed && !r.keepGoing && !cell.tagged("raises-exception") {
			status := cmp.Or(report(stderr, exit), statusCheckFailed)
			return i + 1, exitError{status, []string{fmt.Sprintf("stopped at cell %d of the notebook; --allow-errors goes on", cell.number)}}
		}
		report(stderr, exit)
	}
	return len(due), nil
}
