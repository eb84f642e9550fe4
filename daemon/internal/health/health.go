// Package health says whether the daemon can run sandboxes, and what to do if not.
package health

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// enginePatience keeps a health check quick while the engine hangs.
const enginePatience = 4 * time.Second

// Checker looks afresh each time it is asked.
type Checker struct {
	Engine    containers.Engine
	Sandboxes *sandboxes.Manager
	// ProbeState tries a write to the state directory.
	ProbeState func() error
}

func (c *Checker) engine(ctx context.Context) containers.Health {
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	health := c.Engine.Health(ctx)
	if abi, err := landlock.LandlockGetABIVersion(); err == nil {
		health.Host.LandlockABI = abi
	}
	return health
}

// Host says what this machine can enforce, which without its engine is nothing.
func (c *Checker) Host(ctx context.Context) api.Host { return c.engine(ctx).Host }

type findings struct{ containers.Findings }

// try adds a check that fails with err.
func (f *findings) try(name string, err error, fine, fix string) {
	if err != nil {
		f.Fail(name, containers.Reason(err), fix)
		return
	}
	f.Pass(name, fine)
}

func (f findings) healthy() bool {
	return !slices.ContainsFunc(f.Findings, func(check api.HealthCheck) bool { return check.Status == api.HealthFailed })
}

func unless(met bool, complaint string) error {
	if met {
		return nil
	}
	return errors.New(complaint)
}

// Check runs every check. With trial it also runs a command in a new sandbox of the caller's.
func (c *Checker) Check(ctx context.Context, caller policy.Principal, trial bool) api.Health {
	var f findings
	profiles := maps.Clone(c.Sandboxes.Config().Profiles)
	maps.DeleteFunc(profiles, func(name string, p *policy.Profile) bool {
		return name != policy.DefaultProfile && !p.OpenTo(caller) && !caller.SeesAll()
	})
	f.try("state", c.ProbeState(), "the state directory can be written", "free space on the state directory's disk, or mount it read-write")
	f.try("draining", unless(!c.Sandboxes.Stats().Draining, "the daemon takes no new sandboxes"), "the daemon takes new sandboxes", "sandboxctl drain --cancel")
	engine := c.engine(ctx)
	f.Findings = append(f.Findings, engine.Checks...)
	if engine.Reachable {
		f.try("sweep", c.Sandboxes.AwaitSweep(ctx), "nothing is left of an earlier run", "see the daemon's log, and `"+c.Engine.Describe().ListCommand+"`")
		c.images(ctx, &f, profiles)
	}
	f.landlock(engine.Host.LandlockABI, profiles)
	if trial && f.healthy() {
		c.trial(ctx, &f, caller)
	}
	return api.Health{Healthy: f.healthy(), Checks: f.Findings}
}

func (f *findings) landlock(abi int, profiles map[string]*policy.Profile) {
	if abi > 0 {
		f.Pass("landlock", fmt.Sprintf("ABI %d", abi))
		return
	}
	status := api.HealthWarning
	rules := profiles[policy.DefaultProfile].Filesystem
	if rules != nil && rules.Landlock == api.LandlockRequired {
		status = api.HealthFailed
	}
	f.Add("landlock", status, "the kernel has no Landlock, so a profile's filesystem rules cannot be enforced",
		"use Linux 5.13 or later, with landlock in its lsm= list")
}

func (c *Checker) images(ctx context.Context, f *findings, profiles map[string]*policy.Profile) {
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	var names []string
	for _, profile := range profiles {
		names = append(append(names, profile.Image), profile.Images...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		status, fix := api.HealthWarning, c.Engine.Describe().PullCommand+" "+name+", or let the first request pull it"
		if name == profiles[policy.DefaultProfile].Image {
			status = api.HealthFailed
		}
		if recipe, ours := containers.BuiltLocally(name); ours {
			fix = "sandboxd-build-image " + recipe + " (in a checkout: scripts/dev-env " + recipe + ")"
		}
		if image, err := c.Engine.FindImage(ctx, name); err == nil {
			f.Add("image "+name, api.HealthOK, image.ID, "")
		} else if errors.Is(err, containers.ErrNoImage) {
			f.Add("image "+name, status, "not on this host", fix)
		} else {
			f.Add("image "+name, status, err.Error(), "check that "+c.Engine.Describe().Name+" is healthy")
		}
	}
}

func (c *Checker) trial(ctx context.Context, f *findings, caller policy.Principal) {
	err := c.runTrial(ctx, caller)
	if code := api.CodeOf(err); code == api.CodeForbidden || code == api.CodeQuotaExceeded {
		f.Add("trial", api.HealthWarning, "not run: "+err.Error(), "run it as a user who may create a sandbox of the default profile")
		return
	}
	f.try("trial", err, "a new sandbox passed attestation, ran a command and was removed", "see the daemon's log: journalctl -u sandboxd")
}

func (c *Checker) runTrial(ctx context.Context, caller policy.Principal) error {
	plan, err := c.Sandboxes.Plan(caller, api.Spec{})
	if err != nil {
		return err
	}
	sandbox, err := c.Sandboxes.Create(ctx, sandboxes.Request{Caller: caller, Plan: plan, Cold: true})
	if err != nil {
		return err
	}
	result, err := commands.Run(ctx, sandbox, api.Command{Shell: "exit 0", TimeoutSeconds: 30}, nil)
	sandbox.End(api.EndFinished)
	if err == nil && (result.ExitCode == nil || *result.ExitCode != 0) {
		err = fmt.Errorf("the command ended as %s: %s", result.Outcome, result.Message)
	}
	// Longer than a delete waits: slow is not unhealthy.
	cleanup := sandbox.AwaitCleanup(ctx)
	for try := 0; cleanup.Status == api.CleanupPending && try < 8; try++ {
		cleanup = sandbox.AwaitCleanup(ctx)
	}
	return errors.Join(err, unless(cleanup.Status == api.CleanupSucceeded, "the sandbox was not removed: "+cleanup.Reason))
}
