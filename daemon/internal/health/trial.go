package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

func (c *Checker) trial(ctx context.Context, f *findings, caller policy.Principal) {
	err := c.runTrial(ctx, caller, policy.DefaultProfile, "exit 0")
	if code := api.CodeOf(err); code == api.CodeForbidden || code == api.CodeQuotaExceeded {
		f.Add("trial", api.HealthWarning, "not run: "+err.Error(), "run it as a user who may create a sandbox of the default profile")
		return
	}
	fix := "see the daemon's log: journalctl -u sandboxd"
	if c.inCluster() {
		fix = "see the daemon's log, and the events of its namespace"
	}
	f.try("trial", err, "a new sandbox passed attestation, ran a command and was removed", fix)
}

func (c *Checker) runTrial(ctx context.Context, caller policy.Principal, profile, script string) error {
	plan, err := c.Sandboxes.Plan(caller, api.Spec{Profile: profile})
	if err != nil {
		return err
	}
	sandbox, err := c.Sandboxes.Start(ctx, sandboxes.Request{Plan: plan, Cold: true})
	if err != nil {
		return err
	}
	var result api.Result
	err = sandbox.Run(ctx, func(lease *sandboxes.Lease) (err error) {
		result, err = commands.Run(ctx, lease, api.Command{Shell: script, TimeoutSeconds: 30, MaxOutputBytes: 1024}, nil)
		return err
	})
	if err != nil {
		return err
	}
	if result.ExitCode == nil || *result.ExitCode != 0 {
		err = fmt.Errorf("the command ended as %s: %s", result.Outcome, cmp.Or(result.Message, result.Stdout))
	}
	// Longer than a delete waits: slow is not unhealthy.
	cleanup := sandbox.AwaitCleanup(ctx)
	for try := 0; cleanup.Status == api.CleanupPending && try < 8; try++ {
		cleanup = sandbox.AwaitCleanup(ctx)
	}
	return errors.Join(err, unless(cleanup.Status == api.CleanupSucceeded, "the sandbox was not removed: "+cleanup.Reason))
}
