package sandboxes_test

import (
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

const reusing = `
profiles:
  default:
    pool: 2
    reuse: owner
    max_limits: {disk: 1GiB}
    disk_quota: policed
    allow_root: true
    allow_debug: true
    network: {allow: [a.test, b.test]}
`

// run does one piece of work, which may be nil, and returns the record of its sandbox.
func (w world) run(caller policy.Principal, request sandboxes.Request, work func(*sandboxes.Lease)) api.Sandbox {
	w.Helper()
	prepared, err := w.Sandboxes.Prepare(w.Context(), caller, request.Spec, nil)
	w.must(err)
	prepared.Brief = true
	prepared.Python = request.Python
	starting, err := w.Sandboxes.Start(w.Context(), prepared)
	w.must(err)
	w.must(starting.Run(w.Context(), func(lease *sandboxes.Lease) error {
		if work != nil {
			work(lease)
		}
		return nil
	}))
	return starting.Describe()
}

func (w world) runSpec(caller policy.Principal, spec api.Spec) api.Sandbox {
	w.Helper()
	return w.run(caller, sandboxes.Request{Spec: spec}, nil)
}

func (w world) containerOf(sandbox api.Sandbox) *fake.Container {
	for _, container := range w.Engine.Containers() {
		if container.ID() == sandbox.ContainerID {
			return container
		}
	}
	return nil
}

// wantRemoved is for a sandbox that has ended.
func (w world) wantRemoved(s *sandboxes.Sandbox, why string) {
	w.Helper()
	pass(15 * time.Second)
	ended := s.Describe()
	if ended.Cleanup.Scrubbed || !ended.Cleanup.ContainerRemoved || w.containerOf(ended) != nil {
		w.Errorf("%s: the cleanup is %+v", why, *ended.Cleanup)
	}
}

func TestAContainerServesItsOwnerAgainUnderANewID(t *testing.T) {
	simulate(t, reusing, func(w world) {
		w.wantPool(2)
		first := w.run(alice, sandboxes.Request{}, func(lease *sandboxes.Lease) {
			w.containerOf(lease.Describe()).SetFile("/tmp/trace", nil)
		})
		second := w.runSpec(alice, api.Spec{Env: map[string]string{"A": "b"}})

		want := api.Cleanup{Status: api.CleanupSucceeded, ProcessesEnded: true, Scrubbed: true}
		if *first.Cleanup != want || second.ContainerID != first.ContainerID || second.ID == first.ID {
			w.Errorf("the first was %+v with %+v, and the second %+v", first, *first.Cleanup, second)
		}
		if _, left := w.containerOf(second).File("/tmp/trace"); left {
			w.Error("the container was not scrubbed")
		}
		pass(30 * time.Second) // the sweep must leave it alone
		w.wantPool(2)
		if w.Engine.Calls(fake.Start) != 2 {
			w.Errorf("%d containers were started", w.Engine.Calls(fake.Start))
		}
	})
}

func TestNoOtherOwnerOrPolicyGetsAUsedContainer(t *testing.T) {
	allow := func(host string) api.Spec {
		return api.Spec{Network: api.Network{Mode: api.NetworkAllowlist, Allow: []string{host}}}
	}
	for name, other := range map[string]struct {
		caller policy.Principal
		spec   api.Spec
	}{
		"user":    {bob, allow("a.test")},
		"admin":   {admin, allow("a.test")},
		"tenant":  {alice.ForTenant("t"), allow("a.test")},
		"network": {alice, allow("b.test")},
		"none":    {alice, api.Spec{}},
		"persist": {alice, api.Spec{Network: allow("a.test").Network, Persist: "kept"}},
	} {
		simulate(t, reusing, func(w world) {
			used := w.runSpec(alice, allow("a.test"))
			if got := w.runSpec(other.caller, other.spec); !used.Cleanup.Scrubbed || got.ContainerID == used.ContainerID {
				w.Errorf("another %s got the used container", name)
			}
		})
	}
}

func TestReuseIsInThePolicyOnlyWhereItApplies(t *testing.T) {
	disk := api.Limits{DiskBytes: gib}
	for _, c := range []struct {
		config string
		spec   api.Spec
		want   api.Reuse
	}{
		{reusing, api.Spec{}, api.ReuseOwner}, {poolOfTwo, api.Spec{}, ""}, {"profiles: {default: {reuse: never}}", api.Spec{}, ""},
		{reusing, api.Spec{Limits: disk}, ""}, {reusing, api.Spec{Limits: disk, User: api.UserRoot}, ""}, {reusing, api.Spec{Debug: true}, ""},
	} {
		simulate(t, c.config, func(w world) {
			w.Engine.SetQuota(api.QuotaHard)
			s := w.create(alice, c.spec)
			attestation, err := s.Attestation()
			w.must(err)
			s.End(api.EndDeleted)
			cleanup := s.AwaitCleanup(w.Context())
			if attestation.Policy.Reuse != c.want || cleanup.Scrubbed != (c.want != "") || cleanup.ContainerRemoved == cleanup.Scrubbed {
				w.Errorf("%+v has reuse %q and the cleanup %+v", c.spec, attestation.Policy.Reuse, cleanup)
			}
		})
	}
}

func TestAContainerInAnyDoubtIsRemoved(t *testing.T) {
	for why, spoil := range map[string]func(world, *sandboxes.Sandbox){
		"other evidence": func(w world, s *sandboxes.Sandbox) { w.containerOf(s.Describe()).Stain() },
		"a failed scrub": func(w world, _ *sandboxes.Sandbox) {
			w.Engine.Fail(fake.Agent(link.OpScrub), api.Errorf(api.CodeConflict, "no"))
		},
		"a silent agent": func(w world, _ *sandboxes.Sandbox) { w.Engine.Stall(fake.Agent(link.OpScrub)) },
		"a lease": func(w world, s *sandboxes.Sandbox) {
			_, err := s.Use()
			w.must(err)
		},
		"a pause": func(w world, s *sandboxes.Sandbox) { w.must(s.Pause(w.Context())) },
		"another network": func(w world, s *sandboxes.Sandbox) {
			w.must(s.Patch(w.Context(), api.Patch{Network: &api.Network{Mode: api.NetworkAllowlist, Allow: []string{"a.test"}}}))
		},
		"a failure": func(_ world, s *sandboxes.Sandbox) { s.End(api.EndFailed) },
		"a drain":   func(w world, _ *sandboxes.Sandbox) { w.Sandboxes.Drain(true) },
		"a reload":  func(w world, _ *sandboxes.Sandbox) { w.must(w.Reload(poolOfTwo)) },
		"a new image": func(w world, _ *sandboxes.Sandbox) {
			w.Engine.Tag("sandboxd/base", containers.Image{ID: "sha256:rebuilt"})
			pass(11 * time.Second)
		},
	} {
		simulate(t, reusing, func(w world) {
			w.runSpec(alice, api.Spec{})
			s := w.create(alice, api.Spec{}) // under another id than its container's
			spoil(w, s)
			s.End(api.EndDeleted)
			w.wantRemoved(s, why)
		})
	}
}

func TestAPinDoesNotKeepAContainerFromComingBack(t *testing.T) {
	simulate(t, reusing, func(w world) {
		s := w.create(alice, api.Spec{})
		unpin, err := s.Pin()
		w.must(err)
		defer unpin()
		s.End(api.EndDeleted)
		if cleanup := s.AwaitCleanup(w.Context()); !cleanup.Scrubbed || !s.AwaitExit() {
			w.Errorf("the cleanup is %+v", cleanup)
		}
	})
}

func TestAUsedContainerGoesAfterAMinuteOrAThousandUses(t *testing.T) {
	simulate(t, reusing, func(w world) {
		w.wantPool(2)
		uses := map[string]int{}
		var last api.Sandbox
		for range 1001 {
			last = w.runSpec(alice, api.Spec{})
			uses[last.ContainerID]++
		}
		if len(uses) != 2 || uses[last.ContainerID] != 1 {
			w.Errorf("the containers were used %v times", uses)
		}
		pass(time.Minute)
		w.wantPool(2)
		if w.containerOf(last) != nil {
			w.Error("a used container is still there")
		}
	})
}

func TestAfterARestartAReusedContainerThatStaysIsNotCalledRemoved(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		w := world{t, servicetest.Start(t, servicetest.Options{Config: reusing})}
		w.runSpec(alice, api.Spec{})
		id := w.create(alice, api.Spec{}).ID
		w.Engine.Fail(fake.Remove, fake.Refusal(busy))
		if w.Stop() == nil {
			t.Fatal("the removal did not fail")
		}

		next := world{t, servicetest.Start(t, servicetest.Options{Config: noPool, Engine: w.Engine, Dir: w.Dir})}
		s, err := next.Sandboxes.Find(alice, id)
		next.must(err)
		if cleanup := s.Describe().Cleanup; cleanup.ContainerRemoved {
			t.Errorf("the cleanup is %+v", *cleanup)
		}
		w.Engine.Use(nil)
		next.wantRemoved(s, "after the sweep")
	})
}
