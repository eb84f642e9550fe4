package containers

import (
	"context"
	"errors"
	"io"
)

// ErrNoContainer means that the engine does not have a sandbox's container.
var ErrNoContainer = errors.New("no such container")

// Freezer is an [Instance] whose processes can all be stopped, without their knowing. Both calls can be repeated.
type Freezer interface {
	Freeze(ctx context.Context) error
	Thaw(ctx context.Context) error
}

// Layers is an [Engine] that can keep a container's disk as an image. Its instances are [Freezer]s, and its disks [Rebuilder]s.
type Layers interface {
	// Halt kills what still runs in a sandbox's container, which [Spec.Keep] has kept, and returns what a commit would store.
	Halt(ctx context.Context, sandboxID string) (sizeBytes int64, err error)
	// Commit makes an image of a container that is frozen or halted: that container's image, and one more
	// layer, in which holes are filled. The end of ctx does not cut it short.
	Commit(ctx context.Context, sandboxID, layer string) (imageID string, err error)
	// ListLayers returns the images that Commit and Rebuild have made for this daemon, each before those under it.
	ListLayers(ctx context.Context) ([]Layer, error)
}

// Layer is an image that this daemon has made.
type Layer struct {
	// Name is the one that Commit or Rebuild was given.
	Name string
	// Image is for RemoveImage, which refuses it if somebody else has named it.
	Image Image
}

// Rebuilder is a [Disk] that can be kept as a single layer, whatever number of them its container's image has.
type Rebuilder interface {
	// Rebuild needs the container frozen. If the base is gone, it fails with [ErrNoImage] before it has done anything.
	Rebuild(ctx context.Context, rebuild Rebuild) (imageID string, err error)
}

// Rebuild asks for a layer with all that differs between a disk and an image under it.
type Rebuild struct {
	Layer, BaseID string
	// Count is told of each piece before it is stored. Its error ends the rebuild.
	Count func(bytes int64) error
	// KeepHoles is given the files that have large holes, if there are any, as an archive for a link's Restore at the root.
	// The layer does not have them.
	KeepHoles func(archive io.Reader) error
}
