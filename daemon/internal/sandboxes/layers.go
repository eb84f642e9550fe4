package sandboxes

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// A commit is quick, but keeps what lower layers have and the disk has since deleted. So a root is
// rebuilt as one layer when it would have too many, or twice the size of its first and a little more.
const (
	maxLayers  = 8
	spareBytes = 16 << 20
	// mostLayers bounds those of a root that cannot be rebuilt. Docker starts no image with more than about 125, its base's included.
	mostLayers = 50
)

// startingRoot returns what lies under the sandbox's disk. It has no layer unless that is a template's.
func (s *Sandbox) startingRoot() templates.Root {
	image := s.machine.image
	root := templates.Root{
		ImageID: image.ID, Base: templates.Base{ID: image.ID, Env: image.Env, Volumes: image.Volumes, WorkingDir: image.WorkingDir},
	}
	if s.origin.Root != nil {
		root = *s.origin.Root
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	root.SavedBy = s.plan.User().Name
	return root
}

func worthRebuilding(under templates.Root, addedBytes int64) bool {
	if len(under.Layers) == 0 {
		return false
	}
	return len(under.Layers) >= maxLayers || under.LayerBytes()+addedBytes > 2*under.Layers[0].SizeBytes+spareBytes
}

func (s *Sandbox) captureDisk(ctx context.Context, draft *templates.Draft) error {
	box := s.machine
	if err := box.freeze(ctx); err != nil {
		return err
	}
	most := 2 * s.diskBytes
	used, err := box.disk.Measure(ctx, most)
	if err != nil && api.CodeOf(err) == "" && ctx.Err() == nil { // the meter's link, and not the sandbox's
		return api.Errorf(api.CodeInternal, "the sandbox's disk cannot be measured: %v", err)
	}
	if err != nil {
		return err
	}
	if used.Bytes > most {
		return api.TooLarge("the sandbox's disk", used.Bytes, s.diskBytes)
	}
	under := s.startingRoot()
	first := func() error { return s.stack(ctx, draft, under, used.FilledBytes) }
	second := func() error { return s.rebuild(ctx, draft, under) }
	rebuilding := used.LargeHoles || worthRebuilding(under, used.FilledBytes)
	if rebuilding {
		first, second = second, first
	}
	err = draft.Attempt(first)
	// A rebuild takes no more room than a commit, and a commit needs no meter and no base.
	tooLarge := api.CodeOf(err) == api.CodeQuotaExceeded
	otherMayWork := rebuilding && !tooLarge || !rebuilding && tooLarge && len(under.Layers) > 0
	if err == nil || !otherMayWork || containers.Temporary(err) || ctx.Err() != nil {
		return err
	}
	if failure := second(); failure == nil || errors.Is(err, containers.ErrNoImage) {
		return failure
	}
	return err
}

// stack gives the draft one more layer, of addedBytes, on the root that is under the disk.
func (s *Sandbox) stack(ctx context.Context, draft *templates.Draft, root templates.Root, addedBytes int64) (err error) {
	m := s.manager
	if len(root.Layers) >= mostLayers {
		return api.Errorf(api.CodeConflict, "the disk lies on %d layers, which could not be rebuilt as one", mostLayers)
	}
	if err := draft.Grow(root.LayerBytes() + addedBytes); err != nil {
		return err
	}
	if err := m.warden.Reserve(addedBytes, draft.Room.FloorBytes); err != nil {
		return err
	}
	defer m.warden.Unreserve(addedBytes)
	layer := templates.Layer{Name: draft.NewLayer(), SizeBytes: addedBytes}
	root.Layers = append(slices.Clone(root.Layers), layer)
	root.ImageID, err = m.Engine.(containers.Layers).Commit(ctx, s.ID, layer.Name)
	draft.Root = &root
	return err
}

// rebuild gives the draft a root of one layer.
func (s *Sandbox) rebuild(ctx context.Context, draft *templates.Draft, root templates.Root) (err error) {
	warden := s.manager.warden
	layer := templates.Layer{Name: draft.NewLayer()}
	defer func() { warden.Unreserve(layer.SizeBytes) }()
	count := func(bytes int64) error {
		if err := warden.Reserve(bytes, draft.Room.FloorBytes); err != nil {
			return err
		}
		layer.SizeBytes += bytes
		return draft.Grow(bytes)
	}
	root.ImageID, err = s.machine.disk.(containers.Rebuilder).Rebuild(ctx, containers.Rebuild{
		Layer: layer.Name, BaseID: root.Base.ID, Count: count,
		KeepHoles: func(archive io.Reader) error { return draft.Pack(templates.Part{Path: "/"}, archive) },
	})
	root.Layers = []templates.Layer{layer}
	draft.Root = &root
	return err
}
