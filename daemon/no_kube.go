//go:build !kube

package daemon

import (
	"errors"

	"github.com/sandboxd/sandboxd/containers"
)

// openCluster is left out of a host's daemon, which Kubernetes' libraries would make larger, and slower to start.
func openCluster(string, containers.Cluster) (engine, error) {
	return nil, errors.New("the configuration has kubernetes, and this sandboxd was built without it; use the chart's image, or build with `make build TAGS=kube`")
}
