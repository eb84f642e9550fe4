//go:build integration && kube

package kube_test

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

var (
	length = flag.Duration("soak", 2*time.Minute, "how long to soak")
	seed   = flag.Uint64("seed", 1, "the seed of the work and the faults")
)

const soakConfig = `profiles:
  default: {pool: 2, images: []}
  reusing: {pool: 2, reuse: owner}
  machine: {pool: 1, limits: {disk: 64MiB}, disk_quota: policed, allow_root: true, user: root}`

type soak struct {
	t *testing.T
	d *rig.Daemon
	// faults is odd from the start of one until its effects are over.
	faults               atomic.Int64
	checked, interrupted atomic.Int64
}

func TestSoakOnPodsGivesNoWrongAnswerAndLeavesNoPod(t *testing.T) {
	s := &soak{t: t, d: rig.Start(t, rig.Options{Config: soakConfig})}
	ctx, stop := context.WithTimeout(t.Context(), *length)
	defer stop()
	var workers sync.WaitGroup
	for i := range uint64(3) {
		random := rand.New(rand.NewPCG(*seed, i))
		workers.Go(func() {
			for ctx.Err() == nil {
				s.work(random)
			}
		})
	}

	for random := rand.New(rand.NewPCG(*seed, 99)); ctx.Err() == nil; {
		time.Sleep(time.Duration(5+random.IntN(15)) * time.Second)
		s.fault(random)
	}
	workers.Wait()

	s.d.Stop() // and the rig fails the test if a pod is left
	t.Logf("%d answers checked, %d pieces of work cut short, %d faults", s.checked.Load(), s.interrupted.Load(), s.faults.Load()/2)
	if s.checked.Load() == 0 {
		t.Error("no work came to its end")
	}
}

func (s *soak) fault(random *rand.Rand) {
	s.faults.Add(1)
	defer s.faults.Add(1)
	pods := s.d.Containers()
	if len(pods) == 0 || random.IntN(2) == 0 {
		s.d.Kill()
		s.d.Launch()
		return
	}
	// It may have gone by itself meanwhile.
	_ = exec.Command("kubectl", "--namespace", rig.Namespace, "delete", "pod", pods[random.IntN(len(pods))]).Run()
}

// work allows a failure only beside a fault, and a wrong answer never.
func (s *soak) work(random *rand.Rand) {
	before := s.faults.Load()
	word := fmt.Sprint(random.Uint64())
	spec := api.Spec{Profile: []string{"default", "reusing", "reusing", "machine"}[random.IntN(4)]}
	piece := []func(api.Spec, string) (api.Result, error){s.run, s.session}[random.IntN(2)]

	result, err := piece(spec, word)

	disturbed := before%2 == 1 || s.faults.Load() != before
	switch {
	case err == nil && result.Outcome == api.OutcomeExited && *result.ExitCode == 0 && result.Stdout == "f\n"+word:
		s.checked.Add(1)
	case disturbed && (err != nil || result.Outcome == api.OutcomeSandboxLost):
		s.interrupted.Add(1)
		time.Sleep(100 * time.Millisecond)
	default:
		s.t.Errorf("%s gave %+v, %v", spec.Profile, result, err)
	}
}

// showAll prints what the workspace holds, so that a trace of another sandbox shows.
var showAll = api.Command{Shell: "ls -A; cat f; touch trace"}

func (s *soak) run(spec api.Spec, word string) (api.Result, error) {
	command := showAll
	command.Shell = "printf " + word + " >f; " + command.Shell
	return s.d.Run(s.t.Context(), api.Run{Sandbox: spec, Command: command})
}

func (s *soak) session(spec api.Spec, word string) (result api.Result, err error) {
	ctx := s.t.Context()
	sandbox, err := s.d.Create(ctx, spec)
	if err != nil {
		return result, err
	}
	defer func() { _, _ = s.d.Delete(ctx, sandbox.ID) }() // or the daemon's stop takes it
	if _, err := s.d.WriteFile(ctx, sandbox.ID, "f", "", strings.NewReader(word)); err != nil {
		return result, err
	}
	return s.d.Exec(ctx, sandbox.ID, showAll)
}
