package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

func pauseCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "pause ID...", Short: "Freeze the processes of sandboxes; their lifetimes run on", SuggestFor: []string{"freeze", "suspend"},
		Args: operands(1, unbounded), ValidArgsFunction: g.completeSandboxes(unbounded),
		RunE: func(cmd *cobra.Command, ids []string) error {
			return applyToEach(cmd.Context(), g.client().Pause, ids)
		},
	}
}

func resumeCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "resume ID...", Short: "Let the processes of paused sandboxes run on", SuggestFor: []string{"unpause"},
		Args: operands(1, unbounded), ValidArgsFunction: g.completeSandboxes(unbounded),
		RunE: func(cmd *cobra.Command, ids []string) error {
			return applyToEach(cmd.Context(), g.client().Resume, ids)
		},
	}
}

// applyToEach goes on after a failure, and names each sandbox that had one.
func applyToEach(ctx context.Context, apply func(context.Context, string) (api.Sandbox, error), ids []string) error {
	var errs []error
	for _, id := range ids {
		if _, err := apply(ctx, id); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", id, err))
		}
	}
	return exit.Failures(errs)
}
