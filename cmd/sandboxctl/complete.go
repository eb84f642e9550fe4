package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/client"
)

// completionPatience keeps a Tab from hanging the shell on a daemon that does not answer.
const completionPatience = 5 * time.Second

// completeSandboxes offers the live sandboxes for a command's first most arguments.
func (g *globals) completeSandboxes(most int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
		if most != unbounded && len(args) >= most {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
		defer cancel()
		sandboxes, _ := g.client().List(ctx, client.ListOptions{}) // with no daemon there is nothing to offer
		for _, sandbox := range sandboxes {
			if words = append(words, sandbox.ID); sandbox.Name != "" {
				words = append(words, sandbox.Name)
			}
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}
