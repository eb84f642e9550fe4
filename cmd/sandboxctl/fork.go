package main

import (
	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

func forkCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "fork [flags] ID", Short: "Make sandboxes that start with another's files, and print their ids",
		Long: `Make sandboxes that start with another's files, and none of its processes, and print their ids.

Each has the parent's spec, without its name and --persist. A flag replaces the
parent's value, and --env and --label add to the parent's.`,
		Example: "  sandboxctl fork build --count 10 --label try=1\n  sandboxctl fork build --name offline --network none",
		Args:    operands(1, 1), ValidArgsFunction: g.completeSandboxes(1), SuggestFor: []string{"clone"},
	}
	flags := addSpecFlags(cmd)
	cmd.Flags().Lookup("workdir").Usage = "the working directory `DIR`"
	cmd.Flags().Lookup("network").Usage = "the network `MODE`: none, allowlist or open"
	var count countValue
	cmd.Flags().Var(&count, "count", "how many to make, all or none (default 1)")
	asJSON := cmd.Flags().Bool("json", false, "print the sandboxes as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := flags.spec()
		if err != nil {
			return err
		}
		// A request cannot tell false from left out, so the parent's would pass on.
		if cmd.Flags().Changed("debug") && !spec.Debug {
			return misuse(cmd, "a fork cannot turn --debug off; save a template, and start from that")
		}
		forks, err := g.client().Fork(cmd.Context(), args[0], api.Fork{Count: int(count), Sandbox: spec})
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.Forked{Sandboxes: forks})
		}
		for _, fork := range forks {
			if err := display.Say(cmd.OutOrStdout(), "%s", fork.ID); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}
