package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

const drainInterval = 500 * time.Millisecond

func drainCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "drain [flags]", Short: "Refuse new sandboxes and jobs, and let the others finish (admins)", Args: operands(0, 0),
		Example: "  sandboxctl drain --wait && systemctl restart sandboxd",
	}
	wait := cmd.Flags().Bool("wait", false, "return only when no sandbox or unfinished job is left")
	cancel := cmd.Flags().Bool("cancel", false, "take new sandboxes again")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*cancel {
			return drain(cmd, g.client(), *wait)
		} else if *wait {
			return misuse(cmd, "--wait and --cancel do not go together")
		}
		if _, err := g.client().Undrain(cmd.Context()); err != nil {
			return err
		}
		return display.Say(cmd.OutOrStdout(), "The daemon takes new sandboxes.")
	}
	return cmd
}

func drain(cmd *cobra.Command, c *client.Client, wait bool) error {
	for ctx, told := cmd.Context(), ""; ; {
		state, err := c.Drain(ctx)
		left := fmt.Sprintf("Sandboxes left: %d", state.Sandboxes)
		if state.Jobs > 0 {
			left += fmt.Sprintf(". Jobs left: %d", state.Jobs)
		}
		if err == nil && left != told {
			told, err = left, display.Say(cmd.OutOrStdout(), "Draining. %s", left)
		}
		if err != nil || !wait || state.Sandboxes+state.Jobs == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(drainInterval):
		}
		// Asking for the count drains anew, which must not undo another admin's --cancel.
		if info, err := c.Info(ctx); err != nil {
			return err
		} else if !info.Draining {
			return errors.New("the drain was cancelled, or the daemon restarted")
		}
	}
}
