// Package saves follows the last save of a sandbox with persist to its end, so that no failure passes unseen.
package saves

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

const pollInterval = 250 * time.Millisecond

// Daemon is what ends a sandbox, and tells how far that has come.
type Daemon interface {
	Delete(ctx context.Context, id string) (api.Cleanup, error)
	Get(ctx context.Context, id string) (api.Sandbox, error)
}

// Delete destroys a sandbox, and waits for as long as its save is pending.
// It needs the id: during the wait, a name may pass to the next sandbox.
func Delete(ctx context.Context, daemon Daemon, id string) (api.Cleanup, error) {
	cleanup, err := daemon.Delete(ctx, id)
	if err != nil || cleanup.Saved != api.SavePending {
		return cleanup, err
	}
	cleanup, err = await(ctx, daemon, id)
	if err != nil {
		return cleanup, fmt.Errorf("wait for the save: %w", err)
	}
	if cleanup.Status != api.CleanupPending {
		return cleanup, nil
	}
	// The removal comes after the save, and gets the time that any other has.
	later, err := daemon.Delete(ctx, id)
	if err != nil {
		return cleanup, nil // how the save went is known all the same
	}
	return later, nil
}

func await(ctx context.Context, daemon Daemon, id string) (api.Cleanup, error) {
	for {
		sandbox, err := daemon.Get(ctx, id)
		if err != nil {
			return api.Cleanup{}, err
		}
		if sandbox.Cleanup != nil && sandbox.Cleanup.Saved != api.SavePending {
			return *sandbox.Cleanup, nil
		}
		select {
		case <-ctx.Done():
			return api.Cleanup{}, ctx.Err()
		case <-time.After(pollInterval):
		}
	}
}

// Failure says why a save failed, or returns nil if it did not.
func Failure(cleanup api.Cleanup) error {
	if cleanup.Saved != api.SaveFailed {
		return nil
	}
	reason := cmp.Or(cleanup.Reason, "the daemon gave no reason")
	return fmt.Errorf("the sandbox's files were not saved, and its template is as it was before: %s", reason)
}

// End is [Delete] for a sandbox that ends with its command. It fails only if the sandbox
// has persist and its files are not known to be saved. The cleanup is nil if the daemon gave none.
func End(ctx context.Context, daemon Daemon, sandbox api.Sandbox) (*api.Cleanup, error) {
	cleanup, err := Delete(ctx, daemon, sandbox.ID)
	switch {
	case err == nil:
		return &cleanup, Failure(cleanup)
	case sandbox.Persist == "":
		return nil, nil // its tether ends it, unconfirmed
	}
	return nil, fmt.Errorf("it is not known whether the sandbox's files were saved; `sandboxctl inspect %s` will tell: %w", sandbox.ID, err)
}
