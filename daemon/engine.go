package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/docker"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
)

// engine is one that a daemon readies as it starts, and tidies up after.
type engine interface {
	containers.Engine
	// Prepare is given the agent that is beside the daemon.
	Prepare(agentPath string) error
	// catchUp does what Prepare has put off, if anything.
	catchUp() error
	// Clear is for when no sandbox is left.
	Clear() error
}

// clusterMark is an empty file in a state directory whose sandboxes are pods.
const clusterMark = "kubernetes"

func hasClusterMark(stateDir string) bool {
	_, err := os.Stat(filepath.Join(stateDir, clusterMark))
	return !errors.Is(err, fs.ErrNotExist)
}

// openEngine keeps a state directory to one engine, since no other could confirm that what its records name is gone.
func (s *state) openEngine(cluster *config.Kubernetes, log logrus.FieldLogger) (engine, error) {
	marked := hasClusterMark(s.dir)
	if cluster == nil && marked {
		return nil, errors.New("its sandboxes were on Kubernetes, and the configuration has no kubernetes; add that, or use another directory")
	}
	if cluster == nil {
		inner, err := docker.New(s.registry.Instance(), filepath.Join(s.dir, "mounts"))
		return &dockerEngine{Engine: inner, probeDisk: s.probeDisk, log: log}, err
	}
	opened, err := openCluster(s.registry.Instance(), cluster.Cluster)
	if err != nil || marked {
		return opened, err
	}
	return opened, s.markForCluster()
}

func (s *state) markForCluster() error {
	left, err := s.registry.Unfinished()
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return fmt.Errorf("%d of its sandboxes may still be on Docker; run `sandboxd sweep` first", len(left))
	}
	return os.WriteFile(filepath.Join(s.dir, clusterMark), nil, 0o600)
}

// keepEngine leaves the old cluster in force, but for the keys that only the daemon acts on. As with the listener, the reload is not refused.
func keepEngine(old, loaded *config.Config) {
	was, now := old.Kubernetes, loaded.Kubernetes
	if was == nil && now == nil || was != nil && now != nil && reflect.DeepEqual(was.Cluster, now.Cluster) {
		return
	}
	if was != nil && now != nil {
		was = &config.Kubernetes{Cluster: was.Cluster, Unverified: now.Unverified, PrivateRanges: now.PrivateRanges}
	}
	loaded.UseEngine(was)
	loaded.Warnings = append(loaded.Warnings, "kubernetes stays as it was: a change to any of its keys but accept_unverified and private_ranges takes a restart")
}

// egressNetwork counts a cluster's addresses as the host's own, which egress does not reach unless a profile names them.
func egressNetwork(e engine) egress.Network {
	network := egress.HostNetwork()
	cluster, inCluster := e.(containers.Addressed)
	if !inCluster {
		return network
	}
	ofHost := network.OwnAddresses
	network.OwnAddresses = func() ([]netip.Addr, error) {
		own, err := ofHost()
		return append(own, cluster.Addresses()...), err
	}
	return network
}
