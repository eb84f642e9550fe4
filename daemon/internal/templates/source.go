package templates

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// readBytes is about what reading a part takes of the daemon's memory.
const readBytes = 6 << 20

// Source is a template's content, which stays whole until Close, whatever becomes of the template.
type Source struct {
	Content
	// Name is the template's, and "" for a fork's.
	Name string
	// Close can be repeated.
	Close func()

	store *Store
}

// source needs something else to keep the content's pieces meanwhile.
func (s *Store) source(name string, content Content) *Source {
	s.pin(content.pieces()...)
	return &Source{Content: content, Name: name, store: s, Close: sync.OnceFunc(func() { s.unpin(content.pieces()...) })}
}

// Use opens a template.
func (s *Store) Use(key Key) (*Source, error) {
	s.changing.RLock()
	defer s.changing.RUnlock()
	record, err := s.Get(key)
	if err != nil {
		return nil, err
	}
	return s.source(key.Name, record.Content), nil
}

// UseLatest is Use, once any save to the key that is under way has ended.
func (s *Store) UseLatest(ctx context.Context, key Key) (*Source, error) {
	release, err := s.byKey.Take(ctx, key)
	if err != nil {
		return nil, err
	}
	defer release()
	return s.Use(key)
}

// Share returns the same content, to be closed apart.
func (s *Source) Share() *Source { return s.store.source(s.Name, s.Content) }

// RootImage returns the image of a source that has a Root, with the settings of its base.
func (s *Source) RootImage(ctx context.Context) (containers.Image, error) {
	image, err := s.store.Engine.FindImage(ctx, s.Root.ImageID)
	if errors.Is(err, containers.ErrNoImage) {
		return image, api.Errorf(api.CodeTemplateNotFound,
			"the image of the template %q has been removed from this host, as `docker image prune --all` does; delete the template, and make it again", s.Name)
	}
	image.Env = s.Root.Base.Env
	image.Volumes = s.Root.Base.Volumes
	image.WorkingDir = s.Root.Base.WorkingDir
	image.SavedBy = s.Root.SavedBy
	return image, err
}

// Read passes a part's tar to use. The memory counts against owner, whose sandboxes bound it.
func (s *Source) Read(owner policy.Owner, part Part, use func(archive io.Reader) error) error {
	if part.File == "" {
		return use(strings.NewReader(strings.Repeat("\x00", emptyTarBytes)))
	}
	memory := s.store.Budget.Open(owner)
	defer memory.Close()
	memory.Overdraw(readBytes)
	file, err := os.Open(filepath.Join(s.store.dir, part.File))
	if err != nil {
		return s.damaged(err)
	}
	defer file.Close()
	decoder, err := zstd.NewReader(file, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes))
	if err != nil {
		return err
	}
	defer decoder.Close()
	if info, err := file.Stat(); err != nil || info.Size() != part.SizeBytes {
		return s.damaged(errors.Join(err, io.ErrUnexpectedEOF))
	}
	return use(partReader{decoder, s})
}

func (s *Source) damaged(cause error) error {
	return api.Errorf(api.CodeStoreUnavailable, "the template %q is damaged (%v); delete it, and make it again", s.Name, cause)
}

type partReader struct {
	io.Reader
	source *Source
}

func (r partReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		return n, r.source.damaged(err)
	}
	return n, err
}
