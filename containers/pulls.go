package containers

import (
	"context"
	"errors"
)

// ErrImageInUse means that an image was kept, since a container or another image needs it, or it has gained a name.
var ErrImageInUse = errors.New("the image is in use")

// ImageStore is the part of an [Engine] that keeps images. They are the host's, and not one daemon's.
type ImageStore interface {
	// FindImage looks an image up by a name or its id. One that is not there is [ErrNoImage].
	// It does not pull, except in a cluster, where each node pulls what it lacks.
	FindImage(ctx context.Context, name string) (Image, error)
	// PullImage fetches an image whole, or leaves nothing. One that was all but there when ctx ended
	// may still be returned. If its registry does not have it, the error's code is image_not_found.
	PullImage(ctx context.Context, pull Pull) (Pulled, error)
	// RemoveImage removes an image that FindImage gave, or returns [ErrImageInUse]. It can be repeated.
	RemoveImage(ctx context.Context, image Image) error
}

// Pull asks for an image from its registry.
type Pull struct {
	Name string
	// Login is nil for none.
	Login *Login
	// Report is called with each step forward, from one goroutine, and must not block.
	Report func(PullProgress)
}

// Login is an account at a registry.
type Login struct {
	Username string
	// Password is a function, so that printing a Login cannot show it.
	Password func() string
}

// PullProgress counts what the host did not have already. A layer's size is known once its download has begun.
type PullProgress struct {
	Layers, LayersDone          int
	DownloadedBytes, TotalBytes int64
}

// Pulled is the outcome of a pull. Its size is what the image takes on disk.
type Pulled struct {
	Image
	// New is false if the host had the image before, under another name or none.
	New bool
}
