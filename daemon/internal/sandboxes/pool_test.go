package sandboxes_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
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

const poolOfTwo = "profiles: {default: {pool: 2}}\n"

// wantPool lets the pool settle, and returns the ids of all containers.
func (w world) wantPool(want int) (ids []string) {
	w.Helper()
	pass(time.Second)
	for _, container := range w.Engine.Containers() {
		ids = append(ids, container.ID())
	}
	if stats := w.Sandboxes.Stats(); stats.Pooled != want || len(ids) != want+stats.Admitted {
		w.Errorf("there are %d containers for %+v, want %d pooled", len(ids), stats, want)
	}
	return ids
}

func shared(a, b []string) int {
	return len(slices.DeleteFunc(slices.Clone(a), func(id string) bool { return !slices.Contains(b, id) }))
}

func TestAPooledContainerServesOnceAndIsReplaced(t *testing.T) {
	simulate(t, poolOfTwo, func(w world) {
		before := w.wantPool(2)
		s := w.create(alice, api.Spec{Env: map[string]string{"A": "b"}, Workdir: "sub"})
		used := s.Describe().ContainerID
		s.End(api.EndDeleted)
		if after := w.wantPool(2); !w.wasWarm(s) || !slices.Contains(before, used) || slices.Contains(after, used) {
			w.Errorf("it had %s, and the pool went from %v to %v", used, before, after)
		}
	})
}

func TestThePoolServesOnlyWhatAColdStartWouldMake(t *testing.T) {
	simulate(t, "profiles: {default: {pool: 2}, other: {pool: 0}}", func(w world) {
		w.wantPool(2)
		for _, request := range []sandboxes.Request{
			{Cold: true}, {Spec: api.Spec{Profile: "other"}}, {Spec: api.Spec{Image: "sandboxd/data"}}, {Spec: api.Spec{Limits: api.Limits{Pids: 7}}},
		} {
			s, err := w.begin(w.Context(), alice, request)
			w.must(err)
			w.must(s.Await(w.Context()))
			if w.wasWarm(s.Sandbox) {
				w.Errorf("%+v came from the pool", request)
			}
		}
	})
}

func TestThePoolGivesWayToCallersWithinTheQuota(t *testing.T) {
	for _, quotas := range []string{"quotas: {sandboxes: 3}", "quotas: {memory: 3GiB, memory_per_user: 3GiB}"} {
		simulate(t, poolOfTwo+quotas, func(w world) {
			var last *sandboxes.Sandbox
			for _, room := range []int{2, 1, 0} {
				last = w.create(alice, api.Spec{Image: "sandboxd/data"})
				w.wantPool(room)
			}
			last.End(api.EndDeleted)
			w.wantPool(1)
		})
	}
}

func TestThePoolWaitsWhileACallerWaitsForTheEngine(t *testing.T) {
	simulate(t, noPool, func(w world) {
		resume := w.Engine.Stall(fake.Start)
		s, err := w.begin(w.Context(), alice, sandboxes.Request{})
		w.must(err)
		w.must(w.Reload(poolOfTwo))
		w.wantPool(0)
		resume()
		w.must(s.Await(w.Context()))
		w.wantPool(2)
	})
}

func TestAReloadKeepsJustTheSparesThatItWouldMakeAgain(t *testing.T) {
	for _, test := range []struct {
		profile      string
		pooled, kept int
	}{
		{"{pool: 2}", 2, 2}, {"{pool: 2, ttl: 5m}", 2, 2}, {"{pool: 3}", 3, 2}, {"{pool: 1}", 1, 1},
		{"{pool: 2, limits: {pids: 9}}", 2, 0}, {"{pool: 2, image: sandboxd/data}", 2, 0}, {"{pool: 2, env: {A: b}}", 2, 0},
		{"{pool: 2, tmpfs: {/cache: 1m}}", 2, 0}, {"{pool: 2, filesystem: {read_write: [/]}}", 2, 0}, {"{pool: 2, python: {warm: kernel}}", 2, 0},
	} {
		simulate(t, poolOfTwo, func(w world) {
			before := w.wantPool(2)
			w.must(w.Reload("profiles: {default: " + test.profile + "}"))
			if kept := shared(before, w.wantPool(test.pooled)); kept != test.kept {
				w.Errorf("%s kept %d spares, want %d", test.profile, kept, test.kept)
			}
			if !w.wasWarm(w.create(alice, api.Spec{})) {
				w.Errorf("after %s the pool serves nobody", test.profile)
			}
		})
	}
}

