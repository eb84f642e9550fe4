package attest

import (
	"slices"

	"github.com/sandboxd/sandboxd/containers"
)

// What a check observes where there is no evidence.
const (
	noLimit    = "no limit"
	notChecked = "not checked by the engine"
)

// takeOnTrust passes the checks that a cluster did not show and that its operator has named, and marks them as such.
func (c *checks) takeOnTrust(accepted []string) {
	for i := range c.Checks {
		check := &c.Checks[i]
		// Some runtimes show the node's own limit on pids. Any other limit that shows must be right.
		shown := check.Observed != noLimit && check.Observed != notChecked && check.Name != "pids_limit"
		if check.Passed || shown || !slices.Contains(containers.Unverifiable(), check.Name) {
			continue
		}
		if !slices.Contains(accepted, check.Name) {
			check.Fix = "see to it that the nodes enforce " + check.Name + ", which a pod cannot show, and then add that to kubernetes.accept_unverified"
			continue
		}
		check.Passed = true
		check.Unverified = true
		check.Observed = "unverified, and accepted by the operator (the pod shows: " + check.Observed + ")"
	}
}
