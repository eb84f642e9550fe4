package sandboxes_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

const roomForOne = noPool + "quotas: {sandboxes: 1}"

// queue is callers who wait at the quotas, and each keep their sandbox for a second.
type queue struct {
	world
	callers sync.WaitGroup
	mu      sync.Mutex
	served  []string
}

func (q *queue) join(name string, caller policy.Principal) {
	q.callers.Go(func() {
		q.run(caller, sandboxes.Request{Spec: api.Spec{WaitSeconds: 3600}}, func(*sandboxes.Lease) {
			q.mu.Lock()
			q.served = append(q.served, name)
			q.mu.Unlock()
			time.Sleep(time.Second)
		})
	})
	pass(0)
}

func TestWaitersTakeTurnsByUserThenTenantThenInOrder(t *testing.T) {
	simulate(t, roomForOne, func(w world) {
		blocker := w.create(admin, api.Spec{})
		q := &queue{world: w}
		for _, name := range []string{"a1", "a2", "a3"} {
			q.join(name, alice.ForTenant("a"))
		}
		q.join("b1", alice.ForTenant("b"))
		q.join("bob1", bob)
		q.join("bob2", bob)
		if waiting := w.Sandboxes.Stats().Waiting; waiting != 6 {
			w.Errorf("%d wait", waiting)
		}
		w.wantRefused(bob, api.Spec{}, api.CodeQuotaExceeded)

		blocker.End(api.EndDeleted)
		q.callers.Wait()

		if want := []string{"a1", "bob1", "b1", "bob2", "a2", "a3"}; !slices.Equal(q.served, want) {
			w.Errorf("they were served as %v, want %v", q.served, want)
		}
		pass(time.Second)
		w.wantNothingLeft()
	})
}

func TestAWaitEndsWithItsTimeItsCallerOrADrain(t *testing.T) {
	simulate(t, roomForOne, func(w world) {
		w.create(bob, api.Spec{})
		request := sandboxes.Request{Spec: api.Spec{WaitSeconds: 10}}

		began := time.Now()
		_, err := w.begin(w.Context(), alice, request)
		w.wantCode(err, api.CodeQuotaExceeded)
		if time.Since(began) != 10*time.Second || !strings.Contains(err.Error(), "quotas.sandboxes is 1") {
			w.Errorf("after %v: %v", time.Since(began), err)
		}

		ctx, hangUp := context.WithCancel(w.Context())
		time.AfterFunc(time.Second, hangUp)
		if _, err := w.begin(ctx, alice, request); !errors.Is(err, context.Canceled) {
			w.Errorf("after a hang-up: %v", err)
		}

		time.AfterFunc(time.Second, func() { w.Sandboxes.Drain(true) })
		_, err = w.begin(w.Context(), alice, request)
		w.wantCode(err, api.CodeDraining)
		if stats := w.Sandboxes.Stats(); stats.Waiting != 0 || stats.Admitted != 1 {
			w.Errorf("left: %+v", stats)
		}
	})
}

func TestWhatCanNeverFitDoesNotWait(t *testing.T) {
	simulate(t, "quotas: {memory_per_user: 1GiB}\nprofiles: {default: {pool: 0, max_limits: {memory: 2GiB}}}", func(w world) {
		began := time.Now()
		w.wantRefused(alice, api.Spec{WaitSeconds: 60, Limits: api.Limits{MemoryBytes: 2 * gib}}, api.CodeQuotaExceeded)
		if time.Since(began) != 0 {
			w.Errorf("it waited %v", time.Since(began))
		}
	})
}

func TestAUserAtTheirOwnQuotaHoldsUpNobody(t *testing.T) {
	simulate(t, noPool+"quotas: {sandboxes_per_user: 1}", func(w world) {
		own := w.create(alice, api.Spec{})
		q := &queue{world: w}
		q.join("alice", alice)
		q.join("bob", bob)
		own.End(api.EndDeleted)
		q.callers.Wait()
		if !slices.Equal(q.served, []string{"bob", "alice"}) {
			w.Errorf("they were served as %v", q.served)
		}
	})
}

func TestAWaiterGetsTheContainerThatIsScrubbed(t *testing.T) {
	simulate(t, "quotas: {sandboxes: 1}\nprofiles: {default: {pool: 1, reuse: owner}}", func(w world) {
		w.wantPool(1)
		q := &queue{world: w}
		for range 5 {
			q.join("alice", alice)
		}
		q.callers.Wait()
		if starts := w.Engine.Calls(fake.Start); starts != 1 || len(q.served) != 5 {
			w.Errorf("%d runs took %d starts", len(q.served), starts)
		}
	})
}
