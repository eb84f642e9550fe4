package main

import (
	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/mcp"
)

func mcpCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "mcp [flags]", Short: "Serve one sandbox to an MCP client, on standard input and output", Args: operands(0, 0),
		Example: "  sandboxctl mcp --image sandboxd/data --ttl 8h\n  sandboxctl mcp --in dev",
	}
	flags := addSpecFlags(cmd)
	id := cmd.Flags().String("in", "", "serve the sandbox `ID`, which exists, and leave it running")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		spec, err := flags.specUnless(cmd, *id)
		if err != nil {
			return err
		}
		if *id != "" {
			return mcp.ServeIn(cmd.Context(), g.client(), *id, ownVersion())
		}
		return mcp.Serve(cmd.Context(), g.client(), spec, ownVersion())
	}
	return cmd
}
