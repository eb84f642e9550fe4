package enginetest

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
)

// Registry is one of the test's own, from which a [Subject] can pull.
type Registry struct {
	Host string
	// Login is what it asks for.
	Login *containers.Login
	// Publish makes one new image of 1 MiB or more, whose WORKDIR is /testbed, under each REPOSITORY:TAG.
	Publish func(names ...string)
	// Stall holds up every download from now on, once some of it has come.
	Stall func()
}

func (s *suite) pull(ctx context.Context, from Registry, name string, report func(containers.PullProgress)) (containers.Pulled, error) {
	if report == nil {
		report = func(containers.PullProgress) {}
	}
	return s.engine.PullImage(ctx, containers.Pull{Name: from.Host + "/" + name, Login: from.Login, Report: report})
}

func (s *suite) wantNoImage(name string) {
	s.Helper()
	if _, err := s.engine.FindImage(s.Context(), name); !errors.Is(err, containers.ErrNoImage) {
		s.Errorf("FindImage(%s) = %v, want no such image", name, err)
	}
}

func (s *suite) pulls() {
	registry := s.engine.NewRegistry()
	registry.Publish("a:1", "b/c:2")
	var last containers.PullProgress

	first, err := s.pull(s.Context(), registry, "a:1", func(progress containers.PullProgress) { last = progress })
	s.check(err)
	second, err := s.pull(s.Context(), registry, "b/c:2", nil)
	s.check(err)

	if !first.New || second.New || first.ID != second.ID || first.SizeBytes < 1<<20 || first.WorkingDir != "/testbed" {
		s.Errorf("one image under two names came as %+v and %+v", first, second)
	}
	if last.Layers != 1 || last.LayersDone != 1 || last.DownloadedBytes != last.TotalBytes {
		s.Errorf("the last progress was %+v", last)
	}
	byID, err := s.engine.FindImage(s.Context(), first.ID)
	s.check(err)
	for _, name := range []containers.ImageName{{Registry: registry.Host, Path: "a", Tag: "1"}, {Registry: registry.Host, Path: "b/c", Tag: "2"}} {
		if !slices.Contains(byID.Names, name) {
			s.Errorf("its names %v lack %v", byID.Names, name)
		}
	}
	// What a pattern lets through is never taken for the start of an id.
	start := strings.TrimPrefix(first.ID, "sha256:")[:12]
	s.wantNoImage(start + ":latest")
	s.wantNoImage(registry.Host + "/other:" + start)
}

func (s *suite) failedPulls() {
	registry := s.engine.NewRegistry()
	registry.Publish("a:1")

	for _, name := range []string{"a:2", "b:1", "a@sha256:" + strings.Repeat("0", 64)} {
		if _, err := s.pull(s.Context(), registry, name, nil); api.CodeOf(err) != api.CodeImageNotFound || containers.Temporary(err) {
			s.Errorf("the pull of %s = %v", name, err)
		}
	}
	const wrong = "not-the-password"
	for _, login := range []*containers.Login{nil, {Username: registry.Login.Username, Password: func() string { return wrong }}} {
		stranger := registry
		stranger.Login = login
		if _, err := s.pull(s.Context(), stranger, "a:1", nil); api.CodeOf(err) == "" || containers.Temporary(err) || strings.Contains(err.Error(), wrong) {
			s.Errorf("a pull with the login %v = %v", login, err)
		}
	}
	registry.Stall()
	ctx, hangUp := context.WithTimeout(s.Context(), patience)
	defer hangUp()
	_, err := s.pull(ctx, registry, "a:1", func(progress containers.PullProgress) {
		if progress.DownloadedBytes > 0 {
			hangUp()
		}
	})
	if !errors.Is(err, context.Canceled) {
		s.Errorf("a pull that was given up = %v", err)
	}

	s.wantNoImage(registry.Host + "/a:1")
}

func (s *suite) imageRemoval() {
	registry := s.engine.NewRegistry()
	registry.Publish("a:1", "a:2", "b:1")
	first, err := s.pull(s.Context(), registry, "a:1", nil)
	s.check(err)
	_, err = s.pull(s.Context(), registry, "a:2", nil)
	s.check(err)
	whole, err := s.pull(s.Context(), registry, "b:1", nil)
	s.check(err)
	wantKept := func(seen containers.Image, why string) {
		err := s.engine.RemoveImage(s.Context(), seen)
		now, _ := s.engine.FindImage(s.Context(), whole.ID)
		if !errors.Is(err, containers.ErrImageInUse) || len(now.Names) != len(whole.Names) {
			s.Fatalf("when %s, RemoveImage() = %v and leaves the names %v", why, err, now.Names)
		}
	}

	wantKept(first.Image, "it has gained a name")
	id, want := s.newID(), s.policy()
	want.ImageID = whole.ID
	instance, err := s.engine.Start(s.Context(), containers.NewSpec(id, want))
	s.check(err)
	defer instance.Link().Close()
	wantKept(whole.Image, "a container uses it")
	s.check(s.engine.Remove(s.Context(), id))

	s.check(s.engine.RemoveImage(s.Context(), whole.Image))
	s.wantNoImage(whole.ID)
	s.wantNoImage(registry.Host + "/a:1")
	s.check(s.engine.RemoveImage(s.Context(), whole.Image))
}
