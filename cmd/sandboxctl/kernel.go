package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

func kernelCommand(g *globals) *cobra.Command {
	return group("kernel", "List, interrupt, restart and end a sandbox's Python kernels",
		kernelLsCommand(g),
		kernelActionCommand(g, "interrupt", "Interrupt the running cell of kernels; their variables stay", (*client.Client).InterruptNamedKernel),
		kernelActionCommand(g, "restart", "Restart kernels; their variables are lost, and files stay", (*client.Client).RestartNamedKernel),
		kernelActionCommand(g, "rm", "End kernels and all that they started; files stay", (*client.Client).DeleteKernel),
	)
}

func kernelLsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "ls [flags] ID", Short: "List a sandbox's kernels", SuggestFor: []string{"list"},
		Args: operands(1, 1), ValidArgsFunction: g.completeSandboxes(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		kernels, err := g.client().Kernels(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.KernelList{Kernels: kernels})
		}
		return printKernels(cmd.OutOrStdout(), kernels)
	}
	return cmd
}

func printKernels(w io.Writer, kernels []api.Kernel) error {
	rows := newTable(w, "NAME", "STATE", "CELLS", "AGE")
	for _, kernel := range kernels {
		state := "idle"
		if kernel.Busy {
			state = "busy"
		}
		rows.row(kernel.Name, state, strconv.Itoa(kernel.ExecutionCount), display.Span(time.Since(kernel.CreatedAt)))
	}
	return rows.flush()
}

// kernelActionCommand does one thing to each kernel that is named, or else to the default one.
func kernelActionCommand(g *globals, verb, short string, act func(c *client.Client, ctx context.Context, id, kernel string) error) *cobra.Command {
	return &cobra.Command{
		Use: verb + " ID [KERNEL...]", Short: short, Args: operands(1, unbounded), ValidArgsFunction: g.completeSandboxes(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, names := args[0], args[1:]
			if len(names) == 0 {
				names = []string{api.DefaultKernel}
			}
			if slices.Contains(names, "") {
				return misuse(cmd, "a kernel's name cannot be empty")
			}
			c := g.client()
			var errs []error
			for _, name := range names {
				if err := act(c, cmd.Context(), id, name); err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", name, err))
				}
			}
			return exit.Failures(errs)
		},
	}
}
