package health

import (
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/daemon/internal/config"
)

// unverified keeps in sight what a cluster's operator takes on trust.
func (f *findings) unverified(current *config.Config) {
	accepted := current.Kubernetes.Unverified
	if !slices.Contains(accepted, "pids_limit") {
		f.Warn("unverified", "on most clusters a pod cannot show a limit on its processes, and then fails attestation",
			"set podPidsLimit in every kubelet's configuration, and add pids_limit to kubernetes.accept_unverified")
		return
	}
	f.Pass("unverified", "the operator takes on trust: "+strings.Join(accepted, ", "))
}
