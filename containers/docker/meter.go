package docker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/mount"
	"golang.org/x/sync/singleflight"

	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	// meterImage is empty. The meter's program is mounted, as the agent's is.
	meterImage  = "sandboxd/meter"
	meterLayers = "/layers"
	// meterLinger is how long the meter outlives the last that needs it.
	meterLinger = 5 * time.Second
)

// meter is a container that looks at sandboxes from outside. Like a sandbox, it ends with its link.
type meter struct {
	name string
	// adjust, unless nil, changes the settings of the one that measures disks to this one's.
	adjust func(*container.Config, *container.HostConfig)
	// stopping is held for a removal, so that a daemon that stops waits for one that is under way.
	stopping sync.Mutex
	starting singleflight.Group

	mu sync.Mutex
	// id stands in its labels where a sandbox's would. It is set before the container is made, and
	// hides that from List. So the sweep removes a meter that is not the current one.
	id      string
	store   string
	link    *link.Client
	holders map[string]bool // the sandboxes that need it
}

func (m *meter) named(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return id != "" && id == m.id
}

func (m *meter) hold(sandboxID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.holders == nil {
		m.holders = map[string]bool{}
	}
	m.holders[sandboxID] = true
}

// current returns the link to a meter that runs and sees store, or nil.
func (m *meter) current(store string) *link.Client {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.link == nil || m.store != store {
		return nil
	}
	select {
	case <-m.link.Done():
		return nil
	default:
		return m.link
	}
}

// replace needs m.mu. It ends the meter that there is, and returns its id.
func (m *meter) replace(id, store string, client *link.Client) (old string) {
	if m.link != nil {
		_ = m.link.Close()
	}
	old = m.id
	m.id, m.store, m.link = id, store, client
	return old
}

func (m *meter) set(id, store string, client *link.Client) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.replace(id, store, client)
}

func (e *Engine) meters() []*meter { return []*meter{&e.meter, &e.gvisorMeter, &e.witness} }

func (e *Engine) release(m *meter, sandboxID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.holders[sandboxID] {
		return
	}
	delete(m.holders, sandboxID)
	if len(m.holders) == 0 {
		e.stopMeterSoon(m)
	}
}

// stopMeterSoon does nothing if there is a disk by then. After a failure, the sweep removes the meter.
func (e *Engine) stopMeterSoon(m *meter) {
	time.AfterFunc(meterLinger, func() { _ = e.stopMeter(m, false) })
}

func (e *Engine) stopMeter(m *meter, evenIfHeld bool) error {
	m.stopping.Lock()
	defer m.stopping.Unlock()
	m.mu.Lock()
	id := ""
	if evenIfHeld || len(m.holders) == 0 {
		id = m.replace("", "", nil)
	}
	m.mu.Unlock()
	if id == "" {
		return nil
	}
	return e.Remove(context.Background(), id)
}

// meterFor starts a meter unless one runs.
func (e *Engine) meterFor(ctx context.Context, m *meter, store string) (*link.Client, error) {
	if client := m.current(store); client != nil {
		return client, nil
	}
	return shared(ctx, &m.starting, "", func() (*link.Client, error) {
		if client := m.current(store); client != nil {
			return client, nil
		}
		id := m.name + "-" + strings.ToLower(rand.Text())
		m.set(id, store, nil)
		client, err := e.startMeter(m, id, store)
		if err != nil {
			m.set("", "", nil)
			_ = e.Remove(context.Background(), id) // or else the sweep does
			return nil, err
		}
		m.set(id, store, client)
		e.stopMeterSoon(m) // the disk that it was started for may have gone meanwhile
		return client, nil
	})
}

func (e *Engine) startMeter(m *meter, id, store string) (*link.Client, error) {
	ctx, cancel := context.WithTimeout(context.Background(), changeTimeout)
	defer cancel()
	docker, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := ensureMeterImage(ctx, docker); err != nil {
		return nil, e.failed(docker, "make the image "+meterImage, err)
	}
	listener, err := listenForAgent(e.site.linkDir(id))
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(e.site.linkDir(id)) // which it needs only to connect
	defer listener.Close()
	config, host := e.site.meterSettings(id, store)
	host.Runtime = docker.host.plainRuntime
	if m.adjust != nil {
		m.adjust(config, host)
	}
	created, err := docker.ContainerCreate(ctx, config, host, nil, nil, e.site.name(id))
	if err == nil {
		err = docker.ContainerStart(ctx, created.ID, container.StartOptions{})
	}
	if err != nil {
		return nil, e.failed(docker, "start the container that looks at sandboxes from outside", err)
	}
	conn, _, err := e.awaitAgent(ctx, docker, created.ID, "", listener)
	if err != nil {
		return nil, err
	}
	return link.NewClient(conn, link.Terms{})
}

func ensureMeterImage(ctx context.Context, docker *connection) error {
	_, err := docker.ImageInspect(ctx, meterImage)
	if !errdefs.IsNotFound(err) {
		return err
	}
	emptyTar := bytes.NewReader(make([]byte, 1024))
	progress, err := docker.ImageImport(ctx, image.ImportSource{Source: emptyTar, SourceName: "-"}, meterImage, image.ImportOptions{})
	if err == nil {
		_, _ = io.Copy(io.Discard, progress) // the outcome is looked at below
		_ = progress.Close()
	}
	// Another daemon may have made it at the same moment, which fails one of the two.
	if _, missing := docker.ImageInspect(ctx, meterImage); missing != nil {
		return cmp.Or(err, missing)
	}
	return nil
}

// meterSettings let the meter read what the daemon's user may not: the layers, and every sandbox's /proc.
// It runs nothing of an image, and the denials keep it from tracing, mounting and entering namespaces.
func (s site) meterSettings(id, store string) (*container.Config, *container.HostConfig) {
	mounts := []mount.Mount{bind(s.agent, agentTarget), bind(s.linkDir(id), link.Dir)}
	if store != "" {
		layers := bind(store, meterLayers)
		// Without the mounted roots of other containers, which it would keep from being removed.
		layers.BindOptions = &mount.BindOptions{NonRecursive: true}
		mounts = append(mounts, layers)
	}
	config := &container.Config{
		Image: meterImage, Entrypoint: []string{agentTarget, "meter"}, User: "0:0", NetworkDisabled: true,
		Labels: map[string]string{labelInstance: s.instance, labelSandbox: id},
	}
	host := &container.HostConfig{
		AutoRemove: true, Init: new(false), LogConfig: container.LogConfig{Type: "none"},
		NetworkMode: "none", PidMode: "host", UsernsMode: "host", ReadonlyRootfs: true, Mounts: mounts,
		CapDrop: []string{"ALL"},
		// For the layers; for /proc's links to open files; and for those to mapped ones.
		CapAdd:      []string{"DAC_READ_SEARCH", "SYS_PTRACE", "SYS_ADMIN"},
		SecurityOpt: []string{"no-new-privileges", "seccomp=" + s.denials[false]},
	}
	return config, host
}
