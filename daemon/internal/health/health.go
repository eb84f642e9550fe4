// Package health says whether the daemon can run sandboxes, and what to do if not.
package health

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	landlock "github.com/landlock-lsm/go-landlock/landlock/syscall"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// dockerPatience keeps a health check quick while Docker hangs.
const dockerPatience = 4 * time.Second

// Checker looks afresh each time it is asked.
type Checker struct {
	Engine    *containers.Engine
	Sandboxes *sandboxes.Manager
	// ProbeState tries a write to the state directory.
	ProbeState func() error
}

func (c *Checker) host(ctx context.Context) (containers.Host, error) {
	ctx, cancel := context.WithTimeout(ctx, dockerPatience)
	defer cancel()
	host, err := c.Engine.Host(ctx)
	if abi, err := landlock.LandlockGetABIVersion(); err == nil {
		host.LandlockABI = abi
	}
	return host, err
}

// Host says what this machine can enforce.
func (c *Checker) Host(ctx context.Context) api.Host {
	host, _ := c.host(ctx) // without Docker, it can enforce nothing
	return host.Host
}

type findings []api.HealthCheck

func (f *findings) add(name string, status api.HealthStatus, detail, fix string) {
	if status == api.HealthOK {
		fix = ""
	}
	*f = append(*f, api.HealthCheck{Name: name, Status: status, Detail: detail, Fix: fix})
}

// try adds a check that fails with err, and says whether it passed.
func (f *findings) try(name string, err error, fine, fix string) bool {
	if err == nil {
		f.add(name, api.HealthOK, fine, "")
	} else if problem, ok := errors.AsType[*api.Error](err); ok {
		f.add(name, api.HealthFailed, problem.Detail, fix)
	} else if errors.Is(err, context.DeadlineExceeded) {
		f.add(name, api.HealthFailed, "no answer in time", fix)
	} else {
		f.add(name, api.HealthFailed, err.Error(), fix)
	}
	return err == nil
}

func (f findings) healthy() bool {
	return !slices.ContainsFunc(f, func(check api.HealthCheck) bool { return check.Status == api.HealthFailed })
}

func unless(met bool, complaint string) error {
	if met {
		return nil
	}
	return errors.New(complaint)
}

// Check runs every check. With trial it also runs a command in a new sandbox of the caller's.
func (c *Checker) Check(ctx context.Context, caller policy.Caller, trial bool) api.Health {
	var f findings
	profiles := maps.Clone(c.Sandboxes.Config().Profiles)
	maps.DeleteFunc(profiles, func(name string, p *policy.Profile) bool {
		return name != policy.DefaultProfile && !p.OpenTo(caller) && !caller.SeesAll()
	})
	f.try("state", c.ProbeState(), "the state directory can be written", "free space on the state directory's disk, or mount it read-write")
	f.try("draining", unless(!c.Sandboxes.Stats().Draining, "the daemon takes no new sandboxes"), "the daemon takes new sandboxes", "sandboxctl drain --cancel")
	host, err := c.host(ctx)
	if f.try("docker", err, fmt.Sprintf("Docker %s, API %s", host.DockerVersion, host.APIVersion),
		"install and start Docker 20.10 or later, and put the daemon's user in the docker group") {
		f.kernel(host)
		f.try("sweep", c.Sandboxes.AwaitSweep(ctx), "nothing is left of an earlier run", "see the daemon's log, and `docker ps --all --filter label=sandboxd.instance`")
		c.images(ctx, &f, profiles)
	}
	f.landlock(host.LandlockABI, profiles)
	if trial && f.healthy() {
		c.trial(ctx, &f, caller)
	}
	return api.Health{Healthy: f.healthy(), Checks: f}
}

func (f *findings) kernel(host containers.Host) {
	missing := slices.DeleteFunc(host.Missing(), func(name string) bool { return name == "seccomp" })
	f.try("cgroups", unless(len(missing) == 0, "the host lacks "+strings.Join(missing, " and ")),
		"v"+host.CgroupVersion+", with limits on memory, swap, CPU and pids",
		"boot with cgroup_enable=memory swapaccount=1; for rootless Docker, delegate the controllers to its user")
	f.try("seccomp", unless(host.Seccomp, "Docker does not offer seccomp"), "Docker applies syscall filters", "use a kernel and a Docker that were built with seccomp")
	if len(host.Untested) > 0 {
		f.add("setup", api.HealthWarning, "sandboxd has not been tested with "+strings.Join(host.Untested, ", nor with "),
			"attestation still checks every sandbox; if the trial fails, use a local, rootful Docker with runc")
	}
}

func (f *findings) landlock(abi int, profiles map[string]*policy.Profile) {
	status, detail := api.HealthOK, fmt.Sprintf("ABI %d", abi)
	if abi == 0 {
		status, detail = api.HealthWarning, "the kernel has no Landlock, so a profile's filesystem rules cannot be enforced"
		if rules := profiles[policy.DefaultProfile].Filesystem; rules != nil && rules.Landlock == api.LandlockRequired {
			status = api.HealthFailed
		}
	}
	f.add("landlock", status, detail, "use Linux 5.13 or later, with landlock in its lsm= list")
}

func (c *Checker) images(ctx context.Context, f *findings, profiles map[string]*policy.Profile) {
	ctx, cancel := context.WithTimeout(ctx, dockerPatience)
	defer cancel()
	var names []string
	for _, profile := range profiles {
		names = append(append(names, profile.Image), profile.Images...)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		status, fix := api.HealthWarning, "docker pull "+name+", or let the first request pull it"
		if name == profiles[policy.DefaultProfile].Image {
			status = api.HealthFailed
		}
		if recipe, ours := containers.BuiltLocally(name); ours {
			fix = "sandboxd-build-image " + recipe + " (in a checkout: scripts/dev-env " + recipe + ")"
		}
		if image, err := c.Engine.FindImage(ctx, name); err == nil {
			f.add("image "+name, api.HealthOK, image.ID, "")
		} else if errors.Is(err, containers.ErrNoImage) {
			f.add("image "+name, status, "not on this host", fix)
		} else {
			f.add("image "+name, status, err.Error(), "check that Docker is healthy")
		}
	}
}

func (c *Checker) trial(ctx context.Context, f *findings, caller policy.Caller) {
	err := c.runTrial(ctx, caller)
	if code := api.CodeOf(err); code == api.CodeForbidden || code == api.CodeQuotaExceeded {
		f.add("trial", api.HealthWarning, "not run: "+err.Error(), "run it as a user who may create a sandbox of the default profile")
		return
	}
	f.try("trial", err, "a new sandbox passed attestation, ran a command and was removed", "see the daemon's log: journalctl -u sandboxd")
}

func (c *Checker) runTrial(ctx context.Context, caller policy.Caller) error {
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
