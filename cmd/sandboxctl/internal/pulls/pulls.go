// Package pulls tells a person that their request waits for an image.
package pulls

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

const (
	// firstLook comes after most sandboxes have started, so that those cost no request.
	firstLook = 500 * time.Millisecond
	// While there is no pull, the looks grow this far apart.
	slowestLook = 10 * time.Second
	redrawEvery = 200 * time.Millisecond
)

// Daemon is what a watch asks.
type Daemon interface {
	Pulls(ctx context.Context, image string) ([]api.Pull, error)
	Info(ctx context.Context) (api.Info, error)
}

// Watcher follows the pull of one spec's image. Its owner must call Stop.
type Watcher struct {
	daemon   Daemon
	spec     api.Spec
	stderr   io.Writer
	terminal bool
	cancel   context.CancelFunc
	done     chan struct{}
}

// Watch shows a pull's progress if stderr is a terminal, and otherwise says one line. With no pull it says nothing.
func Watch(ctx context.Context, daemon Daemon, spec api.Spec, stderr io.Writer) *Watcher {
	return watch(ctx, daemon, spec, stderr, display.IsTerminal(stderr))
}

func watch(ctx context.Context, daemon Daemon, spec api.Spec, stderr io.Writer, terminal bool) *Watcher {
	ctx, cancel := context.WithCancel(ctx)
	w := &Watcher{daemon: daemon, spec: spec, stderr: stderr, terminal: terminal, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		if pull, found := w.await(ctx); found {
			w.show(ctx, pull)
		}
	}()
	return w
}

// Stop returns once the progress has been wiped. It can be repeated.
func (w *Watcher) Stop() {
	w.cancel()
	<-w.done
}

// Until returns a writer that stops the watch before anything reaches out.
func (w *Watcher) Until(out io.Writer) io.Writer { return stopper{w, out} }

type stopper struct {
	watcher *Watcher
	out     io.Writer
}

func (s stopper) Write(data []byte) (int, error) {
	s.watcher.Stop()
	return s.out.Write(data)
}

func pause(ctx context.Context, duration time.Duration) (goOn bool) {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}

// await gives up on any error, such as that of an older daemon. The request itself reports what matters.
func (w *Watcher) await(ctx context.Context) (pull api.Pull, found bool) {
	image := w.spec.Image
	for wait := firstLook; pause(ctx, wait); wait = min(2*wait, slowestLook) {
		list, err := w.daemon.Pulls(ctx, image)
		if len(list) > 0 && image == "" {
			// These may be for the caller's other requests.
			image = w.profileImage(ctx)
			if image == "" {
				break
			}
			list, err = w.daemon.Pulls(ctx, image)
		}
		if err != nil {
			break
		}
		if len(list) > 0 {
			return list[0], true
		}
	}
	return pull, false
}

func (w *Watcher) profileImage(ctx context.Context) string {
	info, err := w.daemon.Info(ctx)
	name := cmp.Or(w.spec.Profile, "default")
	i := slices.IndexFunc(info.Profiles, func(profile api.Profile) bool { return profile.Name == name })
	if err != nil || i < 0 {
		return ""
	}
	return info.Profiles[i].Image
}

func (w *Watcher) show(ctx context.Context, pull api.Pull) {
	if !w.terminal {
		display.Warn(w.stderr, "pulling the image %s", pull.Image)
		return
	}
	// A line that wrapped could not be wiped, so the terminal is told to cut it.
	const wipe, cut, wrap = "\r\x1b[K", "\x1b[?7l", "\x1b[?7h"
	defer fmt.Fprint(w.stderr, wipe)
	for {
		fmt.Fprint(w.stderr, wipe+cut+progressText(pull)+wrap)
		if !pause(ctx, redrawEvery) {
			return
		}
		list, _ := w.daemon.Pulls(ctx, pull.Image)
		if len(list) == 0 {
			return
		}
		pull = list[0]
	}
}

// progressText has the name last, since that may be cut.
func progressText(pull api.Pull) string {
	image := display.Safe(pull.Image)
	switch {
	case pull.State == api.PullQueued:
		return "Waiting for a turn to pull " + image
	case pull.Layers == 0:
		return "Pulling " + image
	}
	return fmt.Sprintf("Pulled %s of %s, %d of %d layers: %s",
		display.Size(pull.DownloadedBytes), display.Size(pull.TotalBytes), pull.LayersDone, pull.Layers, image)
}
