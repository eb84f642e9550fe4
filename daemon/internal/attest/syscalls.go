package attest

import (
	"cmp"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// syscalls proves each of the two filters by a call that the other did not answer.
func (c *checks) syscalls(want api.Policy, seen link.Report) {
	c.Same("seccomp_mode", "2", seen.Status["Seccomp"])
	if want.Debug || containers.InPod(want) {
		c.Same("seccomp_denies_userfaultfd", "EPERM", seen.Userfaultfd)
	} else {
		c.Same("seccomp_denies_ptrace", "EPERM", seen.Ptrace)
	}
	if want.Debug {
		c.closedToDebuggers(seen.Debug)
	}
	c.list(seen.Filter, link.ProbeUnlisted, link.ProbeSocket, link.ProbeOnAgent)
}

func (c *checks) closedToDebuggers(seen link.Debug) {
	c.Same("agent_closed_to_debuggers", link.AgentClosed, cmp.Or(seen.Agent, "not tried"))
}

func (c *checks) list(seen link.Filter, probes ...string) {
	var expected, observed []string
	for _, probe := range probes {
		expected = append(expected, probe+" EPERM")
		observed = append(observed, probe+" "+cmp.Or(strings.Join(seen.Answers[probe], " and "), "not tried"))
	}
	if seen.Failure != "" {
		observed = append(observed, "not installed: "+seen.Failure)
	}
	c.Same("seccomp_list", containers.List(expected), containers.List(observed))
}
