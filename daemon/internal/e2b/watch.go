package e2b

import (
	"context"
	"crypto/rand"
	"path"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

const (
	maxWatchers = 64
	// watcherBytes is what a watcher keeps between two polls.
	watcherBytes = 1 << 20
)

var errMissed = api.Errorf(codeMissed, "changes came faster than they were read, and some were missed; list the directory, and watch it again")

type fileEvent struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// watch calls ready, and then passes each change to visit.
func watch(ctx context.Context, f files, request fileRequest, ready func() error, visit func(fileEvent) error) error {
	dir := path.Clean(f.resolve(request.Path))
	types := map[api.ChangeType]string{
		api.ChangeCreated: "CREATE", api.ChangeWritten: "WRITE", api.ChangeRemoved: "REMOVE", api.ChangeRenamed: "RENAME", api.ChangeModeChanged: "CHMOD",
	}
	return f.Watch(ctx, dir, request.Recursive, func(change api.Change) error {
		switch change.Type {
		case api.ChangeReady:
			return ready()
		case api.ChangeOverflow:
			return errMissed
		}
		name := strings.TrimPrefix(strings.TrimPrefix(change.Path, dir), "/")
		return visit(fileEvent{path.Clean(name), "EVENT_TYPE_" + types[change.Type]})
	})
}

func watchDir(c *call, sandbox service.Sandbox) error {
	var request fileRequest
	if err := c.decodeFrame(&request); err != nil {
		return err
	}
	f, err := c.files(sandbox)
	if err != nil {
		return err
	}
	ctx, cancel, err := c.streamContext()
	if err != nil {
		return err
	}
	defer cancel()
	events := &pulse{write: c.frame, beat: object{"keepalive": object{}}}
	ready := func() error { return events.send(object{"start": object{}}) }
	err = watch(ctx, f, request, ready, func(event fileEvent) error { return events.send(object{"filesystem": event}) })
	events.stop()
	if err != nil {
		return explainEnd(ctx, err)
	}
	return c.endFrames()
}

// watcher is a watch for a caller that polls. It belongs to its guest.
type watcher struct {
	cancel context.CancelFunc
	memory *fair.Account

	mu     sync.Mutex
	events []fileEvent
	bytes  int64
	err    error // why it ended, once the events have been taken
}

func (w *watcher) close() {
	w.cancel()
	w.memory.Close()
}

func (w *watcher) add(event fileEvent) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.bytes += 2 * fair.SizeOf(event)
	if w.bytes > watcherBytes {
		return errMissed
	}
	w.events = append(w.events, event)
	return nil
}

func (w *watcher) take() ([]fileEvent, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	events := w.events
	w.events = nil
	w.bytes = 0
	if events == nil {
		return []fileEvent{}, w.err
	}
	return events, nil
}

// run has a call of its own, since it outlasts the request. It ends with ctx or the sandbox, and sends ready one value.
func (w *watcher) run(ctx context.Context, g *guest, user account, request fileRequest, ready chan<- error) {
	announce := func(err error) {
		select {
		case ready <- err:
		default:
		}
	}
	err := g.withFiles(ctx, user, func(f files) error {
		return watch(ctx, f, request, func() error { announce(nil); return nil }, w.add)
	})
	announce(err)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
}

func (g *guest) withFiles(ctx context.Context, user account, use func(files) error) error {
	calls, err := g.transport.Service.Begin(policy.For(g.owner))
	if err != nil {
		return err
	}
	defer calls.End()
	found, err := open(calls, g.owner, g)
	if err != nil {
		return err
	}
	opened, err := found.sandbox.Files(ctx, user.name)
	if err != nil {
		return err
	}
	return use(files{opened, user})
}

func (g *guest) addWatcher(id string, w *watcher) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.detached {
		return errNoSandbox
	}
	if len(g.watchers) == maxWatchers {
		return api.Errorf(api.CodeQuotaExceeded, "the sandbox already has %d watchers; stop one", maxWatchers)
	}
	g.watchers[id] = w
	return nil
}

func (g *guest) findWatcher(id string) (*watcher, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.watchers[id]; w != nil {
		return w, nil
	}
	return nil, api.Errorf(api.CodeNotFound, "the sandbox has no such watcher")
}

// removeWatcher can be repeated.
func (g *guest) removeWatcher(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.watchers[id]; w != nil {
		w.close()
		delete(g.watchers, id)
	}
}

func createWatcher(c *call, _ service.Sandbox) error {
	var request fileRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	user, err := c.account()
	if err != nil {
		return err
	}
	id := rand.Text()
	ctx, cancel := context.WithCancel(context.Background())
	w := &watcher{cancel: cancel, memory: c.Service.Account(c.owner)}
	err = w.memory.Reserve(watcherBytes + fair.SizeOf(request))
	if err == nil {
		err = c.guest.addWatcher(id, w)
	}
	if err != nil {
		w.close()
		return err
	}
	ready := make(chan error, 1)
	go w.run(ctx, c.guest, user, request, ready)
	select {
	case err = <-ready:
	case <-c.Context().Done():
		err = c.Context().Err()
	}
	if err = c.ok(object{"watcherId": id}, err); err != nil {
		c.guest.removeWatcher(id)
	}
	return err
}

func getWatcherEvents(c *call, _ service.Sandbox) error {
	var request fileRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	w, err := c.guest.findWatcher(request.WatcherID)
	if err != nil {
		return err
	}
	events, err := w.take()
	return c.ok(map[string][]fileEvent{"events": events}, err)
}

func removeWatcher(c *call, _ service.Sandbox) error {
	var request fileRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	_, err := c.guest.findWatcher(request.WatcherID)
	c.guest.removeWatcher(request.WatcherID)
	return c.ok(object{}, err)
}
