package docker

import (
	"context"
	"sync"

	"github.com/docker/docker/api/types/versions"
	"github.com/docker/docker/client"
	"golang.org/x/sync/singleflight"

	"github.com/sandboxd/sandboxd/api"
)

const oldestAPI = "1.41" // Docker 20.10

// connection is a client with its version negotiated, and what it found.
type connection struct {
	*client.Client
	host host
	// images has what a container's settings need of each image, by its id.
	images sync.Map
}

func (e *Engine) connect(ctx context.Context) (*connection, error) {
	if docker := e.current.Load(); docker != nil {
		return docker, nil
	}
	return e.reconnect(ctx)
}

// reconnect makes a new connection, or shares one that is being made. It takes no refusal that Docker may have given before this call.
func (e *Engine) reconnect(ctx context.Context) (*connection, error) {
	earlier := e.dials.Load()
	made, err := e.shareDial(ctx)
	if made.refused && made.number <= earlier {
		made, err = e.shareDial(ctx)
	}
	return made.docker, err
}

// connectAfresh is reconnect, but takes no earlier answer of any kind.
func (e *Engine) connectAfresh(ctx context.Context) (*connection, error) {
	earlier := e.dials.Load()
	made, err := e.shareDial(ctx)
	if ctx.Err() == nil && made.number <= earlier {
		made, err = e.shareDial(ctx)
	}
	return made.docker, err
}

type dialed struct {
	docker *connection
	number uint64
	// refused is any failure but a timeout. Silence until now is no old answer, and a second try would double the wait.
	refused bool
}

func (e *Engine) shareDial(ctx context.Context) (dialed, error) {
	return shared(ctx, &e.calls, "connect", func() (dialed, error) {
		number := e.dials.Add(1)
		ctx, cancel := context.WithTimeout(context.Background(), queryTimeout)
		defer cancel()
		docker, err := dial(ctx)
		if err == nil {
			e.storage.Store(new(docker.host.storage))
			e.layers.CompareAndSwap(nil, &docker.host.dataRoot)
		}
		old := e.current.Swap(docker)
		if old != nil {
			_ = old.Close() // idle connections only
		}
		return dialed{docker: docker, number: number, refused: err != nil && ctx.Err() == nil}, err
	})
}

// shared runs one call for all who ask meanwhile. Each may stop waiting alone.
func shared[T any](ctx context.Context, group *singleflight.Group, key string, call func() (T, error)) (value T, err error) {
	select {
	case result := <-group.DoChan(key, func() (any, error) { return call() }):
		return result.Val.(T), result.Err
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

func dial(ctx context.Context) (_ *connection, err error) {
	docker, err := client.NewClientWithOpts(client.WithTLSClientConfigFromEnv(), client.WithHostFromEnv())
	if err != nil {
		return nil, api.Errorf(api.CodeEngineUnavailable, "DOCKER_HOST is not usable: %v", err)
	}
	defer func() {
		if err != nil {
			_ = docker.Close()
		}
	}()
	ping, err := docker.Ping(ctx)
	if err != nil {
		return nil, unavailable(docker, "answer", err)
	}
	if versions.LessThan(ping.APIVersion, oldestAPI) {
		return nil, api.Errorf(api.CodeEngineUnavailable,
			"Docker at %s is too old: it offers API %q, and sandboxd needs %s (Docker 20.10) or later; upgrade Docker",
			docker.DaemonHost(), ping.APIVersion, oldestAPI)
	}
	docker.NegotiateAPIVersionPing(ping)
	info, err := docker.Info(ctx)
	if err != nil {
		return nil, unavailable(docker, "describe itself", err)
	}
	return &connection{Client: docker, host: newHost(docker, info)}, nil
}
