package fake

import (
	"bytes"
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

// The steps of an engine with disks.
const (
	Measure    Call = "measure"
	ImageFiles Call = "image files"
)

// hostDiskBytes is the size of the filesystem that holds every disk.
const hostDiskBytes = 1 << 40

// storage is guarded by the engine's lock.
type storage struct {
	quota api.DiskQuota
	// otherBytes is what is used by all but the containers.
	otherBytes int64
	archives   map[[2]string][]byte // by image id and directory
}

// SetQuota gives the engine disks. It starts with none.
func (e *Engine) SetQuota(quota api.DiskQuota) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.quota = quota
}

// LeaveFree fills the filesystem from outside, so that it has that much left beside the containers' disks.
func (e *Engine) LeaveFree(bytes int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.otherBytes = hostDiskBytes - bytes
}

// SetImageFiles gives an image a tar of files in a directory.
func (e *Engine) SetImageFiles(imageID, dir string, archive []byte) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.archives == nil {
		e.archives = map[[2]string][]byte{}
	}
	e.archives[[2]string{imageID, dir}] = archive
}

// DiskQuota is part of [containers.Disks].
func (e *Engine) DiskQuota(context.Context) (api.DiskQuota, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.quota, nil
}

// Space is part of [containers.Disks].
func (e *Engine) Space() (containers.Space, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	used := e.otherBytes
	for _, c := range e.containers {
		used += c.disk.seen.Load() + c.disk.hidden.Load()
	}
	return containers.Space{FreeBytes: hostDiskBytes - used, UsedBytes: used}, nil
}

// ImageFiles is part of [containers.Instance].
func (c *Container) ImageFiles(ctx context.Context, dir string) (io.ReadCloser, error) {
	e := c.engine
	if err := e.step(ctx, ImageFiles, c.Spec.SandboxID); err != nil {
		return nil, err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	archive := e.archives[[2]string{c.Spec.ImageID, dir}]
	if saved := e.images.filesOf(c.Spec.ImageID); len(saved) > 0 {
		archive = pack(saved, dir)
	}
	if archive == nil {
		return nil, nil
	}
	return io.NopCloser(bytes.NewReader(archive)), nil
}

// disk is what a container has written.
type disk struct{ seen, hidden, cpu atomic.Int64 }

// Write has the container spend a second in adding to its disk, or in freeing some of it.
func (c *Container) Write(bytes int64) {
	c.disk.cpu.Add(int64(time.Second))
	c.disk.seen.Add(bytes)
}

// Stir has the container use as little CPU time as an idle agent does.
func (c *Container) Stir() { c.disk.cpu.Add(int64(time.Millisecond)) }

// WriteUnseen is Write where no walk finds it.
func (c *Container) WriteUnseen(bytes int64) {
	c.disk.cpu.Add(int64(time.Second))
	c.disk.hidden.Add(bytes)
}

// OpenDisk is part of [containers.OnDisk].
func (c *Container) OpenDisk(context.Context, link.Report) (containers.Disk, error) { return c, nil }

// CPU is part of [containers.Disk].
func (c *Container) CPU(context.Context) (time.Duration, error) {
	return time.Duration(c.disk.cpu.Load()), nil
}

// Measure is part of [containers.Disk].
func (c *Container) Measure(ctx context.Context, _ int64) (link.DiskUse, error) {
	err := c.engine.step(ctx, Measure, c.Spec.SandboxID)
	return link.DiskUse{Bytes: c.disk.seen.Load(), FilledBytes: c.disk.seen.Load()}, err
}
