package templates

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/containers"
)

const (
	filePrefix = "part-"
	// tidyEvery is how soon an image goes that a container had held, or that the engine finished for a daemon that had died.
	tidyEvery = 10 * time.Second
)

func (s *Store) pin(pieces ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, piece := range pieces {
		s.uses[piece]++
	}
}

// unpin removes the files that nothing needs any more, and has Maintain see to the layers.
func (s *Store) unpin(pieces ...string) {
	var unused []string
	s.mu.Lock()
	for _, piece := range pieces {
		s.uses[piece]--
		if s.uses[piece] == 0 {
			delete(s.uses, piece)
			unused = append(unused, piece)
		}
	}
	s.mu.Unlock()
	for _, piece := range unused {
		if strings.HasPrefix(piece, filePrefix) {
			s.removeFile(piece)
			continue
		}
		select {
		case s.woken <- struct{}{}:
		default:
		}
	}
}

// removeFile leaves a failure to the next start.
func (s *Store) removeFile(name string) { _ = os.Remove(filepath.Join(s.dir, name)) }

// Needs says whether a template needs a layer, by its name, or a base, by its id.
func (s *Store) Needs(piece string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.uses[piece] > 0
}

// Tidy removes the engine's layers that nothing needs. A layer is pinned before it is made, so none is taken too soon.
func (s *Store) Tidy(ctx context.Context) error {
	engine, hasLayers := s.Engine.(containers.Layers)
	if !hasLayers {
		return nil
	}
	layers, err := engine.ListLayers(ctx)
	for _, layer := range layers {
		if s.Needs(layer.Name) {
			continue
		}
		failure := s.Engine.RemoveImage(ctx, layer.Image)
		if containers.Temporary(failure) || ctx.Err() != nil {
			return failure
		}
		if failure != nil && !errors.Is(failure, containers.ErrImageInUse) {
			err = failure
		}
	}
	return err
}

// Maintain tidies until ctx ends.
func (s *Store) Maintain(ctx context.Context) {
	ticker := time.NewTicker(tidyEvery)
	defer ticker.Stop()
	for failing := false; ; {
		err := s.Tidy(ctx)
		// The sweep reports an engine that is away.
		refused := errors.Is(err, containers.ErrRefused)
		if refused && !failing {
			s.Log.WithError(err).Warn("cannot remove the images of deleted templates; trying again until it works")
		}
		failing = refused
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-s.woken:
		}
	}
}
