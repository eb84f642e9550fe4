// Package docker runs sandboxes as hardened Docker containers. It is the only
// importer of Docker's library, and is not a public API.
package docker

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/seccomp"
)

// queryTimeout bounds calls that only read, and changeTimeout those that act.
const (
	queryTimeout  = 8 * time.Second
	changeTimeout = 45 * time.Second
)

// Engine is a [containers.Engine] on one Docker daemon, found through
// DOCKER_HOST. It touches only containers that carry its instance's label.
type Engine struct {
	site    site
	current atomic.Pointer[connection]
	// storage is the last host's. It outlives a connection, so that no failure makes a private path public.
	storage atomic.Pointer[[]string]
	calls   singleflight.Group
	dials   atomic.Uint64 // how many have begun
	// layers is where the disks are, as far as is known by now. It outlives a connection too.
	layers atomic.Pointer[string]
	// meter measures disks, gvisorMeter does for those under gVisor, and witness looks at gVisor's processes.
	meter, gvisorMeter, witness meter
	bare                        barePlaces
	// builders has the id of each container in which a layer is being rebuilt, and hides that from List.
	builders sync.Map
}

// New does not connect. dir is for the files that containers mount: dockerd
// must see it at the same path, so it cannot be under a private /tmp.
func New(instance, dir string) (*Engine, error) {
	e := &Engine{site: site{instance: instance, dir: dir, denials: map[bool]string{}}}
	e.meter.name = "meter"
	e.gvisorMeter.name, e.gvisorMeter.adjust = "meter", forGVisorDisks
	e.witness.name, e.witness.adjust = "witness", asWitness
	for _, debug := range []bool{false, true} {
		denials, err := seccomp.Denials(runtime.GOARCH, debug)
		if err != nil {
			return nil, err
		}
		e.site.denials[debug], _, err = seccomp.Encode(denials)
		if err != nil {
			return nil, err
		}
	}
	return e, nil
}

// Describe is part of [containers.Engine].
func (e *Engine) Describe() containers.Description {
	return containers.Description{
		Kind:        api.EngineDocker,
		Name:        "Docker",
		ListCommand: "docker ps --all --filter label=" + labelInstance,
		PullCommand: "docker pull",
		Width:       min(max(2*runtime.NumCPU(), 4), 32),
	}
}
