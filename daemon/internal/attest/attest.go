// Package attest holds what was observed of a sandbox against its policy. It does no I/O.
package attest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// pageSlack is the largest page size. The kernel rounds sizes to whole pages.
const pageSlack = 64 << 10

// Engine holds an engine's own record of a container against a policy.
type Engine interface {
	Checks(want api.Policy) []api.Check
}

type checks struct{ containers.Checks }

// Attest compares a policy with what the kernel showed the agent before any
// other code ran, which every engine must pass, and adds the engine's own checks.
func Attest(want api.Policy, seen link.Report, engine Engine) api.Attestation {
	var c checks
	if outside, ok := engine.(containers.Outside); ok {
		seen = outside.FromHost(seen)
	}
	var required []string
	if want.Runtime != "" {
		required = append(required, containers.CheckRuntime)
	}
	c.ids(want, seen)
	if containers.IsGVisor(want.Runtime) {
		required = append(required, containers.CheckGVisor)
		seen = withoutEmulated(seen)
		c.gvisor(want, seen)
	} else {
		c.linux(want, seen)
	}
	if containers.InPod(want) {
		required = append(required, containers.CheckCanary, containers.CheckNode)
		c.Same("seccomp_denies_ipv6", "EAFNOSUPPORT", seen.IPv6)
	} else {
		c.Same("network_interfaces", "lo", containers.List(seen.Interfaces))
		c.Same("network_routes", "none", containers.List(seen.Routes))
	}
	c.writable(want, seen)
	c.devices(seen.Devices)
	c.landlock(want.Filesystem, seen.Landlock)
	own := engine.Checks(want)
	if len(own) == 0 {
		c.Add("engine", "its own checks", "none", false)
	}
	for _, name := range required {
		if !slices.ContainsFunc(own, func(check api.Check) bool { return check.Name == name }) {
			c.Add(name, cmp.Or(want.Runtime, "checked"), notChecked, false)
		}
	}
	c.Checks = append(c.Checks, own...)
	c.project(want.Project, seen)
	if containers.InPod(want) {
		c.takeOnTrust(want.Unverified)
	}

	failed := slices.ContainsFunc(c.Checks, func(check api.Check) bool { return !check.Passed })
	return api.Attestation{Passed: !failed, PolicyHash: policy.Hash(want), Policy: want, Checks: c.Checks}
}

// Failure returns the error for an attestation that did not pass, or nil.
func Failure(attestation api.Attestation) error {
	var failed, fixes []string
	for _, check := range attestation.Checks {
		if check.Passed {
			continue
		}
		failed = append(failed, fmt.Sprintf("%s (expected %s, observed %s)", check.Name, check.Expected, check.Observed))
		if check.Fix != "" && !slices.Contains(fixes, check.Fix) {
			fixes = append(fixes, check.Fix)
		}
	}
	if failed == nil {
		return nil
	}
	detail := "the sandbox was not confined as its policy says, so nothing ran in it; tell an admin. Failed: " + strings.Join(failed, "; ")
	if fixes != nil {
		detail += ". Fix: " + strings.Join(fixes, "; ")
	}
	return api.Errorf(api.CodeAttestationFailed, "%s", detail)
}

func limit[T int64 | float64](value T) string {
	if value < 0 {
		return noLimit
	}
	return fmt.Sprint(value)
}

func (c *checks) ids(want api.Policy, seen link.Report) {
	// Real, effective, saved and filesystem ids.
	four := func(id uint32) string { return fmt.Sprintf("%d %[1]d %[1]d %[1]d", id) }
	c.Same("user", four(want.UID), seen.Status["Uid"])
	c.Same("group", four(want.GID), seen.Status["Gid"])
	c.Same("other_groups", "none", containers.List(slices.DeleteFunc(strings.Fields(seen.Status["Groups"]),
		func(gid string) bool { return gid == fmt.Sprint(want.GID) })))
}

