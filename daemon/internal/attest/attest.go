// Package attest holds what was observed of a sandbox against its policy. It does no I/O.
package attest

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// pageSlack is the largest page size. The kernel rounds sizes to whole pages.
const pageSlack = 64 << 10

// Evidence is what the kernel showed the agent before any other code ran, and Docker's record.
type Evidence struct {
	Agent  link.Report
	Docker containers.Record
}

type checks []api.Check

func (c *checks) add(name string, expected, observed any, passed bool) {
	*c = append(*c, api.Check{Name: name, Expected: fmt.Sprint(expected), Observed: fmt.Sprint(observed), Passed: passed})
}

func (c *checks) same(name string, expected, observed any) {
	c.add(name, expected, observed, fmt.Sprint(expected) == fmt.Sprint(observed))
}

// Attest compares the evidence with the policy.
func Attest(want api.Policy, evidence Evidence) api.Attestation {
	var c checks
	c.kernel(want, evidence.Agent)
	c.writable(want, evidence.Agent)
	c.landlock(want.Filesystem, evidence.Agent.Landlock)
	c.docker(want, evidence.Docker)
	c.project(want.Project, evidence)
	return api.Attestation{
		Passed:     !slices.ContainsFunc(c, func(check api.Check) bool { return !check.Passed }),
		PolicyHash: policy.Hash(want), Policy: want, Checks: c,
	}
}

// Failure returns the error for an attestation that did not pass, or nil.
func Failure(attestation api.Attestation) error {
	var failed []string
	for _, check := range attestation.Checks {
		if !check.Passed {
			failed = append(failed, fmt.Sprintf("%s (expected %s, observed %s)", check.Name, check.Expected, check.Observed))
		}
	}
	if failed == nil {
		return nil
	}
	return api.Errorf(api.CodeAttestationFailed,
		"the sandbox was not confined as its policy says, so nothing ran in it; tell an admin. Failed: %s", strings.Join(failed, "; "))
}

func list(items []string) string { return cmp.Or(strings.Join(items, ", "), "none") }

func limit[T int64 | float64](value T) string {
	if value < 0 {
		return "no limit"
	}
	return fmt.Sprint(value)
}

func (c *checks) kernel(want api.Policy, seen link.Report) {
	// Real, effective, saved and filesystem ids.
	four := func(id uint32) string { return fmt.Sprintf("%d %[1]d %[1]d %[1]d", id) }
	c.same("user", four(want.UID), seen.Status["Uid"])
	c.same("group", four(want.GID), seen.Status["Gid"])
	c.same("other_groups", "none", list(slices.DeleteFunc(strings.Fields(seen.Status["Groups"]),
		func(gid string) bool { return gid == fmt.Sprint(want.GID) })))

	var held []string
	for _, set := range []string{"CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"} {
		if bits, err := strconv.ParseUint(seen.Status[set], 16, 64); err != nil || bits != 0 {
			held = append(held, set+"="+seen.Status[set])
		}
	}
	c.same("capabilities", "none", list(held))
	c.same("no_new_privileges", "1", seen.Status["NoNewPrivs"])
	c.same("seccomp_mode", "2", seen.Status["Seccomp"])
	c.same("seccomp_denies_ptrace", "EPERM", seen.Ptrace)
	c.same("read_only_root", "EROFS", seen.RootWrite)

	memory := want.Limits.MemoryBytes
	c.add("memory_limit", memory, limit(seen.MemoryBytes), seen.MemoryBytes <= memory && seen.MemoryBytes > memory-pageSlack)
	c.same("swap_limit", 0, limit(seen.SwapBytes))
	// systemd keeps a quota only to the nearest percent.
	c.add("cpu_limit", want.Limits.CPUs, limit(seen.CPUs), math.Abs(seen.CPUs-want.Limits.CPUs) <= 0.0101)
	c.same("pids_limit", want.Limits.Pids+link.AgentThreads, limit(seen.Pids))
	c.same("network_interfaces", "lo", list(seen.Interfaces))
	c.same("network_routes", "none", list(seen.Routes))
}

