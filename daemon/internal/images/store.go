// Package images gets each sandbox its image. It pulls one that is missing, once
// for all who want it, and keeps those that it pulled by a pattern under a cap.
package images

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Options are a Store's collaborators.
type Options struct {
	Engine containers.ImageStore
	Config func() *config.Config
	// Needed, if set, says whether a template was made from an image, which then stays.
	Needed func(imageID string) bool
	Log    logrus.FieldLogger
	// LogFor takes the lines that a caller can cause at will, so that it can limit them. If it is nil, Log does.
	LogFor func(policy.Owner) *logrus.Entry
}

// Store is safe for concurrent use.
type Store struct {
	Options
	ledger  *ledger
	turns   *fair.Queue
	woken   chan struct{}
	pulling sync.WaitGroup
	ctx     context.Context
	stop    context.CancelFunc

	// mu may be taken before the ledger's lock.
	mu    sync.Mutex
	pulls map[containers.ImageName]*pull
	// holds counts, by id, those who have looked an image up and have no container on it yet.
	holds map[string]int
	// removal is the one under way, or else the next.
	removal *removal
}

// Open reads the ledger at path. Nothing is removed until Maintain runs.
func Open(path string, options Options) (*Store, error) {
	ledger, err := openLedger(path)
	if err != nil {
		return nil, err
	}
	if options.LogFor == nil {
		options.LogFor = func(policy.Owner) *logrus.Entry { return options.Log.WithFields(nil) }
	}
	s := &Store{
		Options: options, ledger: ledger, turns: fair.NewQueue(maxPulls), woken: make(chan struct{}, 1),
		pulls: map[containers.ImageName]*pull{}, holds: map[string]int{}, removal: newRemoval(),
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Close cancels the pulls that are left, and waits for them. Maintain must have returned.
func (s *Store) Close() error {
	s.mu.Lock()
	s.stop()
	s.mu.Unlock()
	s.pulling.Wait()
	return s.ledger.close()
}

// Get returns a plan's image, and pulls it if it is missing. The image is not removed until release is called.
func (s *Store) Get(ctx context.Context, plan *policy.Plan) (image containers.Image, release func(), err error) {
	image, release, err = s.Find(ctx, plan.Image)
	// With a code, the engine has given its last word.
	if !errors.Is(err, containers.ErrNoImage) || api.CodeOf(err) != "" {
		return image, release, err
	}
	if recipe, ours := containers.BuiltLocally(plan.Image); ours {
		return image, nil, missing(
			"the image %s is not on this host; build it with `sandboxd-build-image %s` (in a checkout: scripts/dev-env %[2]s)", plan.Image, recipe)
	}
	name, ok := containers.ParseImageName(plan.Image)
	if !ok || containers.IsImageID(plan.Image) {
		return image, nil, missing("the image %s is not on this host, and an id cannot be pulled; load it, or list it by a name", plan.Image)
	}

	p, err := s.join(ctx, name, plan)
	if err != nil {
		return image, nil, err
	}
	defer s.leave(p, plan.Caller.Owner())
	if err := s.await(ctx, p, plan.Caller.Owner()); err != nil {
		return image, nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return p.image, s.hold(p.image.ID), nil
}

// missing is the error for an image that the host lacks, through no fault of the engine.
func missing(format string, args ...any) error {
	return fmt.Errorf("%w: %w", containers.ErrNoImage, api.Errorf(api.CodeEngineUnavailable, format, args...))
}

// Find looks an image up, and holds it until release is called. It does not believe an answer that a removal may have overtaken.
func (s *Store) Find(ctx context.Context, name string) (_ containers.Image, release func(), _ error) {
	for {
		s.mu.Lock()
		unfinished := s.removal
		s.mu.Unlock()
		image, err := s.Engine.FindImage(ctx, name)
		if err != nil {
			return image, nil, err
		}

		s.mu.Lock()
		rival := unfinished.of(image.ID)
		if rival == nil {
			release := s.hold(image.ID)
			s.mu.Unlock()
			return image, release, nil
		}
		s.mu.Unlock()
		select {
		case <-rival.done:
		case <-ctx.Done():
			return image, nil, ctx.Err()
		}
	}
}

// hold needs s.mu, and release takes it. A hold counts as a use.
func (s *Store) hold(id string) (release func()) {
	s.holds[id]++
	s.ledger.touch(id)
	return sync.OnceFunc(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.holds[id]--
		if s.holds[id] == 0 {
			delete(s.holds, id)
		}
	})
}
