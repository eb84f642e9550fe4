package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/notebook"
)

const maxNotebookBytes = 256 << 20

func notebookCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [flags] IN.ipynb -o OUT.ipynb", Short: "Run a notebook's cells, and save it with their outputs", Args: operands(1, 1),
		Example: `  sandboxctl notebook run report.ipynb -o done.ipynb --copy data`,
	}
	r := notebook.Runner{Limits: api.Cell{TimeoutSeconds: 600, MaxOutputBytes: 1 << 20}}
	flags := addSpecFlags(cmd)
	var copyDir string
	addCellFlags(cmd, &r.Limits)
	cmd.Flags().StringVarP(&r.Output, "output", "o", "", "the `FILE` to write, which may be the notebook itself, or - for standard output")
	cmd.Flags().StringVar(&copyDir, "copy", "", "first copy the contents of the host's `DIR` into the working directory")
	cmd.Flags().StringVar(&r.SandboxID, "in", "", "use the kernel of the sandbox `ID`, and leave that running")
	cmd.Flags().BoolVar(&r.KeepGoing, "allow-errors", false, "go on after a cell fails")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := flags.specUnless(cmd, r.SandboxID)
		if err != nil {
			return err
		}
		if r.Output == "" {
			return misuse(cmd, "name the file to write with -o")
		}
		content, err := readText(cmd, args[0], maxNotebookBytes)
		if err != nil {
			return err
		}
		book, err := notebook.Parse(content)
		if err != nil {
			return fmt.Errorf("%s %w", args[0], err)
		}
		r.Client = g.client()
		r.Spec = spec
		r.Stdout = cmd.OutOrStdout()
		r.Stderr = cmd.ErrOrStderr()
		r.Prepare = func(ctx context.Context, id string) error { return copyWorkdir(ctx, r.Client, copyDir, id, r.Stderr) }
		return r.Run(cmd.Context(), book)
	}
	return group("notebook", "Run Jupyter notebooks", cmd)
}
