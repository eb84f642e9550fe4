package sandboxes

import (
	"errors"
	"fmt"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/attest"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// order is what it takes, beside a shape, to make a spare.
type order struct {
	id       string
	template templates.Key
}

// addSpare takes a spare from starting to ready, or has what was made of it removed.
func (m *Manager) addSpare(s *spare, order order) {
	made, err := m.makeSpare(s, order)
	if err == nil {
		m.warmFirst(s)
	} else if s.machine != nil {
		_ = s.link.Close()
	}

	m.mu.Lock()
	delete(m.pool.starting, s)
	m.noteRefill(s.shape, err)
	if err == nil {
		m.shelve(s)
	} else if !made {
		delete(m.pool.booked, order.id)
	}
	m.tendPool()
	m.mu.Unlock()

	if err != nil && made {
		m.discard(order.id, s.machine)
	}
	if err != nil && s.origin != nil {
		s.origin.Close()
	}
}

// makeSpare says whether the engine may have made anything.
func (m *Manager) makeSpare(s *spare, order order) (made bool, err error) {
	ctx := m.pool.ctx
	image, release, err := m.findSpareImage(s, order.template)
	if err != nil {
		return false, fmt.Errorf("look up %s: %w", s.plan.Image, err)
	}
	defer release()
	strongest, err := m.strongestQuota(ctx, s.plan)
	if err == nil {
		err = s.plan.Settle(image, strongest)
	}
	if err == nil && s.plan.Limits.DiskBytes > 0 {
		err = m.CheckFloor()
	}
	if err != nil {
		return false, err
	}
	want := s.plan.Policy(image)
	s.machine, err = m.start(ctx, s.plan, order.id, image, want)
	if err != nil {
		return true, err
	}
	if err := attest.Failure(s.attest(want)); err != nil {
		return true, err
	}
	var content templates.Content
	if s.origin != nil {
		content.Root = s.origin.Root
	}
	return true, s.equip(ctx, want, content)
}

// findSpareImage never pulls: that waits for a caller who wants the image.
func (m *Manager) findSpareImage(s *spare, template templates.Key) (image containers.Image, release func(), err error) {
	if s.shape.layer == "" {
		return m.Images.Find(m.pool.ctx, s.plan.Image)
	}
	s.origin, err = m.Templates.Use(template)
	if err != nil {
		return image, nil, err
	}
	if s.origin.Root == nil || s.origin.Root.ImageID != s.shape.layer {
		return image, nil, errors.New("the template has been replaced")
	}
	image, err = s.origin.RootImage(m.pool.ctx)
	return image, func() {}, err
}

// noteRefill needs m.mu. It logs the first of a run of failures, and each failed attestation.
func (m *Manager) noteRefill(made shape, err error) {
	profile := made.profile
	log := m.Log.WithField("profile", profile.Name)
	if m.pool.ctx.Err() != nil {
		return
	}
	if api.CodeOf(err) == api.CodeAttestationFailed {
		log.WithError(err).Error("a container for the pool failed attestation")
	}
	if made != defaultShape(profile) {
		if err != nil { // those who asked for it get the error themselves
			delete(m.pool.demands[profile], made)
		}
		return
	}
	_, wasFailing := m.pool.failed[profile.Name]
	switch {
	case err == nil && wasFailing:
		log.Info("the pool fills again")
	case err != nil && !wasFailing && api.CodeOf(err) != api.CodeAttestationFailed:
		log.WithError(err).Warn("cannot start a container for the pool, so this profile's sandboxes start cold; trying again until it works")
	}
	delete(m.pool.failed, profile.Name)
	if err != nil {
		m.pool.failed[profile.Name] = time.Now()
	}
}