// pseudo says whether a mount is one of the kernel interfaces that every
// container has, in which a user with no capabilities can store no file.
func pseudo(mount link.Mount) bool {
	switch mount.Path + " " + mount.Type {
	case "/proc proc", "/dev tmpfs", "/dev/pts devpts", "/dev/mqueue mqueue":
		return true
	case "/sys/fs/cgroup tmpfs": // under cgroup v1, root's directory of controllers
		return true
	}
	// Docker hides parts of /proc behind /dev/null.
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
		if !mount.Writable || pseudo(mount) || want.Project != nil && mount.Path == api.ProjectDir {
			continue
		}
		if size := sizes[mount.Path]; mount.SizeBytes > size && mount.SizeBytes < size+pageSlack {
			mount.SizeBytes = size
		}
		observed = append(observed, fmt.Sprintf("%s %s %d", mount.Path, mount.Type, mount.SizeBytes))
	}
	slices.Sort(expected)
	slices.Sort(observed)
	c.same("writable_mounts", list(expected), list(observed))
}

func (c *checks) landlock(want *api.Filesystem, seen link.Landlock) {
	if want == nil {
		c.add("landlock", "not asked for", "not in use", true)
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
	gap(len(seen.Missing) > 0, "rules for the missing paths "+list(seen.Missing))
	// Neither of these is a lack of support, so even best_effort fails on them.
	rootListed := slices.Contains(want.ReadOnly, "/") || slices.Contains(want.ReadWrite, "/")
	broken := seen.Failure != "" || seen.ABI > 0 && !rootListed && seen.Probe != "EACCES"
	gap(broken, "everything: "+cmp.Or(seen.Failure, "an unlisted path could be opened"))

	observed := fmt.Sprintf("enforced (ABI %d)", seen.ABI)
	if gaps != nil {
		observed = "not enforced: " + strings.Join(gaps, "; ")
	}
	whole := seen.ABI > 0 && len(seen.Missing) == 0
	c.add("landlock", want.Landlock, observed, !broken && (whole || want.Landlock == api.LandlockBestEffort))
}

func access(path string, writable bool) string {
	if writable {
		return path + " writable"
	}
	return path + " read-only"
}

func (c *checks) project(want *api.Project, seen Evidence) {
	if want == nil {
		return
	}
	var mounts, sources []string
	for _, mount := range seen.Agent.Mounts {
		if policy.Within(api.ProjectDir, mount.Path) {
			mounts = append(mounts, access(mount.Path, mount.Writable))
		}
	}
	c.same("project_mounts", access(api.ProjectDir, want.Writable), list(mounts))
	if source := seen.Docker.Project; source != nil {
		sources = append(sources, access(source.Path, source.Writable))
	}
	c.same("docker_project", access(want.Path, want.Writable), list(sources))
	if want.Writable {
		c.same("seccomp_denies_setuid", "EPERM", seen.Agent.SetID)
	}
}

func (c *checks) docker(want api.Policy, seen containers.Record) {
	c.same("docker_image", want.ImageID, seen.ImageID)
	c.same("docker_user", fmt.Sprintf("%d:%d", want.UID, want.GID), seen.User)
	c.same("docker_read_only_root", true, seen.ReadOnlyRoot)
	c.same("docker_capabilities", "drop ALL, add none", "drop "+list(seen.CapDrop)+", add "+list(seen.CapAdd))
	c.same("docker_no_new_privileges", true, seen.NoNewPrivileges)
	c.same("docker_seccomp", want.Seccomp, cmp.Or(seen.Seccomp, "Docker's default"))
	c.same("docker_network_mode", "none", seen.NetworkMode)
	c.same("docker_network_disabled", true, seen.NetworkDisabled)
	c.same("docker_memory", want.Limits.MemoryBytes, seen.MemoryBytes)
	c.same("docker_swap", 0, seen.SwapBytes)
	c.same("docker_cpus", want.Limits.CPUs, seen.CPUs)
	c.same("docker_pids", want.Limits.Pids+link.AgentThreads, seen.Pids)
	if seen.Project != nil && want.Project == nil {
		seen.Extras = append(slices.Clone(seen.Extras), "a mount at "+api.ProjectDir)
	}
	c.same("docker_host_access", "none", list(seen.Extras))
}
