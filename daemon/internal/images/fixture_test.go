package images_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/images"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// twoImages is a cap that holds two of the fake registry's images.
const twoImages = "quotas: {pulled_images: 2MiB}\n"

const patterns = "profiles: {default: {images: ['acme/*', 'r.test/**', listed/a]}}\n"

var alice, bob = policy.User(1000), policy.User(1001)

// rig is a store on the fake engine and a simulated clock.
type rig struct {
	*testing.T
	*images.Store
	engine *fake.Engine
	path   string
	config atomic.Pointer[config.Config]
	stop   func()
}

func simulate(t *testing.T, text string, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t, engine: fake.New(), path: filepath.Join(t.TempDir(), "images.db")}
		r.reload(text)
		r.open()
		test(r)
	})
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) reload(text string) {
	r.Helper()
	loaded, err := config.Parse(text)
	r.check(err)
	r.config.Store(loaded)
}

func (r *rig) open() {
	log, _ := logtest.NewNullLogger()
	store, err := images.Open(r.path, images.Options{Engine: r.engine, Config: r.config.Load, Log: log})
	r.check(err)
	ctx, cancel := context.WithCancel(context.Background())
	var maintaining sync.WaitGroup
	maintaining.Go(func() { store.Maintain(ctx) })
	r.Store = store
	r.stop = sync.OnceFunc(func() {
		cancel()
		maintaining.Wait()
		r.check(store.Close())
	})
	r.Cleanup(r.stop)
}

func pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

// waiter is one call of Get. Read its outcome after wait.
type waiter struct {
	leave   context.CancelFunc
	done    chan struct{}
	image   containers.Image
	release func()
	err     error
}

// ask returns once the call has ended or has to wait.
func (r *rig) ask(caller policy.Principal, image string) *waiter {
	r.Helper()
	plan, err := policy.NewPlan(r.config.Load().Profiles, caller, api.Spec{Image: image})
	r.check(err)
	ctx, leave := context.WithCancel(r.Context())
	w := &waiter{leave: leave, done: make(chan struct{})}
	store := r.Store
	go func() {
		defer close(w.done)
		w.image, w.release, w.err = store.Get(ctx, plan)
	}()
	synctest.Wait()
	return w
}

func (w *waiter) wait() *waiter {
	<-w.done
	return w
}

// use has each image got and let go, a second apart.
func (r *rig) use(names ...string) {
	r.Helper()
	for _, name := range names {
		w := r.ask(alice, name).wait()
		r.check(w.err)
		w.release()
		pass(time.Second)
	}
}

func (r *rig) has(name string) bool {
	_, err := r.engine.FindImage(context.Background(), name)
	return err == nil
}

// wantOnHost lets the store tidy up first.
func (r *rig) wantOnHost(want map[string]bool) {
	r.Helper()
	pass(time.Minute)
	for name, there := range want {
		if r.has(name) != there {
			r.Errorf("%s is on the host: %v, want %v", name, !there, there)
		}
	}
}

func (r *rig) wantPulls(caller policy.Principal, want ...string) {
	r.Helper()
	synctest.Wait()
	var got []string
	for _, pull := range r.Pulls(caller, "") {
		got = append(got, fmt.Sprint(pull.Image, " ", pull.State))
	}
	if !slices.Equal(got, want) {
		r.Errorf("the pulls are %q, want %q", got, want)
	}
}