// linux has the checks on a sandbox that runs on the host's kernel.
func (c *checks) linux(want api.Policy, seen link.Report) {
	c.capabilities(want.Capabilities, seen.Status, "CapInh", "CapAmb")
	c.Same("no_new_privileges", "1", seen.Status["NoNewPrivs"])
	c.syscalls(want, seen)
	c.root(want.Disk, seen)
	c.limits(containers.HostLimits(want.Runtime, want.Limits), seen, "")
}

// limits holds a cgroup against what it should have. where ends the name of each check.
func (c *checks) limits(want api.Limits, seen link.Report, where string) {
	memory := want.MemoryBytes
	c.Add("memory_limit"+where, memory, limit(seen.MemoryBytes), seen.MemoryBytes <= memory && seen.MemoryBytes > memory-pageSlack)
	c.Same("swap_limit"+where, 0, limit(seen.SwapBytes))
	// systemd keeps a quota only to the nearest percent.
	c.Add("cpu_limit"+where, want.CPUs, limit(seen.CPUs), math.Abs(seen.CPUs-want.CPUs) <= 0.0101)
	c.Same("pids_limit"+where, want.Pids, limit(seen.Pids))
}

// pseudo says whether a mount is one of the kernel interfaces that every
// container has, in which a user with no capabilities can store no file. What root stores there counts against its memory.
func pseudo(mount link.Mount) bool {
	switch mount.Path + " " + mount.Type {
	case "/proc proc", "/dev tmpfs", "/dev/pts devpts", "/dev/mqueue mqueue":
		return true
	case "/sys/fs/cgroup tmpfs": // under cgroup v1, root's directory of controllers
		return true
	}
	// The runtime hides parts of /proc behind /dev/null.
	return strings.HasPrefix(mount.Path, "/proc/") && (mount.Type == "tmpfs" || mount.Type == "devtmpfs")
}

func (c *checks) writable(want api.Policy, seen link.Report) {
	var expected, observed []string
	sizes := map[string]int64{}
	for _, place := range want.Writable {
		where := cmp.Or(seen.RealPaths[place.Path], place.Path)
		sizes[where] = place.SizeBytes
		expected = append(expected, fmt.Sprintf("%s tmpfs %d", where, place.SizeBytes))
	}
	for _, mount := range seen.Mounts {
		checkedElsewhere := isDevice(mount, seen.Devices) || want.Project != nil && mount.Path == api.ProjectDir || want.Disk != nil && mount.Path == "/"
		if !mount.Writable || pseudo(mount) || checkedElsewhere {
			continue
		}
		if size := sizes[mount.Path]; mount.SizeBytes > size && mount.SizeBytes < size+pageSlack {
			mount.SizeBytes = size
		}
		observed = append(observed, fmt.Sprintf("%s %s %d", mount.Path, mount.Type, mount.SizeBytes))
	}
	slices.Sort(expected)
	slices.Sort(observed)
	c.Same("writable_mounts", containers.List(expected), containers.List(observed))
}

func (c *checks) landlock(want *api.Filesystem, seen link.Landlock) {
	if want == nil {
		c.Add("landlock", "not asked for", "not in use", true)
		return
	}
	var gaps []string
	gap := func(found bool, text string) {
		if found {
			gaps = append(gaps, text)
		}
	}
	gap(seen.ABI == 0, "everything, since the kernel has no Landlock")
	gap(seen.ABI == 1 || seen.ABI == 2, "truncation, which needs Linux 6.2")
	gap(len(seen.Missing) > 0, "rules for the missing paths "+containers.List(seen.Missing))
	// Neither of these is a lack of support, so even best_effort fails on them.
	rootListed := slices.Contains(want.ReadOnly, "/") || slices.Contains(want.ReadWrite, "/")
	broken := seen.Failure != "" || seen.ABI > 0 && !rootListed && seen.Probe != "EACCES"
	gap(broken, "everything: "+cmp.Or(seen.Failure, "an unlisted path could be opened"))

	observed := fmt.Sprintf("enforced (ABI %d)", seen.ABI)
	if gaps != nil {
		observed = "not enforced: " + strings.Join(gaps, "; ")
	}
	whole := seen.ABI > 0 && len(seen.Missing) == 0
	c.Add("landlock", want.Landlock, observed, !broken && (whole || want.Landlock == api.LandlockBestEffort))
}
