//go:build integration

// Package soak_test runs every kind of work while the daemon is killed, Docker
// fails and one tenant misbehaves. It checks each answer, and then looks for what is left.
package soak_test

import (
	"context"
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/e2b"
)

var (
	length = flag.Duration("soak", 30*time.Second, "how long to soak")
	calm   = flag.Duration("calm", 5*time.Second, "the longest time between two faults")
	rows   = flag.Float64("rows", 0, "the share of the work that is set aside for rows of runs with reuse")
	seed   = flag.Uint64("seed", 1, "the seed of the work and the faults")
)

const config = `
quotas: {disk_floor: 16MiB}
e2b: {templates: {base: default, machine: machine}}
profiles:
  default: {pool: 2, images: [sandboxd/data], network: {allow: [pkg.test], hosts: {pkg.test: 127.0.0.1}}}
  reusing: {pool: 3, reuse: owner}
  machine: {pool: 1, limits: {disk: 64MiB}, disk_quota: policed, allow_root: true, user: root}
kinds: {echo: {command: [cat, "{input}"], concurrency: 2}, again: {command: [cat, "{input}"], concurrency: 2, profile: reusing}}`

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type soak struct {
	t       *testing.T
	d       *rig.Daemon
	proxy   *rig.DockerProxy
	users   []*user
	hostile *hostile
	// Each counter is odd during a fault, so a piece of work can tell whether one overlapped it.
	kills, outages         atomic.Int64
	checked, interruptions atomic.Int64
	// finished has the name of each piece that has been checked.
	finished sync.Map
}

func TestSoakGivesNoWrongAnswerAndLeaksNothing(t *testing.T) {
	s := &soak{t: t, proxy: rig.NewDockerProxy(t)}
	s.d = startRaceChecked(t, rig.Options{Config: config, DockerHost: s.proxy.Host, Listen: true})
	for i, tenant := range []string{"a", "b", "a", "c"} {
		random := rand.New(rand.NewPCG(*seed, uint64(i)))
		s.users = append(s.users, &user{
			Client: s.caller(i / 2).WithTenant(tenant), remote: s.d.WithKey([]string{"ann", "bob"}[i/2]).WithTenant(tenant), visitor: s.d.Listener.Visitor(),
			e2b:    e2b.Client{Listener: s.d.Listener, Key: rig.KeyOf([]string{"ann", "bob"}[i/2])},
			random: random, number: i, denied: map[string]string{},
		})
	}
	neighbour := s.caller(0)
	s.hostile = &hostile{Client: neighbour.WithTenant(hostileTenant), socket: neighbour.SocketPath}

	// A kill also clears what a daemon has leaked inside itself, so the last one lives long.
	s.phase(*length*2/3, true)
	before := s.rest()
	earlier, lastKill := s.events(), time.Now()
	for _, u := range s.users {
		clear(u.denied)
	}
	s.phase(*length/6, false)
	between := s.rest()
	s.phase(*length/6, false)
	s.finishTheRest()
	after := s.rest()

	s.wantNoEventLost(earlier, lastKill)
	s.wantNothingLeaked(before, between, after)
	refused, trickled, unread := s.hostile.refused.Load(), s.hostile.trickled.Load(), s.hostile.unread.Load()
	reused := s.wantReuseOnlyByOwners()
	if min(int64(reused), s.checked.Load(), s.kills.Load(), refused, trickled, unread) == 0 {
		t.Error("the soak was too short to show anything")
	}
	t.Logf("seed %d: %d pieces of work checked and %d interrupted, %d sandboxes, %d kills, %d Docker faults; the daemon's heap went from %.1f to %.1f MiB",
		*seed, s.checked.Load(), s.interruptions.Load(), len(s.records()), s.kills.Load()/2, s.outages.Load()/2, between.heapBytes/(1<<20), after.heapBytes/(1<<20))
	overfull := slices.DeleteFunc(s.records(), func(sandbox api.Sandbox) bool { return sandbox.EndReason != api.EndDiskExceeded })
	t.Logf("%d sandboxes were ended for their disks, and %d had a used container", len(overfull), reused)
	t.Logf("the hostile tenant was refused %d times, trickled %d bytes and left %d replies unread", refused, trickled, unread)
}

