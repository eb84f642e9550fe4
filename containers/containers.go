// Package containers says what the daemon needs of a container engine. It names
// none: each has a package of its own beneath this one. It is not a public API.
package containers

import (
	"context"
	"io"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// The usual user of a sandbox, who also runs the agent. A job's project may give it other ids.
const (
	UID  = link.UID
	User = api.UserSandbox
	Home = link.Home
)

// Engine makes and removes the containers of one daemon, and touches no others.
// It is safe for concurrent use. Every call ends within a bounded time, and
// fails with an [*api.Error] unless its context has ended. The package
// enginetest holds every engine to this contract.
type Engine interface {
	Describe() Description
	// Health asks the engine afresh.
	Health(ctx context.Context) Health
	// PrivatePaths are the host's paths through which the engine can be controlled, as far as they are known by now.
	PrivatePaths() []string

	ImageStore

	// Start returns a container in which only the agent has run. After a failure
	// the caller must call Remove, since a part may have been made. The end of ctx
	// does not cut short a step that the engine would finish anyway.
	Start(ctx context.Context, spec Spec) (Instance, error)
	// Remove returns nil only when the engine says that the sandbox has no container. It can be repeated.
	Remove(ctx context.Context, sandboxID string) error
	// List returns every container of this daemon's, running or not.
	List(ctx context.Context) ([]Listed, error)
	// RemoveListed is Remove for a container that List found, whatever it is named.
	RemoveListed(ctx context.Context, listed Listed) error
}

// Instance is one started container.
type Instance interface {
	// ID is the engine's own name for it.
	ID() string
	// Link leads to the agent. Closing it ends every process in the container.
	Link() *link.Client
	// Checks holds the engine's own record of the container against a policy.
	Checks(want api.Policy) []api.Check
	// Usage is what the container uses now.
	Usage(ctx context.Context) (link.Usage, error)
	// ImageFiles returns what the image has in a directory, beneath any mount, as a tar. It is nil if that is nothing.
	ImageFiles(ctx context.Context, dir string) (io.ReadCloser, error)
	// Exited is closed when all of the container's processes are known to be dead.
	// It is nil if the engine can tell that only by removing the container.
	Exited() <-chan struct{}
	// Ending says why the link closed, when the daemon did not close it. In doubt that is [api.EndLost].
	Ending(ctx context.Context) Ending
}

// Ending is why a container ended by itself.
type Ending struct {
	Reason api.EndReason
	// Detail is a clause for a person, or empty.
	Detail string
}

// Spec is all that varies between containers. It holds nothing of the caller's
// environment, which goes over the link and so never reaches the engine's disk.
type Spec struct {
	SandboxID string
	ImageID   string
	// ImageName, if set, is the name that the id was found by.
	ImageName string
	Limits    api.Limits
	Writable  []api.Tmpfs
	UID, GID  uint32
	Project   *api.Project
	// Disk is nil for a read-only root. With one, the agent starts as root, and sheds what the policy does not give it.
	Disk  *api.Disk
	Debug bool
	// Runtime is empty for the engine's own choice.
	Runtime string
	// Keep has the container, with its disk, outlast its processes until it is removed.
	Keep bool
	// Reuse says that it may be scrubbed, and serve again.
	Reuse bool
	// Guest gives the usual user the name [link.Guest] too.
	Guest bool
	// Lifetime is longer than any sandbox will need it. An engine may end it then.
	Lifetime time.Duration
}

// Kept says whether a policy's container must outlast its processes, for the sake of its files.
func Kept(policy api.Policy) bool { return policy.Persist && policy.Disk != nil }

// NewSpec returns the container that a policy calls for.
func NewSpec(sandboxID string, policy api.Policy) Spec {
	return Spec{
		SandboxID: sandboxID, ImageID: policy.ImageID, Limits: policy.Limits, Writable: policy.Writable,
		UID: policy.UID, GID: policy.GID, Project: policy.Project, Disk: policy.Disk, Debug: policy.Debug, Keep: Kept(policy),
		Reuse:   policy.Reuse == api.ReuseOwner,
		Runtime: policy.Runtime,
		Guest:   policy.Account == link.Guest,
	}
}

// Listed is a container that an engine holds for this daemon.
type Listed struct{ ContainerID, SandboxID string }

// Description is what never changes about an engine.
type Description struct {
	Kind api.Engine
	// Lacks names the features that it refuses.
	Lacks []string
	// Name starts a sentence for a person, as in "Docker has yet to confirm the removal".
	Name string
	// ListCommand shows an admin the containers, and PullCommand fetches the image that follows it.
	ListCommand, PullCommand string
	// Width is how many starts are worth running at once. With more, the engine only misses deadlines.
	Width int
}

// InCluster says that the containers are on other hosts, and end at their [Spec.Lifetime].
func (d Description) InCluster() bool { return d.Kind == api.EngineKubernetes }

// Health is what an engine says of itself and its machine.
type Health struct {
	// Reachable says whether it answered. If not, Host is zero and Checks says why.
	Reachable bool
	Host      api.Host
	Checks    []api.HealthCheck
}
