package attest

import (
	"cmp"
	"strings"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// syscalls proves each of the two filters by a call that the other did not answer.
func (c *checks) syscalls(seen link.Report) {
	c.Same("seccomp_mode", "2", seen.Status["Seccomp"])
	c.Same("seccomp_denies_ptrace", "EPERM", seen.Ptrace)

	var expected, observed []string
	for _, probe := range []string{link.ProbeUnlisted, link.ProbeSocket, link.ProbeOnAgent} {
		expected = append(expected, probe+" EPERM")
		observed = append(observed, probe+" "+cmp.Or(strings.Join(seen.Filter.Answers[probe], " and "), "not tried"))
	}
	if seen.Filter.Failure != "" {
		observed = append(observed, "not installed: "+seen.Filter.Failure)
	}
	c.Same("seccomp_list", containers.List(expected), containers.List(observed))
}
