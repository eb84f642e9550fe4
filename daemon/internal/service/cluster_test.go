package service_test

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

func simulateCluster(t *testing.T, profile string, test func(world)) {
	servicetest.InBubble(t, func(t *testing.T) {
		engine := fake.New()
		engine.Kind = api.EngineKubernetes
		engine.SetQuota(api.QuotaPoliced)
		engine.Lacks = []string{api.FeaturePause, api.FeatureSaveDisk}
		config := "{kubernetes: {namespace: a, accept_unverified: [pids_limit]}, profiles: {default: {" + profile + "}}}"
		test(world{t, servicetest.Start(t, servicetest.Options{Config: config, Engine: engine})})
	})
}

func TestWhatAnEngineLacksIsListedAndRefusedBeforeAnythingStops(t *testing.T) {
	simulateCluster(t, "pool: 0, max_limits: {disk: 1GiB}, disk_quota: policed", func(w world) {
		b := w.box(alice, api.Spec{Limits: onDisk})

		info := w.call(alice).Info(w.Context())
		w.wantCode(errOf(b.Pause(w.Context())), api.CodeUnenforceable)
		w.wantCode(errOf(w.save(b, "t")), api.CodeUnenforceable)
		w.wantCode(errOf(w.fork(b, api.Fork{})), api.CodeUnenforceable)
		w.wantRefused(alice, api.Spec{Limits: onDisk, Persist: "p"}, api.CodeUnenforceable)

		if info.Engine != api.EngineKubernetes || !slices.Equal(info.Unenforceable, w.Engine.Lacks) {
			w.Errorf("info has the engine %q, which lacks %v", info.Engine, info.Unenforceable)
		}
		if starts := w.Engine.Calls(fake.Start); starts != 1 || w.endReason(b.id) != "" {
			w.Errorf("%d containers were started, and the first has ended as %q", starts, w.endReason(b.id))
		}
	})
}

func TestALostSandboxGivesTheEnginesReason(t *testing.T) {
	simulateCluster(t, "pool: 0", func(w world) {
		b := w.box(alice, api.Spec{})

		b.KillAs(containers.Ending{Reason: api.EndLost, Detail: "its pod was evicted"})
		servicetest.Pass(time.Second)

		_, err := w.save(b, "t")
		cleanups := servicetest.EventData[events.Cleanup](w.Daemon, b.id, api.EventSandboxCleanup)
		if err == nil || !strings.Contains(err.Error(), "was lost: its pod was evicted") || cleanups[0].EndDetail != "its pod was evicted" {
			w.Errorf("a call gives %v, and the events %+v", err, cleanups)
		}
	})
}

func TestNoPodsDeadlineComesBeforeItsSandboxsLongestLife(t *testing.T) {
	simulateCluster(t, "pool: 1, max_ttl: 2h", func(w world) {
		born := map[*fake.Container]time.Time{}
		for range 3 * 60 {
			for _, container := range w.Engine.Containers() {
				if born[container].IsZero() {
					born[container] = time.Now()
				}
				if left := container.Spec.Lifetime - time.Since(born[container]); left < 2*time.Hour+5*time.Minute {
					w.Fatalf("a pooled pod has only %v left", left)
				}
			}
			servicetest.Pass(time.Minute)
		}
		if len(born) < 3 {
			w.Errorf("in three hours the pool had %d pods", len(born))
		}
	})
}

func TestAPodThatWaitsForItsNodeDoesNotKeepThePoolFromFilling(t *testing.T) {
	simulateCluster(t, "pool: 2", func(w world) {
		servicetest.Pass(time.Minute)
		resume := w.Engine.Stall(fake.Start)
		var creates sync.WaitGroup
		creates.Go(func() { w.Create(alice, api.Spec{Limits: api.Limits{Pids: 100}}) })
		servicetest.Pass(time.Second)
		before := w.Engine.Calls(fake.Start)

		w.Create(alice, api.Spec{})
		w.Create(alice, api.Spec{})
		servicetest.Pass(time.Second)

		if refills := w.Engine.Calls(fake.Start) - before; refills != 2 {
			w.Errorf("%d pods are being made for the pool, want 2", refills)
		}
		resume()
		creates.Wait()
	})
}