func TestThePoolEmptiesForADrainOrAProfileThatIsGone(t *testing.T) {
	simulate(t, "profiles: {default: {pool: 2}, other: {pool: 1}}", func(w world) {
		w.wantPool(3)
		w.Sandboxes.Drain(true)
		w.wantPool(0)
		w.Sandboxes.Drain(false)
		w.wantPool(3)
		w.must(w.Reload(poolOfTwo))
		w.wantPool(2)
	})
}

func TestASpareThatDiesOrWhoseImageIsRebuiltIsReplaced(t *testing.T) {
	simulate(t, poolOfTwo, func(w world) {
		before := w.wantPool(2)
		w.Engine.Containers()[0].Kill(api.EndLost)
		if kept := shared(before, w.wantPool(2)); kept != 1 {
			w.Errorf("%d spares were kept, want 1", kept)
		}

		w.Engine.Tag("sandboxd/base", containers.Image{ID: "sha256:rebuilt"})

		pass(10 * time.Second)
		w.wantPool(2)
		for _, container := range w.Engine.Containers() {
			if container.Spec.ImageID != "sha256:rebuilt" {
				w.Errorf("a spare has the image %s", container.Spec.ImageID)
			}
		}
	})
}

func TestThePoolLogsARunOfFailuresOnceAndItsEnd(t *testing.T) {
	simulate(t, poolOfTwo, func(w world) {
		w.Engine.Fail(fake.Start, fake.Refusal("no space"))
		pass(time.Minute)
		w.wantPool(0)
		tries := w.Engine.Calls(fake.Start)
		if logged := w.LogLines("cannot start a container for the pool"); logged != 1 || tries < 6 || tries > 13 {
			w.Errorf("%d tries in a minute were logged %d times", tries, logged)
		}

		w.Engine.Use(nil)

		pass(10 * time.Second)
		w.wantPool(2)
		if w.LogLines("the pool fills again") != 1 {
			w.Error("the recovery was not logged once")
		}
	})
}

func TestThePoolPilesUpNoContainersThatCannotBeRemoved(t *testing.T) {
	simulate(t, poolOfTwo, func(w world) {
		w.Engine.Use(func(_ context.Context, call fake.Call, _ string) error {
			if call == fake.Start || call == fake.Remove {
				return fake.Refusal(busy)
			}
			return nil
		})
		pass(10 * time.Minute)
		if left := len(w.Engine.Containers()); left > 32 {
			w.Errorf("%d containers have piled up", left)
		}
		w.Engine.Use(nil)
		pass(10 * time.Second)
		w.wantPool(2)
	})
}

func TestThePoolNeverPullsAndKeepsNothingUnattested(t *testing.T) {
	simulate(t, noPool, func(w world) {
		w.Engine.Tamper = func(report *link.Report) { report.RootWrite = "ok" }
		w.must(w.Reload("profiles: {default: {pool: 1}, absent: {pool: 1, image: absent}}"))
		w.wantPool(0)
		if w.Engine.Calls(fake.Pull) != 0 || w.LogLines("failed attestation") != 1 || w.LogLines("cannot start a container") != 1 {
			w.Errorf("there were %d pulls, and %d lines in the log", w.Engine.Calls(fake.Pull), len(w.Logged.AllEntries()))
		}
	})
}

func TestAWarmInterpreterGoesWithItsContainerAndAFailureCostsNoPool(t *testing.T) {
	const config = "profiles: {default: {pool: 2, python: {warm: interpreter}}}"
	servicetest.InBubble(t, func(t *testing.T) {
		var tries atomic.Int32
		warmUp := func(context.Context, *link.Client, policy.Python, string, []string) (sandboxes.Attachment, error) {
			if tries.Add(1) == 2 {
				return nil, errors.New("no such module")
			}
			return new(counter), nil
		}
		w := world{t, servicetest.Start(t, servicetest.Options{Config: config, WarmUp: warmUp})}
		w.wantPool(2)

		_, firstIsWarm := sandboxes.Take[*counter](w.create(alice, api.Spec{}))
		_, secondIsWarm := sandboxes.Take[*counter](w.create(alice, api.Spec{}))

		w.wantPool(2)
		if !firstIsWarm || secondIsWarm || tries.Load() != 2 || w.LogLines("python.warm failed") != 1 {
			w.Errorf("warm: %v and %v, after %d tries", firstIsWarm, secondIsWarm, tries.Load())
		}
		pass(5 * time.Minute)
		w.create(alice, api.Spec{})
		w.wantPool(2)
		if tries.Load() != 3 {
			w.Error("it was not tried again after five minutes")
		}
	})
}