// caller is the nth user of the host, where the test can act as others.
func (s *soak) caller(n int) *rig.Caller {
	if os.Geteuid() != 0 {
		return s.d.Caller
	}
	return s.d.As(61000+n, 61000)
}

func (s *soak) phase(length time.Duration, kills bool) {
	// The hostile tenant lets go only after the others have finished, so work that waits for it fails.
	abuse, relent := context.WithCancel(s.t.Context())
	var abuser sync.WaitGroup
	defer abuser.Wait()
	defer relent()
	abuser.Go(func() { s.hostile.misbehave(abuse) })

	ctx, stop := context.WithTimeout(s.t.Context(), length)
	var users sync.WaitGroup
	defer users.Wait()
	defer stop()
	for _, u := range s.users {
		users.Go(func() {
			for ctx.Err() == nil && !s.t.Failed() {
				s.attempt(u)
			}
		})
	}
	random := rand.New(rand.NewPCG(*seed, uint64(length)))
	pause := func(most time.Duration) { time.Sleep(time.Duration(random.Int64N(int64(most)))) }
	during := func(counter *atomic.Int64, fault func()) {
		counter.Add(1)
		defer counter.Add(1)
		fault()
	}
	for turn := 0; ctx.Err() == nil && !s.t.Failed(); turn++ {
		pause(*calm)
		switch {
		case kills && turn%2 == 0:
			during(&s.kills, func() { s.d.Kill(); s.d.Launch() })
		case random.IntN(2) == 0:
			during(&s.outages, func() { resume := s.proxy.Stall(); pause(time.Second); resume() })
		default:
			during(&s.outages, func() { s.proxy.Down(); pause(time.Second); s.proxy.Up() })
		}
	}
}

// finishTheRest does, with no fault, each piece that faults have cut short every time. On a slow machine there are some.
func (s *soak) finishTheRest() {
	u := s.users[0]
	rig.Eventually(s.t, "Docker is back", func() bool {
		_, err := u.Run(s.t.Context(), api.Run{Command: api.Command{Shell: "true"}, Sandbox: api.Spec{Profile: "machine", User: api.UserSandbox}})
		return err == nil
	})
	for _, piece := range pieces {
		if _, found := s.finished.Load(piece.name); found {
			continue
		}
		ctx, cancel := context.WithTimeout(s.t.Context(), 2*rig.Patience)
		if err := piece.do(ctx, u); err != nil {
			s.t.Errorf("%s, with no fault: %v", piece.name, err)
		}
		cancel()
	}
}

// attempt does one piece of work. Only a fault that overlapped it excuses an error, and only of that fault's kind.
func (s *soak) attempt(u *user) {
	kills, outages := s.kills.Load(), s.outages.Load()
	patience := 2 * rig.Patience
	hangsUp := u.random.IntN(6) == 0
	if hangsUp {
		patience = time.Duration(u.random.Int64N(int64(500 * time.Millisecond)))
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	piece := pieces[u.random.IntN(len(pieces))]
	if u.random.Float64() < *rows {
		piece.name, piece.do = reuseName, reuse
	}

	err := piece.do(ctx, u)

	killed, broken := kills%2 == 1 || s.kills.Load() != kills, outages%2 == 1 || s.outages.Load() != outages
	switch {
	case err == nil:
		s.checked.Add(1)
		s.finished.Store(piece.name, true)
	case hangsUp && errors.Is(err, context.DeadlineExceeded),
		killed && (errors.Is(err, client.ErrUnreachable) || errors.Is(err, client.ErrInterrupted) || endedWithDaemon(err)),
		broken && api.CodeOf(err) == api.CodeEngineUnavailable:
		s.interruptions.Add(1)
		time.Sleep(50 * time.Millisecond)
	default:
		s.t.Errorf("%s (killed: %v, Docker broken: %v): %v", piece.name, killed, broken, err)
	}
}

func endedWithDaemon(err error) bool {
	problem, ok := errors.AsType[*api.Error](err)
	return ok && problem.Code == api.CodeSandboxGone && problem.EndReason == api.EndDaemonStopped
}
