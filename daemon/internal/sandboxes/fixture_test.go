package sandboxes_test

import (
	"context"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

const noPool = servicetest.NoPool

var (
	alice = policy.User(1001)
	bob   = policy.User(1002)
	admin = policy.User(1000).AsAdmin()

	pass = servicetest.Pass
)

// world is a manager on the fake engine and a simulated clock.
type world struct {
	*testing.T
	*servicetest.Daemon
}

func simulate(t *testing.T, config string, test func(world)) {
	t.Helper()
	servicetest.Simulate(t, config, func(t *testing.T, d *servicetest.Daemon) { test(world{t, d}) })
}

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

func (w world) begin(ctx context.Context, caller policy.Principal, request sandboxes.Request) (_ *sandboxes.Starting, err error) {
	request.Plan, err = w.Sandboxes.Plan(caller, request.Spec)
	if err != nil {
		return nil, err
	}
	return w.Sandboxes.Start(ctx, request)
}

func (w world) try(caller policy.Principal, spec api.Spec) (*sandboxes.Sandbox, error) {
	starting, err := w.begin(w.Context(), caller, sandboxes.Request{Spec: spec})
	if err != nil {
		return nil, err
	}
	return starting.Sandbox, starting.Await(w.Context())
}

func (w world) create(caller policy.Principal, spec api.Spec) *sandboxes.Sandbox {
	w.Helper()
	s, err := w.try(caller, spec)
	w.must(err)
	return s
}

func (w world) wantRefused(caller policy.Principal, spec api.Spec, want api.Code) {
	w.Helper()
	_, err := w.try(caller, spec)
	w.wantCode(err, want)
}

func (w world) wantState(s *sandboxes.Sandbox, state api.State, reason api.EndReason) {
	w.Helper()
	if got := s.Describe(); got.State != state || got.EndReason != reason {
		w.Errorf("the sandbox is %s (%s), want %s (%s)", got.State, got.EndReason, state, reason)
	}
}

// wantNothingLeft is for a world with no pool.
func (w world) wantNothingLeft() {
	w.Helper()
	stats := w.Sandboxes.Stats()
	stats.Draining = false
	left := len(w.Engine.Containers())
	if held := w.Budget.Held(); stats != (sandboxes.Stats{}) || left != 0 || held != 0 {
		w.Errorf("left: %+v, %d containers and %d bytes", stats, left, held)
	}
	if stuck := w.Sandboxes.Stuck(); len(stuck) > 0 {
		w.Errorf("Stuck() = %v", stuck)
	}
}

func (w world) wasWarm(s *sandboxes.Sandbox) bool {
	w.Helper()
	return servicetest.EventData[events.Created](w.Daemon, s.ID, api.EventSandboxCreated)[0].Warm
}

func (w world) list(caller policy.Principal, query sandboxes.Query) (page []api.Sandbox, more bool) {
	w.Helper()
	query.Match = func(api.Sandbox) bool { return true }
	query.Reserve = func(int64) error { return nil }
	page, more, err := w.Sandboxes.List(w.Context(), caller, query)
	w.must(err)
	return page, more
}

// slow has each step of one kind take that long.
func (w world) slow(slowed fake.Call, each time.Duration) {
	w.Engine.Use(func(ctx context.Context, call fake.Call, _ string) error {
		if call == slowed {
			return sleep(ctx, each)
		}
		return nil
	})
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
