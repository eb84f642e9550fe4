package sandboxes

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

const (
	// maxUses bounds what could pile up in a container unseen by the evidence.
	maxUses = 1000
	// usedLifetime is how long a used container waits for its owner, in a place that could serve anybody.
	usedLifetime = time.Minute
)

// history is whom a container has served. Only they may have it again.
type history struct {
	owner      policy.Owner
	policyHash string
	uses       int
}

// admits says whether a container with this history may serve a plan.
func (b *machine) admits(plan *policy.Plan) bool {
	if b.history.uses == 0 {
		return true
	}
	return b.history.owner == plan.Caller.Owner() && b.history.policyHash == policy.Hash(plan.Policy(b.image))
}

// mayScrub needs both locks, and is for a running sandbox. It says whether its container is worth a scrub if it ends now.
func (s *Sandbox) mayScrub(reason api.EndReason) bool {
	box := s.machine
	switch {
	case !s.plan.Reuses() || s.request.Cold || s.origin.Root != nil:
		return false
	case !slices.Contains([]api.EndReason{api.EndFinished, api.EndDeleted, api.EndUntethered}, reason):
		return false
	case s.leases > s.pins || s.record.Paused: // whoever holds a lease could reach the next sandbox through it
		return false
	case s.manager.Engine.Describe().InCluster() && time.Since(box.started) > pooledAge:
		return false
	case box.history.policyHash != s.record.PolicyHash: // its network was changed
		return false
	}
	return box.history.uses < maxUses && s.manager.wouldKeep(s.plan, box)
}

// wouldKeep needs m.mu.
func (m *Manager) wouldKeep(plan *policy.Plan, box *machine) bool {
	return !m.draining && !box.outdated.Load() && m.Config().Profiles[plan.Profile.Name] == plan.Profile
}

// scrubAtEnd says whether the container of a sandbox that has ended went back to the pool. If not, it cuts the link.
func (s *Sandbox) scrubAtEnd() bool {
	if !s.scrubs {
		return false
	}
	clean := s.scrub()
	m := s.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := clean && m.wouldKeep(s.plan, s.machine)
	if kept {
		s.disown()
		m.pool.booked[s.machine.id] = true
		m.shelve(&spare{machine: s.machine, plan: s.plan.Bare(), shape: s.request.shape(), expires: time.Now().Add(usedLifetime)})
	} else {
		s.cut()
	}
	// In one step, so that whoever waits at the quotas gets this container.
	m.stopLingering(s)
	m.noteVacancy()
	return kept
}

// scrub says whether the container is as a new one would be.
func (s *Sandbox) scrub() bool {
	box := s.machine
	select {
	case s.controls <- struct{}{}: // for good
	default:
		return false // it is being paused or saved
	}
	box.gate.Store(nil)
	box.warmed = nil
	evidence, err := box.link.Scrub(s.manager.pool.ctx)
	if err != nil {
		return false
	}
	if changed := box.report.Evidence.Changes(evidence); changed != nil {
		s.manager.LogFor(s.Owner()).WithField("sandbox_id", s.ID).WithField("changed", strings.Join(changed, ", ")).
			Info("a container is not as it was after its scrub, so it is removed")
		return false
	}
	if outside, ok := box.instance.(containers.Outside); ok {
		outside.RestartUsage()
	}
	return box.equip(s.manager.pool.ctx, s.plan.Policy(box.image), templates.Content{}) == nil
}

// awaitScrub is for a sandbox that has ended. It waits a bounded time, so that the next request
// finds the container in the pool, and this one can say what became of it.
func (s *Sandbox) awaitScrub(ctx context.Context) {
	if !s.scrubs {
		return
	}
	select {
	case <-s.gone:
	case <-s.linked.Done():
	case <-ctx.Done():
	case <-time.After(cleanupPatience):
	}
}
