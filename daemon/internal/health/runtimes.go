package health

import (
	"context"
	"maps"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// runtimes checks each one that a profile names. For a trial, it returns a profile of the caller's for each that may work.
func (c *Checker) runtimes(ctx context.Context, f *findings, caller policy.Principal, profiles map[string]*policy.Profile) (toTry []*policy.Profile) {
	ctx, cancel := context.WithTimeout(ctx, enginePatience)
	defer cancel()
	users := map[string][]*policy.Profile{}
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		if profile := profiles[name]; profile.Runtime != "" {
			users[profile.Runtime] = append(users[profile.Runtime], profile)
		}
	}
	for _, runtime := range slices.Sorted(maps.Keys(users)) {
		check := api.HealthCheck{Status: api.HealthFailed, Detail: c.Engine.Describe().Name + " has no runtimes", Fix: "take runtime out of the profiles"}
		if engine, ok := c.Engine.(containers.Runtimes); ok {
			check = engine.CheckRuntime(ctx, runtime)
		}
		open := slices.IndexFunc(users[runtime], func(profile *policy.Profile) bool { return profile.OpenTo(caller) })
		if check.Status != api.HealthFailed && open >= 0 {
			toTry = append(toTry, users[runtime][open])
		}
		if check.Status == api.HealthFailed && runtime != profiles[policy.DefaultProfile].Runtime {
			check.Status = api.HealthWarning
		}
		f.Add("runtime "+runtime, check.Status, check.Detail, check.Fix)
	}
	return toTry
}

// tryListing finds a gVisor from before 2023, which refuses a flag that GNU's ls and stat have since come to pass.
const tryListing = `case $(LC_ALL=C ls -d / 2>&1) in *"Invalid argument"*) printf "ls and stat fail, since this gVisor is too old for the image; use a release of 2024 or later"; exit 1; esac`

// tryRuntime shows what no look at the settings can: that a runtime is what its name says.
func (c *Checker) tryRuntime(ctx context.Context, f *findings, caller policy.Principal, profile *policy.Profile) {
	name := "trial " + profile.Runtime
	if err := c.runTrial(ctx, caller, profile.Name, tryListing); err != nil {
		f.Warn(name, containers.Reason(err), "see the manual's page on gVisor, and the daemon's log")
		return
	}
	f.Pass(name, "a new sandbox of the profile "+profile.Name+" passed attestation, ran a command and was removed")
}
