package images_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func TestOnePullServesAllWhoWaitUnderAnySpelling(t *testing.T) {
	simulate(t, patterns, func(r *rig) {
		resume := r.engine.Stall(fake.Pull)
		first := r.ask(alice, "acme/a")
		rest := []*waiter{r.ask(bob, "acme/a:latest"), r.ask(bob, "docker.io/acme/a")}

		first.leave()
		if err := first.wait().err; !errors.Is(err, context.Canceled) {
			r.Errorf("the one who left got %v", err)
		}
		resume()

		for _, w := range rest {
			if w.wait(); w.err != nil || w.image.ID != "sha256:acme/a:latest" {
				r.Errorf("Get() = %+v, %v", w.image, w.err)
			}
		}
		r.use("acme/a")
		if pulls := r.engine.Calls(fake.Pull); pulls != 1 {
			r.Errorf("%d pulls, want 1", pulls)
		}
		r.wantPulls(bob)
	})
}

func TestAPullEndsWithItsLastWaiterAndTheNextCallerGetsANewOne(t *testing.T) {
	simulate(t, patterns, func(r *rig) {
		cancelled := make(chan struct{})
		r.engine.Use(func(ctx context.Context, call fake.Call, _ string) error {
			if call != fake.Pull || r.engine.Calls(fake.Pull) > 1 {
				return nil
			}
			<-ctx.Done()
			close(cancelled)
			time.Sleep(time.Second) // an engine takes a while to stop
			return ctx.Err()
		})

		r.ask(alice, "acme/a").leave()
		<-cancelled

		r.wantPulls(alice)
		next := r.ask(bob, "acme/a")
		if r.has("acme/a") {
			r.Error("a second pull ran beside the first")
		}
		r.check(next.wait().err)
	})
}

