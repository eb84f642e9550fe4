package images

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/containers"
)

const (
	// tidyEvery is how soon the end of a container, or a lower cap, is noticed.
	tidyEvery = 10 * time.Second
	// auditEvery is how soon, under the cap, it is noticed that an image has gone or been claimed.
	auditEvery = 5 * time.Minute
)

// removal is one attempt to remove an image. They come one at a time and form a chain, from which
// a lookup learns of all that overlapped it. The store's lock guards it.
type removal struct {
	id   string // empty until it begins
	done chan struct{}
	next *removal
}

func newRemoval() *removal { return &removal{done: make(chan struct{})} }

// of returns the first removal of an image from this one on, or nil.
func (r *removal) of(id string) *removal {
	for r != nil && r.id != id {
		r = r.next
	}
	return r
}

// Maintain keeps the pulled images under their cap, until ctx ends.
func (s *Store) Maintain(ctx context.Context) {
	ticker := time.NewTicker(tidyEvery)
	defer ticker.Stop()
	var audited time.Time
	for failing := false; ; {
		if s.overCap() || time.Since(audited) >= auditEvery {
			audited = time.Now()
			err := s.tidy(ctx)
			if err != nil && !failing && ctx.Err() == nil {
				s.Log.WithError(err).Warn("cannot tidy the pulled images; trying again until it works")
			}
			failing = err != nil
		}
		s.saveLedger()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.woken:
		}
	}
}

func (s *Store) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

func (s *Store) saveLedger() {
	if err := s.ledger.save(); err != nil {
		s.Log.WithError(err).Warn("cannot write the list of pulled images")
	}
}

func (s *Store) overCap() bool { return s.ledger.sizeBytes() > s.Config().Quotas.PulledImageBytes }

func (s *Store) tidy(ctx context.Context) error {
	if len(s.ledger.all()) == 0 {
		return nil
	}
	listed, err := s.listedIDs(ctx)
	if err != nil {
		return err
	}
	// First strike out what no longer counts, so that no image goes to make room for that.
	for _, e := range s.ledger.all() {
		err := s.ifUnused(e, func(e entry) error {
			_, _, err := s.stillOurs(ctx, e, listed)
			return err
		})
		if err != nil {
			return err
		}
	}
	var failure error
	for _, e := range s.ledger.all() {
		if !s.overCap() || ctx.Err() != nil {
			break
		}
		err := s.ifUnused(e, func(e entry) error { return s.remove(ctx, e, listed) })
		if containers.Temporary(err) {
			return err
		} else if err != nil {
			failure = err // one that the engine will not remove does not save the rest
		}
	}
	return failure
}

// listedIDs returns the images that profiles list one by one, which their operator counts on.
func (s *Store) listedIDs(ctx context.Context) (map[string]bool, error) {
	ids := map[string]bool{}
	for _, profile := range s.Config().Profiles {
		for _, name := range profile.NamedImages() {
			image, err := s.Engine.FindImage(ctx, name)
			if err != nil && !errors.Is(err, containers.ErrNoImage) {
				return nil, err
			}
			ids[image.ID] = true
		}
	}
	return ids, nil
}

// ifUnused calls act, unless the image is held or has been used since e was read. Nobody gets the image meanwhile.
func (s *Store) ifUnused(e entry, act func(entry) error) error {
	s.mu.Lock()
	current := s.ledger.get(e.ID)
	if s.holds[e.ID] > 0 || !current.UsedAt.Equal(e.UsedAt) {
		s.mu.Unlock()
		return nil
	}
	s.removal.id = e.ID
	s.mu.Unlock()

	err := act(current)

	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.removal.done)
	s.removal.next = newRemoval()
	s.removal = s.removal.next
	return err
}

// stillOurs strikes an image from the ledger if it is gone, or if somebody has claimed it by a name or in a profile.
func (s *Store) stillOurs(ctx context.Context, e entry, listed map[string]bool) (image containers.Image, ours bool, err error) {
	image, err = s.Engine.FindImage(ctx, e.ID)
	if errors.Is(err, containers.ErrNoImage) {
		s.ledger.forget(e.ID)
		return image, false, nil
	} else if err != nil {
		return image, false, err
	}
	others := slices.DeleteFunc(slices.Clone(image.Names), e.accountsFor)
	if len(others) == 0 && !listed[e.ID] {
		return image, true, nil
	}
	// The name may come from a pull of our own that has yet to be entered.
	if !s.isPulling(others) {
		s.ledger.forget(e.ID)
	}
	return image, false, nil
}

func (s *Store) isPulling(names []containers.ImageName) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.pulls {
		if slices.Contains(names, name) {
			return true
		}
	}
	return false
}

func (s *Store) remove(ctx context.Context, e entry, listed map[string]bool) error {
	image, ours, err := s.stillOurs(ctx, e, listed)
	if !ours || s.Needed != nil && s.Needed(e.ID) {
		return err
	}
	err = s.Engine.RemoveImage(ctx, image)
	if errors.Is(err, containers.ErrImageInUse) {
		s.ledger.touch(e.ID)
		return nil
	} else if err != nil {
		return err
	}
	s.ledger.forget(e.ID)
	// At once, or a restart would take the same image for ours after somebody else had pulled it.
	s.saveLedger()
	s.Log.WithFields(logrus.Fields{"image": e.Names, "size_bytes": e.SizeBytes}).Info("pulled image removed")
	return nil
}
