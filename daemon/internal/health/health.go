// Package health says whether the daemon can run sandboxes, and what to do if not.
package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

const (
	// enginePatience keeps a health check quick while the engine hangs.
	enginePatience = 4 * time.Second
	// podPatience is for a cluster, where the first look at an image takes a pod.
	podPatience = time.Minute
)

// Options are a Checker's collaborators.
type Options struct {
	Engine    containers.Engine
	Sandboxes *sandboxes.Manager
	// ProbeState tries a write to the state directory.
	ProbeState func() error
	// ReloadFault returns why the last reload was refused, or nil.
	ReloadFault     func() error
	HostMemoryBytes int64
}

// Checker looks afresh each time it is asked.
type Checker struct {
	Options
	// lookups keeps a flood of checks from filling the engine with questions.
	lookups *fair.Queue
}

// New returns a checker.
func New(options Options) *Checker { return &Checker{Options: options, lookups: fair.NewQueue(2)} }

func (c *Checker) engine(ctx context.Context) containers.Health {
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	health := c.Engine.Health(ctx)
	if abi, err := landlock.LandlockGetABIVersion(); err == nil && !c.inCluster() {
		health.Host.LandlockABI = abi
	}
	return health
}

// inCluster says that this host's kernel and memory are not the sandboxes'.
func (c *Checker) inCluster() bool { return c.Engine.Describe().InCluster() }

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
	c.configuration(&f, caller)
	if c.inCluster() {
		f.unverified(c.Sandboxes.Config())
	} else {
		f.memoryQuota(c.Sandboxes.Config(), c.HostMemoryBytes)
	}
	f.shares(c.Sandboxes.Config())
	f.buffers(c.Sandboxes.Config().Quotas, c.Sandboxes.Budget.Most())
	engine := c.engine(ctx)
	f.Findings = append(f.Findings, engine.Checks...)
	var toTry []*policy.Profile
	if engine.Reachable {
		toTry = c.runtimes(ctx, &f, caller, profiles)
		c.sweep(ctx, &f, caller)
		c.images(ctx, &f, caller, profiles)
		c.disks(&f, engine.Host, profiles)
	}
	if !c.inCluster() {
		f.landlock(engine.Host.LandlockABI, profiles)
	}
	if trial && f.healthy() {
		for _, profile := range toTry {
			c.tryRuntime(ctx, &f, caller, profile)
		}
		c.trial(ctx, &f, caller)
	}
	return api.Health{Healthy: f.healthy(), Checks: f.Findings}
}

func (c *Checker) configuration(f *findings, caller policy.Principal) {
	fault := c.ReloadFault()
	if fault == nil {
		f.Pass("configuration", "the last one that was read is in force")
		return
	}
	detail := "the file is not in force: the last reload was refused, and the daemon runs on the configuration from before it"
	if caller.SeesAll() { // others may have no right to read the file
		detail += ": " + fault.Error()
	}
	f.Warn("configuration", detail, "mend what `sandboxd check-config` names, and reload; until then a restart fails")
}

// maxNamed is how many stuck containers a check names.
const maxNamed = 10

func (c *Checker) sweep(ctx context.Context, f *findings, caller policy.Principal) {
	fix := "see the daemon's log, and `" + c.Engine.Describe().ListCommand + "`"
	err := c.Sandboxes.AwaitSweep(ctx)
	stuck := c.Sandboxes.Stuck()
	if err != nil || len(stuck) == 0 {
		f.try("sweep", err, "nothing is left of an earlier run", fix)
		return
	}
	detail := fmt.Sprintf("containers that could not be removed: %d; the daemon keeps trying", len(stuck))
	if caller.SeesAll() { // they may be anybody's
		for _, container := range stuck[:min(len(stuck), maxNamed)] {
			detail += fmt.Sprintf("; %s of the sandbox %s: %s", cmp.Or(container.ContainerID, "the container"), container.SandboxID, container.Reason)
		}
	}
	f.Warn("sweep", detail, fix)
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

func (c *Checker) images(ctx context.Context, f *findings, caller policy.Principal, profiles map[string]*policy.Profile) {
	leave, err := c.lookups.Enter(ctx, caller.Owner())
	if err != nil {
		return // the caller has gone
	}
	defer leave()
	patience := enginePatience
	if c.inCluster() {
		patience = podPatience
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var names []string
	for _, profile := range profiles {
		names = append(names, profile.NamedImages()...)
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
		} else if c.inCluster() {
			f.Add("image "+name, status, containers.Reason(err), "push it to a registry that the nodes can pull from, or load it on every node")
		} else if errors.Is(err, containers.ErrNoImage) {
			f.Add("image "+name, status, "not on this host", fix)
		} else {
			f.Add("image "+name, status, err.Error(), "check that "+c.Engine.Describe().Name+" is healthy")
		}
	}
}
