package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/saves"
)

// removalsAtOnce is few enough for Docker to confirm each within the time that a delete waits.
const removalsAtOnce = 4

// idPattern matches every id, and the daemon refuses a name of this form.
var idPattern = regexp.MustCompile(`^sb-[0-9a-f]{16}$`)

func rmCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm [flags] [ID...]", Short: "Destroy sandboxes, and print each whose removal is confirmed", SuggestFor: []string{"delete", "kill", "stop"},
		Example: "  sandboxctl rm build\n  sandboxctl rm --label job=42", Args: operands(0, unbounded), ValidArgsFunction: g.completeSandboxes(unbounded),
	}
	selector := addSelectorFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		c := g.client()
		if selecting := len(selector.Labels) > 0 || selector.User != ""; selecting == (len(ids) > 0) {
			return misuse(cmd, "give either ids, or --label and --user to select by")
		} else if selecting {
			sandboxes, err := c.List(cmd.Context(), *selector)
			if err != nil {
				return err
			}
			for _, sandbox := range sandboxes {
				ids = append(ids, sandbox.ID)
			}
		}
		var removals errgroup.Group
		removals.SetLimit(removalsAtOnce)
		errs := make([]error, len(ids))
		for i, id := range ids {
			removals.Go(func() error {
				if err := remove(cmd.Context(), c, id); err != nil {
					errs[i] = fmt.Errorf("%s: %w", id, err)
				}
				return nil
			})
		}
		_ = removals.Wait()
		// Only now, so that a closed stdout cannot stop the removals halfway.
		for i, id := range ids {
			if errs[i] == nil {
				errs[i] = display.Say(cmd.OutOrStdout(), "%s", id)
			}
		}
		return exit.Failures(errs)
	}
	return cmd
}

// remove destroys the sandbox with an id or a name. It fails unless the removal, and any save, is confirmed.
func remove(ctx context.Context, c *client.Client, id string) error {
	if !idPattern.MatchString(id) {
		// A read that is refused must not stand in the way. If the name is at fault, the delete says so.
		if sandbox, err := c.Get(ctx, id); err == nil {
			id = sandbox.ID
		}
	}
	cleanup, err := saves.Delete(ctx, c, id)
	if err != nil {
		return err
	}
	saveErr := saves.Failure(cleanup)
	removalErr := unconfirmed(cleanup)
	if saveErr != nil && removalErr != nil {
		return fmt.Errorf("%w; %w", saveErr, removalErr)
	}
	return cmp.Or(saveErr, removalErr)
}

// unconfirmed says what is not known to be gone, or returns nil.
func unconfirmed(cleanup api.Cleanup) error {
	if cleanup.Status == api.CleanupSucceeded {
		return nil
	}
	known := "neither the end of its processes nor the removal of its container is confirmed"
	if cleanup.ProcessesEnded {
		known = "its processes have ended, but the removal of its container is not confirmed"
	}
	if cleanup.Reason != "" {
		known += " (" + cleanup.Reason + ")"
	}
	return fmt.Errorf("cleanup %s: %s; the daemon keeps trying, and `sandboxctl ls --all` shows how far it is", cleanup.Status, known)
}
