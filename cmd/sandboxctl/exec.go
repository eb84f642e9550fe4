package main

import (
	"cmp"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/paths"
)

// addPlacingFlags adds the flags of a program for a sandbox that exists. What it returns
// completes the program for one sandbox, and gives the client to start it with.
func addPlacingFlags(g *globals, cmd *cobra.Command, p *program) (place func(id string) (*client.Client, error)) {
	env := cmd.Flags().StringArrayP("env", "e", nil, envUsage)
	cmd.Flags().StringVarP(&p.Cwd, "workdir", "w", "", "start in `DIR`, not in the sandbox's working directory")
	user := addAsFlag(cmd)
	cmd.ValidArgsFunction = g.completeSandboxes(1)
	return func(id string) (c *client.Client, err error) {
		p.Env, err = parseEnv(*env)
		if err := cmp.Or(err, requireUTF8("--workdir", p.Cwd)); err != nil {
			return nil, err
		}
		c = g.client().As(*user)
		p.Cwd, err = paths.Expand(cmd.Context(), c, id, p.Cwd)
		return c, err
	}
}

// addExecFlags is addPlacingFlags, and returns what runs the program to its end.
func addExecFlags(g *globals, cmd *cobra.Command, p *program) (execute func(id string) error) {
	place := addPlacingFlags(g, cmd, p)
	return func(id string) error {
		c, err := place(id)
		if err != nil {
			return err
		}
		result, err := p.runIn(cmd, c, id)
		if err != nil {
			return err
		}
		return p.finish(cmd, result, hints.Adviser{Client: c, SandboxID: id, Way: hints.NewSandbox})
	}
}

func execCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "exec [flags] ID -- CMD [ARG...]", Short: "Run a program in a sandbox",
		Example: `  sandboxctl exec build -- make test
  sandboxctl exec -i build -- sort <names.txt`,
	}
	p := addProgramFlags(cmd)
	execute := addExecFlags(g, cmd, p)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return p.afterOperand(cmd, args, execute)
	}
	return cmd
}

func shellCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "shell [flags] ID", Short: "Open a shell in a sandbox", Args: operands(1, 1)}
	p := &program{interactive: true}
	p.Shell = "if command -v bash >/dev/null; then exec bash; else exec sh; fi"
	execute := addExecFlags(g, cmd, p)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p.tty = display.IsTerminal(cmd.InOrStdin())
		return execute(args[0])
	}
	return cmd
}
