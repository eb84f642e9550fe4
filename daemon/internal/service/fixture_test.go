package service_test

import (
	"archive/tar"
	"bytes"
	"io"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

const (
	noPool   = servicetest.NoPool
	withJobs = noPool + "kinds: {greet: {command: [echo, hello]}, wait: {command: [sleep, '600']}, closed: {command: ['true'], users: []}}\n"
	pointer  = "local-snapshot://work"
)

var (
	alice = policy.User(61001)
	bob   = policy.User(61002)
	admin = policy.User(61000).AsAdmin()

	pass      = servicetest.Pass
	firstPage = service.Page{Limit: 100}
)

// world is a service on the fake engine and a simulated clock.
type world struct {
	*testing.T
	*servicetest.Daemon
}

func simulate(t *testing.T, config string, test func(world)) {
	t.Helper()
	servicetest.Simulate(t, config, func(t *testing.T, d *servicetest.Daemon) { test(world{t, d}) })
}

// ok returns a value that must come with no error.
func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errOf[T any](_ T, err error) error { return err }

func (w world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) wantCode(err error, want api.Code) {
	w.Helper()
	if api.CodeOf(err) != want {
		w.Errorf("got %v, want %s", err, want)
	}
}

// call begins a call that ends with the test.
func (w world) call(caller policy.Principal) *service.Call {
	call := ok(w.Service.Begin(caller))
	w.Cleanup(call.End)
	return call
}

// sandbox returns a new sandbox of the caller's, in a call that ends with the test.
func (w world) sandbox(caller policy.Principal) service.Sandbox {
	return ok(w.call(caller).Sandbox(w.Create(caller, api.Spec{}).ID))
}

func (w world) endReason(id string) api.EndReason {
	return ok(w.Sandboxes.Find(admin, id)).Describe().EndReason
}

func (w world) events(caller policy.Principal, query service.EventQuery) (seen []api.Event) {
	w.must(w.Events.Flush())
	w.As(caller, func(call *service.Call) {
		w.must(call.Events(w.Context(), query, func() {}, func(event api.Event) error {
			seen = append(seen, event)
			return nil
		}))
	})
	return seen
}

func shell(script string) api.Command { return api.Command{Shell: script} }

func background(script string) api.ProcessSpec { return api.ProcessSpec{Command: shell(script)} }

func archiveOf(name, content string) io.Reader {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
	_, _ = io.WriteString(archive, content)
	_ = archive.Close()
	return &packed
}
