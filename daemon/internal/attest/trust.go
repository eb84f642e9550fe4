package attest

import (
	"slices"

	"github.com/sandboxd/sandboxd/containers"
)

// takeOnTrust passes the checks that a cluster did not show and that its operator has named, and marks them as such.
func (c *checks) takeOnTrust(accepted []string) {
	for i := range c.Checks {
		check := &c.Checks[i]
		if check.Passed || !slices.Contains(containers.Unverifiable(), check.Name) {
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
