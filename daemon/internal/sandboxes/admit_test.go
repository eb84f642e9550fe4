package sandboxes_test

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

func TestEachQuotaBindsItsOwnScopeAndIsFreeOnceASandboxBeginsToEnd(t *testing.T) {
	first, second := alice.ForTenant("first"), alice.ForTenant("second")
	for _, test := range []struct {
		key, value      string
		refused, served []policy.Principal
	}{
		{"sandboxes_per_tenant", "2", []policy.Principal{first}, []policy.Principal{second, alice, bob.ForTenant("first")}},
		{"memory_per_tenant", "2GiB", []policy.Principal{first}, []policy.Principal{second, alice, bob.ForTenant("first")}},
		{"sandboxes_per_user", "2", []policy.Principal{first, second, alice}, []policy.Principal{bob}},
		{"memory_per_user", "2GiB", []policy.Principal{first, second, alice}, []policy.Principal{bob}},
		{"sandboxes", "2", []policy.Principal{bob, admin}, nil},
		{"memory", "2GiB", []policy.Principal{bob, admin}, nil},
	} {
		quotas := map[string]string{"memory_per_tenant": "64GiB", "memory_per_user": "64GiB", test.key: test.value}
		config := noPool + "quotas:\n"
		for key, value := range quotas {
			config += fmt.Sprintf("  %s: %s\n", key, value)
		}
		simulate(t, config, func(w world) {
			w.create(first, api.Spec{})
			s := w.create(first, api.Spec{})
			for _, caller := range test.refused {
				_, err := w.try(caller, api.Spec{})
				if api.CodeOf(err) != api.CodeQuotaExceeded || !strings.Contains(err.Error(), "quotas."+test.key+" ") {
					w.Errorf("under %s, %+v got %v", test.key, caller.Owner(), err)
				}
			}
			for _, caller := range test.served {
				w.create(caller, api.Spec{})
			}
			defer w.Engine.Stall(fake.Remove)()
			s.End(api.EndDeleted)
			w.create(first, api.Spec{})
		})
	}
}

func TestABurstGetsExactlyTheQuota(t *testing.T) {
	simulate(t, noPool+"quotas: {sandboxes_per_user: 5}", func(w world) {
		w.slow(fake.Start, time.Second)
		var served atomic.Int32
		var callers sync.WaitGroup
		for range 30 {
			callers.Go(func() {
				if _, err := w.try(alice, api.Spec{}); err == nil {
					served.Add(1)
				}
			})
		}
		callers.Wait()
		if made := w.Engine.Calls(fake.Create); served.Load() != 5 || made != 5 {
			w.Errorf("%d were served, and %d containers made, want 5", served.Load(), made)
		}
	})
}

func TestANameIsItsOwnersAndMeansTheLastThatHadIt(t *testing.T) {
	simulate(t, noPool, func(w world) {
		named := api.Spec{Name: "dev"}
		wantFound := func(want *sandboxes.Sandbox) {
			w.Helper()
			if found, err := w.Sandboxes.Find(alice, "dev"); err != nil || found.ID != want.ID {
				w.Errorf("Find() did not give the last (%v)", err)
			}
		}
		stuck := w.create(alice, named)
		w.wantRefused(alice, named, api.CodeConflict)
		w.create(alice.ForTenant("t"), named)
		w.create(bob, named)
		w.refuseToRemove(stuck.ID)
		stuck.End(api.EndDeleted)
		wantFound(stuck)

		pass(time.Second)
		last := w.create(alice, named)
		wantFound(last)
		last.End(api.EndDeleted)
		pass(time.Second)
		wantFound(last)
	})
}

func TestOnlyANameOrAnIDFindsASandbox(t *testing.T) {
	simulate(t, noPool, func(w world) {
		s := w.create(alice, api.Spec{})
		w.wantRefused(alice, api.Spec{Name: s.ID}, api.CodeInvalidRequest)
		w.wantRefused(alice, api.Spec{Name: "a/b"}, api.CodeInvalidRequest)
		for _, ref := range []string{"", s.ID[:10]} {
			_, err := w.Sandboxes.Find(alice, ref)
			w.wantCode(err, api.CodeNotFound)
		}
		_, err := w.Sandboxes.Find(policy.Principal{}, s.ID)
		w.wantCode(err, api.CodeNotFound)
	})
}

func TestADrainRefusesNewSandboxesButAJobs(t *testing.T) {
	simulate(t, noPool, func(w world) {
		s := w.create(alice, api.Spec{})
		w.Sandboxes.Drain(true)
		w.wantRefused(alice, api.Spec{}, api.CodeDraining)
		w.wantState(s, api.StateRunning, "")

		plan, err := w.Sandboxes.Plan(alice, api.Spec{})
		w.must(err)
		plan.ForJob = true
		job, err := w.Sandboxes.Begin(sandboxes.Request{Plan: plan})
		w.must(err)
		w.must(job.Await(w.Context()))
		if !job.ForJob() || s.ForJob() {
			w.Error("ForJob() mistakes one for the other")
		}

		w.Sandboxes.Drain(false)
		w.create(alice, api.Spec{})
	})
}

// With 40 in line and 4 places, first come first served would take eleven turns.
func TestABurstOfStartsDelaysAnotherOwnerByOneTurn(t *testing.T) {
	const turn = time.Second
	for greedy, other := range map[*policy.Principal]policy.Principal{&alice: bob, new(alice.ForTenant("a")): alice.ForTenant("b")} {
		simulate(t, noPool+"quotas: {sandboxes_per_tenant: 64, memory_per_user: 64GiB, memory_per_tenant: 64GiB}", func(w world) {
			w.slow(fake.Start, turn)
			var burst sync.WaitGroup
			defer burst.Wait()
			for range 40 {
				burst.Go(func() { w.create(*greedy, api.Spec{}) })
			}
			pass(0)
			began := time.Now()

			w.create(other, api.Spec{})

			if took := time.Since(began); took != 2*turn {
				w.Errorf("it took %v, want one turn's wait and its own", took)
			}
		})
	}
}

func TestABurstOfRemovalsDelaysAnotherOwnerByOneTurn(t *testing.T) {
	const turn = time.Second
	simulate(t, noPool+"quotas: {memory_per_user: 64GiB}", func(w world) {
		other := w.create(bob, api.Spec{})
		var burst []*sandboxes.Sandbox
		for range 40 {
			burst = append(burst, w.create(alice, api.Spec{}))
		}
		w.slow(fake.Remove, turn)
		for _, s := range burst {
			s.End(api.EndDeleted)
		}
		pass(0)

		other.End(api.EndDeleted)

		pass(2 * turn)
		w.wantState(other, api.StateGone, api.EndDeleted)
		if left := w.Sandboxes.Stats().Stopping; left != 41-16 {
			w.Errorf("%d are left after two turns of 8", left)
		}
	})
}