func TestPullsAreBoundedAndTakeTurns(t *testing.T) {
	simulate(t, patterns, func(r *rig) {
		finish := make(chan struct{})
		begun := make(chan string, 20)
		r.engine.Use(func(ctx context.Context, call fake.Call, name string) error {
			if call != fake.Pull {
				return nil
			}
			begun <- name
			select {
			case <-finish:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
		var burst []*waiter
		for i := range 20 {
			burst = append(burst, r.ask(alice, fmt.Sprint("acme/a", i)))
		}
		// Bob wants the last of the burst, and does not wait for the whole of it.
		r.ask(bob, "acme/a19")
		burst[4].leave()
		r.wantPulls(bob, "acme/a19:latest queued")
		if len(begun) != 4 {
			r.Fatalf("%d have begun, want 4", len(begun))
		}
		for range 4 {
			<-begun
		}

		for _, want := range []string{"acme/a5:latest", "acme/a19:latest"} {
			finish <- struct{}{}
			synctest.Wait()
			if got := <-begun; got != want || len(begun) != 0 {
				r.Errorf("the next turn went to %s and %d more, want %s alone", got, len(begun), want)
			}
		}
		r.wantPulls(bob, "acme/a19:latest pulling")
	})
}

func TestACallerSeesOnlyThePullsThatItWaitsFor(t *testing.T) {
	simulate(t, patterns, func(r *rig) {
		r.engine.Stall(fake.Pull)
		r.ask(alice.ForTenant("t"), "acme/b")
		pass(time.Second)
		r.ask(alice, "acme/a")

		r.wantPulls(alice, "acme/b:latest pulling", "acme/a:latest pulling")
		r.wantPulls(bob.AsAdmin(), "acme/b:latest pulling", "acme/a:latest pulling")
		r.wantPulls(alice.ForTenant("t"), "acme/b:latest pulling")
		for _, stranger := range []policy.Principal{alice.ForTenant("u"), bob, bob.ForTenant("t"), {}} {
			r.wantPulls(stranger)
		}
		want := api.Pull{Image: "acme/a:latest", State: api.PullPulling, Layers: 1, DownloadedBytes: 1 << 19, TotalBytes: 1 << 20, CreatedAt: time.Now().UTC()}
		if got := r.Pulls(alice, "docker.io/acme/a"); len(got) != 1 || got[0] != want {
			r.Errorf("Pulls() = %+v, want %+v", got, want)
		}
		if got := r.Pulls(alice, "No name"); len(got) != 0 {
			r.Errorf("Pulls() of no name = %+v", got)
		}
	})
}

func TestAFailureReachesEveryWaiterAndIsNotRemembered(t *testing.T) {
	simulate(t, patterns, func(r *rig) {
		r.engine.Publish("acme/a", containers.Image{}, nil)
		resume := r.engine.Stall(fake.FindImage)
		waiters := []*waiter{r.ask(alice, "acme/a"), r.ask(bob, "acme/a")}
		resume()

		for _, w := range waiters {
			problem, _ := errors.AsType[*api.Error](w.wait().err)
			if problem == nil || problem.Code != api.CodeImageNotFound || problem.Status != 404 || problem.Retryable {
				r.Errorf("Get() = %v", w.err)
			}
		}
		r.engine.Publish("acme/a", containers.Image{ID: "sha256:a"}, nil)
		r.use("acme/a")
	})
}

func TestAPullThatStandsStillIsGivenUp(t *testing.T) {
	simulate(t, patterns, func(r *rig) {
		r.engine.Stall(fake.Pull)
		began := time.Now()

		err := r.ask(alice, "acme/a").wait().err

		if api.CodeOf(err) != api.CodeEngineUnavailable || time.Since(began) != 5*time.Minute {
			r.Errorf("after %s, Get() = %v", time.Since(began), err)
		}
	})
}

func TestNeitherOurOwnImagesNorIdsArePulled(t *testing.T) {
	hex := strings.Repeat("ab", 32)
	names := []string{"sandboxd/absent", "docker.io/sandboxd/gone:1", hex, "sha256:" + hex}
	simulate(t, "profiles: {default: {images: ['"+strings.Join(names, "', '")+"']}}", func(r *rig) {
		for _, name := range names {
			if err := r.ask(alice, name).wait().err; api.CodeOf(err) != api.CodeEngineUnavailable || containers.Temporary(err) {
				r.Errorf("Get(%s) = %v", name, err)
			}
		}
		if pulls := r.engine.Calls(fake.Pull); pulls != 0 {
			r.Errorf("%d pulls, want none", pulls)
		}
	})
}

func TestALoginGoesOnlyToItsOwnRegistry(t *testing.T) {
	file := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(file, []byte("secret\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	text := "profiles: {default: {images: ['r.test/*', 'r.test:444/*', '**']}}\nregistries: {r.test: {username: ci, password_file: " + file + "}}"
	simulate(t, text, func(r *rig) {
		login := &containers.Login{Username: "ci", Password: func() string { return "secret" }}
		for name, sent := range map[string]bool{"r.test/a": true, "r.test:444/a": false, "acme/a": false} {
			r.engine.Publish(name, containers.Image{ID: "sha256:" + name}, login)
			if err := r.ask(alice, name).wait().err; (err == nil) != sent {
				r.Errorf("Get(%s) = %v", name, err)
			}
		}
	})
}

func TestNoPullBeginsOrGoesOnUnderTheFloor(t *testing.T) {
	simulate(t, patterns+"quotas: {disk_floor: 1GiB}", func(r *rig) {
		wantRefused := func(w *waiter) {
			r.Helper()
			if w.wait(); api.CodeOf(w.err) != api.CodeQuotaExceeded || !containers.Temporary(w.err) || r.engine.Calls(fake.Pull) != 2 {
				r.Errorf("after %d pulls, Get() = %v", r.engine.Calls(fake.Pull), w.err)
			}
		}
		r.engine.LeaveFree(1 << 30)
		r.use("acme/here")
		resume := r.engine.Stall(fake.Pull)
		underWay := r.ask(alice, "acme/a")

		r.engine.LeaveFree(1<<30 - 1)

		wantRefused(underWay)
		resume()
		wantRefused(r.ask(alice, "acme/b"))
		r.use("acme/here")
		r.wantOnHost(map[string]bool{"acme/a": false, "acme/b": false})
	})
}
