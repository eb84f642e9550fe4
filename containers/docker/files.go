package docker

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
)

// barePlaces remembers where images have no files, which is nearly everywhere, so that only an image's first start asks.
type barePlaces struct {
	mu     sync.Mutex
	places map[imagePlace]bool
}

type imagePlace struct{ imageID, dir string }

const maxBarePlaces = 4096

func (b *barePlaces) has(place imagePlace) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.places[place]
}

func (b *barePlaces) add(place imagePlace) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.places == nil || len(b.places) >= maxBarePlaces {
		b.places = map[imagePlace]bool{}
	}
	b.places[place] = true
}

// ImageFiles relies on Docker's copy seeing no tmpfs.
func (i *instance) ImageFiles(ctx context.Context, dir string) (io.ReadCloser, error) {
	e := i.engine
	place := imagePlace{i.record.ImageID, dir}
	if e.bare.has(place) {
		return nil, nil
	}
	docker, err := e.connect(ctx)
	if err != nil {
		return nil, err
	}
	// With the dot, names start inside the directory, and a link to one is followed.
	archive, _, err := docker.CopyFromContainer(ctx, i.id, dir+"/.")
	if err != nil {
		return nil, e.failed(docker, "read the image's files in "+dir, err)
	}
	var start bytes.Buffer
	entries := tar.NewReader(io.TeeReader(archive, &start))
	for range 2 { // the first is the directory itself
		_, err = entries.Next()
	}
	if err == nil {
		return readCloser{io.MultiReader(&start, archive), archive}, nil
	}
	_ = archive.Close()
	if !errors.Is(err, io.EOF) {
		return nil, e.failed(docker, "read the image's files in "+dir, err)
	}
	e.bare.add(place)
	return nil, nil
}

type readCloser struct {
	io.Reader
	io.Closer
}
