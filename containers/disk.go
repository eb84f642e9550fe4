package containers

import (
	"context"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// Disks is an [Engine] that can give a container a writable root. Such a container's [Instance] is [OnDisk].
type Disks interface {
	// DiskQuota is the strongest that the engine can hold a disk to, or "" if it has no way.
	DiskQuota(ctx context.Context) (api.DiskQuota, error)
}

// Storage is an [Engine] that keeps every disk and image on one filesystem, which the daemon can see.
type Storage interface {
	// Space is cheap enough to ask many times a second.
	Space() (Space, error)
}

// Space is the state of a filesystem.
type Space struct {
	// FreeBytes is what is left, or less if inodes will run out first.
	FreeBytes int64
	// UsedBytes counts blocks, and [link.FileBytes] more for each inode. Only its changes have a meaning.
	UsedBytes int64
}

// OnDisk is an [Instance] whose root is writable.
type OnDisk interface {
	// OpenDisk takes the agent's first report, and fails unless the disk can be measured.
	OpenDisk(ctx context.Context, report link.Report) (Disk, error)
}

// Disk measures one container's writable root. It trusts nothing in the container, unless the engine also has a limit of its own.
type Disk interface {
	// CPU is the time that the container has used. While it stands still, so does the disk. It is cheap.
	CPU(ctx context.Context) (time.Duration, error)
	// Measure walks the disk. It may stop counting once it is past enoughBytes.
	Measure(ctx context.Context, enoughBytes int64) (link.DiskUse, error)
}
