//go:build integration

package core_test

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func startBehindProxy(t *testing.T) (*rig.Daemon, *rig.DockerProxy) {
	proxy := rig.NewDockerProxy(t)
	return rig.Start(t, rig.Options{DockerHost: proxy.Host}), proxy
}

func runTrue(t *testing.T, d *rig.Daemon) error {
	result, err := d.Run(t.Context(), api.Run{Command: api.Command{Argv: []string{"true"}}})
	if err == nil {
		rig.WantExit(t, result, 0)
	}
	return err
}

func wantUnhealthy(t *testing.T, d *rig.Daemon, words ...string) {
	t.Helper()
	status, reply := d.Raw("GET", "/v1/health", "")
	if rig.WantText(t, reply, words...); status != http.StatusServiceUnavailable {
		t.Errorf("health = %d %s, want 503", status, reply)
	}
}

func TestHangUpAtAnyStepLeaksNothing(t *testing.T) {
	t.Parallel()
	d, proxy := startBehindProxy(t)
	allGone := func() bool {
		all, err := d.List(t.Context(), client.ListOptions{All: true})
		rig.Check(t, err)
		for _, sandbox := range all {
			if sandbox.State != api.StateGone {
				return false
			}
		}
		return true
	}
	for _, step := range []string{`/images/`, `/containers/create$`, `/start$`, `/containers/\w+/json$`} {
		for _, route := range []string{"create", "run"} {
			ctx, hangUp := context.WithCancel(t.Context())
			hungUp, pattern := make(chan struct{}), regexp.MustCompile(step)
			proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
				if pattern.MatchString(r.URL.Path) {
					hangUp()
					<-hungUp
					// As Docker does, go on with a call that its caller may have given up on.
					r = r.WithContext(context.WithoutCancel(r.Context()))
				}
				engine.ServeHTTP(w, r)
			})
			var err error
			if route == "create" {
				_, err = d.Create(ctx, api.Spec{})
			} else {
				_, err = d.Run(ctx, api.Run{Command: api.Command{Shell: "sleep 600"}})
			}
			if close(hungUp); ctx.Err() == nil {
				t.Fatalf("%s never came to %s: %v", route, step, err)
			}
			rig.Eventually(t, "the abandoned sandbox is gone", allGone)
			wantNothingLeft(t, d)
		}
	}

	box := d.Box(api.Spec{})
	ctx, hangUp := context.WithCancel(t.Context())
	proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if r.Method == http.MethodDelete {
			hangUp()
		}
		engine.ServeHTTP(w, r)
	})
	_, _ = d.Delete(ctx, box.ID)
	box.AwaitGone(api.EndDeleted)
	wantNothingLeft(t, d)
}

func TestCommandsAndDeletesNeedNoAnswerFromDocker(t *testing.T) {
	t.Parallel()
	d, proxy := startBehindProxy(t)
	box := d.Box(api.Spec{Limits: api.Limits{CPUs: rig.ByRuntime(0.1, 0.5)}})
	resume := proxy.Stall()

	box.Out(busyScript(d.Instance))
	rig.Eventually(t, "the workload runs", func() bool { return workloads(d.Instance, box) == 1 })
	cleanup, err := d.Delete(t.Context(), box.ID)

	if rig.Check(t, err); cleanup.Status != api.CleanupPending || cleanup.ContainerRemoved {
		t.Errorf("cleanup = %+v, want it pending", cleanup)
	}
	rig.Eventually(t, "the cleanup says that the processes have ended", func() bool { return box.Now().Cleanup.ProcessesEnded })
	if now := box.Now(); workloads(d.Instance, box) != 0 || now.State != api.StateStopping || now.Cleanup.Status != api.CleanupPending {
		t.Errorf("%d workloads are alive, and the sandbox is %s with %+v", workloads(d.Instance, box), now.State, *now.Cleanup)
	}
	resume()
	box.AwaitGone(api.EndDeleted)
}

func TestRemovalThatDockerRefusesIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	d, proxy := startBehindProxy(t)
	box := d.Box(api.Spec{})
	proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if r.Method == http.MethodDelete {
			http.Error(w, "device or resource busy", http.StatusInternalServerError)
		} else {
			engine.ServeHTTP(w, r)
		}
	})

	rig.Eventually(t, "a delete gives Docker's reason", func() bool {
		cleanup, err := d.Delete(t.Context(), box.ID)
		if rig.Check(t, err); cleanup.ContainerRemoved {
			t.Fatalf("cleanup = %+v, though Docker has confirmed nothing", cleanup)
		}
		return cleanup.Status == api.CleanupFailed && strings.Contains(cleanup.Reason, "resource busy")
	})

	proxy.Use(nil)
	box.AwaitGone(api.EndDeleted)
}

func TestDaemonRecoversWhenDockerComesBack(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	proxy.Down()
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})

	for range 2 { // missing from the start, then restarted
		if problem := rig.WantError(t, runTrue(t, d), api.CodeEngineUnavailable, proxy.Host, "start Docker"); !problem.Retryable {
			t.Errorf("error = %+v, want it retryable", problem)
		}
		wantUnhealthy(t, d, "start Docker")
		proxy.Up()
		rig.Check(t, runTrue(t, d))
		proxy.Down()
	}
	proxy.Up()
}

var versionPrefix = regexp.MustCompile(`^/v(1\.\d\d)/`)

// offering makes the real engine pass for one with another range of API versions.
func offering(oldest, newest string, used *sync.Map) rig.Hook {
	return func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		match := versionPrefix.FindStringSubmatch(r.URL.Path)
		switch {
		case strings.HasSuffix(r.URL.Path, "/_ping"):
			w.Header().Set("Api-Version", newest)
		case match == nil || match[1] < oldest || match[1] > newest:
			http.Error(w, "that client version is not supported", http.StatusBadRequest)
		default:
			used.Store(match[1], true)
			r.URL.Path = strings.TrimPrefix(r.URL.Path, "/v"+match[1])
			engine.ServeHTTP(w, r)
		}
	}
}

func TestEngineMayBeSwappedForOneOfAnotherVersion(t *testing.T) {
	t.Parallel()
	var used sync.Map
	proxy := rig.NewDockerProxy(t)
	proxy.Use(offering("1.12", "1.40", &used))
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	rig.WantError(t, runTrue(t, d), api.CodeEngineUnavailable, "too old", "1.40", "1.41")

	proxy.Use(offering("1.24", "1.41", &used))
	box := d.Box(api.Spec{})
	wait := begin(t.Context(), t, d.Caller, box, "echo ready; sleep 600")
	proxy.Down()
	rig.Docker(t, "kill", box.ContainerID) // an engine that stops takes its containers with it
	proxy.Use(offering("1.44", "1.52", &used))
	proxy.Up()

	result, err := wait()
	rig.Check(t, err)
	rig.WantOutcome(t, result, api.OutcomeSandboxLost)
	rig.Check(t, runTrue(t, d))
	box.AwaitGone(api.EndLost)
	for _, version := range []string{"1.41", "1.51"} {
		if _, found := used.Load(version); !found {
			t.Errorf("API %s was never used", version)
		}
	}
}

func TestLimitThatTheHostCannotEnforceRefusesWork(t *testing.T) {
	t.Parallel()
	d, proxy := startBehindProxy(t)

	proxy.Use(rig.AlterReply("/info", func(info map[string]any) { info["MemoryLimit"] = false }))
	wantUnhealthy(t, d, "memory controller")
	rig.WantError(t, runTrue(t, d), api.CodeUnenforceable, "memory controller")

	var created atomic.Bool
	warn := rig.AlterReply("/containers/create", func(reply map[string]any) {
		created.Store(true)
		reply["Warnings"] = []string{"Your kernel does not support pids limit capabilities. PIDs limit discarded."}
	})
	discard := rig.AlterReply("/json", func(reply map[string]any) {
		if host, isContainer := reply["HostConfig"].(map[string]any); isContainer {
			host["PidsLimit"] = nil
		}
	})
	proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		warn(w, r, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/containers/json") {
				engine.ServeHTTP(w, r)
				return
			}
			discard(w, r, engine)
		}))
	})
	if rig.WantError(t, runTrue(t, d), api.CodeUnenforceable, "PIDs limit discarded"); !created.Load() {
		t.Error("no container was created")
	}
	d.AwaitNoContainers()

	proxy.Use(warn) // a warning that cost no limit
	rig.Check(t, runTrue(t, d))
}
