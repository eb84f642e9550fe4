package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// maxPulls run at once. The waiters are bounded too, since each is a sandbox under the quotas.
	maxPulls = 4
	// A pull is given up after maxPullTime, or after maxSilence with no step forward.
	maxPullTime = time.Hour
	maxSilence  = 5 * time.Minute
	watchEvery  = 250 * time.Millisecond
)

// pull is one name on its way, and all who wait for it. The store's lock guards what changes.
type pull struct {
	name    containers.ImageName
	spelled string
	first   policy.Owner // who asked first
	created time.Time
	// queued ends when the pull begins, and ctx when it is given up.
	queued, ctx context.Context
	begin       context.CancelFunc
	cancel      context.CancelCauseFunc

	waiters map[policy.Owner]int
	// listed says that some waiter's profile lists the name itself.
	listed   bool
	progress containers.PullProgress
	moved    time.Time

	// The rest is set before done is closed. The image is held until the last waiter has left.
	done    chan struct{}
	image   containers.Image
	release func()
	err     error
}

func (p *pull) begun() bool { return p.queued.Err() != nil }

// join makes the plan's owner a waiter of the name's pull. The caller must call leave.
func (s *Store) join(ctx context.Context, name containers.ImageName, plan *policy.Plan) (*pull, error) {
	for {
		s.mu.Lock()
		p := s.pulls[name]
		if p == nil {
			p = &pull{
				name: name, spelled: plan.Image, first: plan.Caller.Owner(), created: time.Now(),
				waiters: map[policy.Owner]int{}, done: make(chan struct{}),
			}
			p.queued, p.begin = context.WithCancel(context.Background())
			p.ctx, p.cancel = context.WithCancelCause(s.ctx)
			s.pulls[name] = p
		} else if len(p.waiters) == 0 {
			// It was given up, and the engine has yet to stop.
			s.mu.Unlock()
			select {
			case <-p.done:
				continue
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
		p.waiters[plan.Caller.Owner()]++
		p.listed = p.listed || !plan.ImageByPattern
		s.mu.Unlock()
		return p, nil
	}
}

func (s *Store) leave(p *pull, owner policy.Owner) {
	s.mu.Lock()
	p.waiters[owner]--
	if p.waiters[owner] == 0 {
		delete(p.waiters, owner)
	}
	last := len(p.waiters) == 0
	if last && !p.begun() {
		delete(s.pulls, p.name)
	}
	release := p.release
	s.mu.Unlock()
	if !last {
		return
	}
	p.cancel(nil)
	if release != nil {
		release()
	}
}

// await waits for the pull's end. Each waiter stands in its own owner's line, and the
// first whose turn comes begins the pull, so that nobody waits behind another's burst.
func (s *Store) await(ctx context.Context, p *pull, owner policy.Owner) error {
	inLine, leaveLine := context.WithCancel(ctx)
	defer leaveLine()
	defer context.AfterFunc(p.queued, leaveLine)()
	if endTurn, err := s.turns.Enter(inLine, owner); err == nil {
		if err := s.begin(p, endTurn); err != nil {
			return err
		}
	}
	select {
	case <-p.done:
		return p.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// begin spends a turn on the pull, unless that has had one.
func (s *Store) begin(p *pull, endTurn func()) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case p.begun():
		endTurn()
	case s.ctx.Err() != nil:
		endTurn()
		return api.Errorf(api.CodeDraining, "the daemon is stopping; try again once it is back")
	default:
		p.begin()
		p.moved = time.Now()
		s.pulling.Go(func() {
			defer endTurn()
			s.run(p)
		})
	}
	return nil
}

func (s *Store) run(p *pull) {
	// A pull that ended after the waiters looked may have brought it.
	image, release, err := s.Find(p.ctx, p.spelled)
	if errors.Is(err, containers.ErrNoImage) {
		image, release, err = s.fetch(p)
	}
	if err != nil && p.ctx.Err() != nil {
		err = context.Cause(p.ctx)
	}

	s.mu.Lock()
	p.image, p.release, p.err = image, release, err
	abandoned := len(p.waiters) == 0
	delete(s.pulls, p.name)
	close(p.done)
	s.mu.Unlock()
	if abandoned && release != nil {
		release()
	}
	s.wake()
}

// fetch has the engine pull the image, and holds that.
func (s *Store) fetch(p *pull) (containers.Image, func(), error) {
	began := time.Now()
	owned := s.ledger.all()
	pulled, err := s.watchedPull(p)
	if err != nil {
		if p.ctx.Err() != nil {
			err = context.Cause(p.ctx)
		}
		s.LogFor(p.first).WithField("image", p.name.String()).WithError(err).Warn("image not pulled")
		return containers.Image{}, nil, err
	}
	s.Log.WithFields(logrus.Fields{"image": p.name.String(), "size_bytes": pulled.SizeBytes, "seconds": time.Since(began).Seconds()}).Info("image pulled")

	s.mu.Lock()
	release := s.hold(pulled.ID)
	listed := p.listed
	s.mu.Unlock()
	defer release()
	// It may have been ours under another name, and have been removed meanwhile.
	wasOurs := slices.ContainsFunc(owned, func(e entry) bool { return e.ID == pulled.ID })
	// This waits out such a removal, whose end strikes the image from the ledger.
	image, keep, err := s.Find(s.ctx, p.spelled)
	if !listed {
		// Only now, so that a daemon that is killed never claims what somebody else pulls afterwards.
		s.ledger.add(pulled.Image, p.name, pulled.New || wasOurs)
		s.saveLedger()
	}
	if errors.Is(err, containers.ErrNoImage) {
		err = api.Errorf(api.CodeEngineUnavailable, "the image %s was removed just as it had been pulled; try again", p.spelled)
	}
	return image, keep, err
}

func (s *Store) watchedPull(p *pull) (containers.Pulled, error) {
	if err := s.checkRoom(p); err != nil {
		return containers.Pulled{}, err
	}
	watching, stop := context.WithCancel(p.ctx)
	defer stop()
	s.pulling.Go(func() { s.watch(watching, p) })
	return s.Engine.PullImage(p.ctx, containers.Pull{
		Name: p.spelled, Login: s.Config().Registries[p.name.Registry],
		Report: func(progress containers.PullProgress) {
			s.mu.Lock()
			defer s.mu.Unlock()
			p.progress = progress
			p.moved = time.Now()
		},
	})
}

// watch gives the pull up if it takes too long, stands still or fills the disk.
func (s *Store) watch(ctx context.Context, p *pull) {
	began := time.Now()
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.mu.Lock()
		silence := time.Since(p.moved)
		s.mu.Unlock()
		const advice = "the image %s could not be pulled, since %s; check the registry, or pull it by hand"
		if silence >= maxSilence {
			p.cancel(missing(advice, p.spelled, "nothing came for 5 minutes"))
		} else if time.Since(began) >= maxPullTime {
			p.cancel(missing(advice, p.spelled, "it took over an hour"))
		} else if err := s.checkRoom(p); err != nil {
			p.cancel(err)
		}
	}
}

// checkRoom refuses while the engine's disk is under its floor. An engine whose disk is not the daemon's to see has none.
func (s *Store) checkRoom(p *pull) error {
	storage, ok := s.Engine.(containers.Storage)
	if !ok {
		return nil
	}
	space, err := storage.Space()
	if err != nil {
		return api.Errorf(api.CodeEngineUnavailable, "the image %s cannot be pulled, since the free space on this host is not known: %v", p.spelled, err)
	}
	if floor := s.Config().Quotas.DiskFloorBytes; space.FreeBytes < floor {
		return fmt.Errorf("%w: %w", containers.ErrDiskFull, api.Errorf(api.CodeQuotaExceeded,
			"the image %s cannot be pulled: quotas.disk_floor is %d bytes, and the host has only %d free; ask an admin to make room, or to lower quotas.pulled_images",
			p.spelled, floor, space.FreeBytes))
	}
	return nil
}

// Pulls lists the pulls for which a sandbox that the caller sees is waiting. If image is not empty, only that one.
func (s *Store) Pulls(caller policy.Principal, image string) []api.Pull {
	only, _ := containers.ParseImageName(image)
	s.mu.Lock()
	defer s.mu.Unlock()
	list := []api.Pull{}
	for name, p := range s.pulls {
		if (image == "" || name == only) && p.awaitedBy(caller) {
			list = append(list, p.describe())
		}
	}
	slices.SortFunc(list, func(a, b api.Pull) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.Image, b.Image))
	})
	return list
}

func (p *pull) awaitedBy(caller policy.Principal) bool {
	for owner := range p.waiters {
		if caller.Sees(owner) {
			return true
		}
	}
	return false
}

func (p *pull) describe() api.Pull {
	state := api.PullQueued
	if p.begun() {
		state = api.PullPulling
	}
	return api.Pull{
		Image: p.name.String(), State: state, CreatedAt: p.created.UTC(), Layers: p.progress.Layers, LayersDone: p.progress.LayersDone,
		DownloadedBytes: p.progress.DownloadedBytes, TotalBytes: p.progress.TotalBytes,
	}
}
