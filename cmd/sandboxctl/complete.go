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

// completeTemplates offers the names of the caller's templates.
func (g *globals) completeTemplates(cmd *cobra.Command, _ []string, _ string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionPatience)
	defer cancel()
	templates, _ := g.client().Templates(ctx, client.TemplateOptions{}) // with no daemon there is nothing to offer
	for _, template := range templates {
		words = append(words, template.Name)
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

// completeTemplateFlags offers templates for --template and --persist, in cmd and in every command under it.
func (g *globals) completeTemplateFlags(cmd *cobra.Command) {
	for _, name := range []string{"template", "persist"} {
		if cmd.Flags().Lookup(name) != nil {
			_ = cmd.RegisterFlagCompletionFunc(name, g.completeTemplates) // fails only for a flag that is absent or has one
		}
	}
	for _, child := range cmd.Commands() {
		g.completeTemplateFlags(child)
	}
}
