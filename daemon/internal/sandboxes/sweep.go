package sandboxes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

const (
	sweepInterval = 10 * time.Second
	sweepRetry    = time.Second
	sweepWidth    = 8
	// sweepPatience is how long a caller waits for the first sweep, and strayPatience how long that waits for one container.
	sweepPatience = 10 * time.Second
	strayPatience = 5 * time.Second
)

// ErrStuck marks the error of a sweep that did all but remove some containers.
var ErrStuck = errors.New("a container could not be removed")

var errPutOff = errors.New("put off, since the removal of another container hung")

// Stuck is a container whose last removal failed. The manager keeps trying.
type Stuck struct {
	containers.Listed
	Reason string
}

// Swept is closed once the engine has listed what an earlier daemon left, and has been told to remove it.
func (m *Manager) Swept() <-chan struct{} { return m.swept }

// AwaitSweep returns nil once there has been a first sweep, trying one if need be.
func (m *Manager) AwaitSweep(ctx context.Context) error {
	if isClosed(m.swept) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, sweepPatience)
	defer cancel()
	err := m.sweep(ctx, m.swept)
	switch {
	case isClosed(m.swept):
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return api.Errorf(api.CodeEngineUnavailable, "%s has yet to confirm that nothing is left of the last run; check that it is healthy", m.engineName)
	}
	return err
}

// Sweep removes this instance's containers that no sandbox accounts for: what an
// earlier daemon left, and what the engine made after we had given up on a call.
// One that will not go holds up no work, since nothing runs in it without its link.
func (m *Manager) Sweep(ctx context.Context) error { return m.sweep(ctx, nil) }

// sweep with a needless is one that work waits for. It does nothing if that is closed before its turn comes.
func (m *Manager) sweep(ctx context.Context, needless <-chan struct{}) error {
	select {
	case m.sweeping <- struct{}{}:
		defer func() { <-m.sweeping }()
	case <-needless:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
	listed, err := m.Engine.List(ctx)
	if err != nil {
		return err
	}
	failures := m.removeStrays(ctx, listed, needless != nil)
	if err := ctx.Err(); err != nil {
		return err
	}
	m.settleInherited(failures)
	if !isClosed(m.swept) {
		m.beginRescues()
		close(m.swept)
	}
	for container, failure := range failures {
		err = errors.Join(err, fmt.Errorf("%w: %s: %w", ErrStuck, container.ContainerID, failure))
	}
	return err
}

// removeStrays, if hurried, leaves the rest to the next sweep once one removal has hung.
func (m *Manager) removeStrays(ctx context.Context, listed []containers.Listed, hurried bool) map[containers.Listed]error {
	var hung atomic.Bool
	var mu sync.Mutex
	failures := map[containers.Listed]error{}
	var removals errgroup.Group
	removals.SetLimit(sweepWidth)
	if engine := m.Engine.Describe(); engine.InCluster() {
		removals.SetLimit(engine.Width)
	}
	for _, container := range listed {
		if m.accountsFor(container.SandboxID) {
			continue
		}
		removals.Go(func() error {
			err := errPutOff
			if !hurried {
				err = m.Engine.RemoveListed(ctx, container)
			} else if !hung.Load() {
				err = m.removeInAHurry(ctx, container, &hung)
			}
			if err != nil {
				mu.Lock()
				defer mu.Unlock()
				failures[container] = err
			}
			return nil
		})
	}
	_ = removals.Wait()
	return failures
}

func (m *Manager) removeInAHurry(ctx context.Context, container containers.Listed, hung *atomic.Bool) error {
	ctx, cancel := context.WithTimeout(ctx, strayPatience)
	defer cancel()
	err := m.Engine.RemoveListed(ctx, container)
	if ctx.Err() != nil {
		hung.Store(true)
	}
	return err
}

// accountsFor says whether something else will remove the sandbox's container.
// An id is on the books before its container is made, and until after it is removed.
func (m *Manager) accountsFor(id string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.pool.booked[id] || m.live.byID[id] != nil && m.inherited[id] == nil
}

// settleInherited records what a sweep has found out about the sandboxes of an earlier daemon.
func (m *Manager) settleInherited(failures map[containers.Listed]error) {
	// A container that has served again is labelled with its first sandbox.
	bySandbox, byContainer := map[string]error{}, map[string]error{}
	var strays []Stuck
	for container, err := range failures {
		bySandbox[container.SandboxID] = err
		byContainer[container.ContainerID] = err
		strays = append(strays, Stuck{container, containers.Reason(err)})
	}
	m.mu.Lock()
	m.strays = strays
	inherited := slices.Collect(maps.Values(m.inherited))
	m.mu.Unlock()
	for _, s := range inherited {
		if err := cmp.Or(bySandbox[s.ID], byContainer[s.Describe().ContainerID]); err != nil {
			s.noteFailure(err)
		} else {
			s.finish(api.Cleanup{ContainerRemoved: true})
		}
	}
}

// Stuck returns the containers that the engine has failed to remove, by id.
func (m *Manager) Stuck() []Stuck {
	m.mu.Lock()
	defer m.mu.Unlock()
	stuck := slices.AppendSeq(slices.Clone(m.strays), maps.Values(m.failing))
	slices.SortFunc(stuck, func(a, b Stuck) int { return strings.Compare(a.SandboxID, b.SandboxID) })
	return stuck
}

// Maintain sweeps, prunes and keeps the pool until ctx ends.
func (m *Manager) Maintain(ctx context.Context) {
	if !m.startFilling() {
		return
	}
	var failing bool
	pause := sweepRetry
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		cutoff := time.Now().Add(-m.Config().Retention)
		needless := m.swept
		if isClosed(needless) {
			needless = nil
		}
		sweepErr := m.sweep(ctx, needless)
		err := errors.Join(sweepErr, m.Registry.Prune(cutoff), m.Events.Prune(cutoff))
		switch {
		case ctx.Err() != nil:
		case err != nil && !failing:
			m.Log.WithError(err).Warn("cannot reconcile; trying again until it works")
		case err == nil && failing:
			m.Log.Info("reconciled")
		}
		failing = err != nil

		engineAnswers := sweepErr == nil || errors.Is(sweepErr, ErrStuck)
		if engineAnswers {
			m.dropStaleImages(ctx)
		}
		pause = sweepInterval
		if !engineAnswers {
			pause = sweepRetry
		} else if failing {
			pause = longestRetry
		}
	}
}
