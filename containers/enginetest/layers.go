package enginetest

import (
	"errors"
	"io"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// keptDisk starts a container whose disk outlasts it.
func (s *suite) keptDisk(imageID string) (id string, instance containers.Instance) {
	id = s.newID()
	want := s.policy()
	want.ImageID = imageID
	want.Persist = true
	want.Writable = nil
	want.Disk = &api.Disk{SizeBytes: 64 << 20, Quota: api.QuotaPoliced}
	instance, err := s.engine.Start(s.Context(), containers.NewSpec(id, want))
	s.check(err)
	s.Cleanup(func() { _ = instance.Link().Close() })
	_, err = instance.Link().Setup(s.Context(), containers.NewSetup(want, containers.Image{}))
	s.check(err)
	return id, instance
}

func (s *suite) layers() {
	engine, hasLayers := s.engine.Engine.(containers.Layers)
	if !hasLayers {
		return
	}
	id, instance := s.keptDisk(s.policy().ImageID)
	_, err := instance.Link().WriteFile(s.Context(), "/workspace/a", nil, strings.NewReader("kept"))
	s.check(err)
	freezer := instance.(containers.Freezer)
	s.check(errors.Join(freezer.Thaw(s.Context()), freezer.Freeze(s.Context()), freezer.Freeze(s.Context())))

	for range 2 {
		_, err = engine.Halt(s.Context(), id)
		s.check(err)
	}
	s.await(instance.Link().Done(), "the link ends")
	imageID, err := engine.Commit(s.Context(), id, "first")
	s.check(errors.Join(err, s.engine.Remove(s.Context(), id)))

	if _, err := engine.Halt(s.Context(), id); !errors.Is(err, containers.ErrNoContainer) {
		s.Errorf("Halt() of a container that is gone = %v", err)
	}
	id, instance = s.keptDisk(imageID)
	file, err := instance.Link().ReadFile(s.Context(), "/workspace/a", "", nil)
	s.check(err)
	content, err := io.ReadAll(file)
	layers, listErr := engine.ListLayers(s.Context())
	s.check(errors.Join(err, listErr, file.Close(), s.engine.Remove(s.Context(), id)))
	if string(content) != "kept" || len(layers) != 1 || layers[0].Name != "first" {
		s.Fatalf("the file holds %q, and the layers are %v", content, layers)
	}
	s.check(s.engine.RemoveImage(s.Context(), layers[0].Image))
	if layers, err := engine.ListLayers(s.Context()); err != nil || len(layers) > 0 {
		s.Errorf("after the removal, ListLayers() = %v, %v", layers, err)
	}
}
