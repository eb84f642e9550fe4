package docker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/system"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

func startingUser(disk *api.Disk, uid, gid uint32) string {
	uid, gid = containers.StartingUser(disk, uid, gid)
	return fmt.Sprintf("%d:%d", uid, gid)
}

// diskQuotaOf knows the storage drivers that take a size, and those whose layers the meter can find.
// Attestation then shows that the size holds.
func diskQuotaOf(info system.Info) api.DiskQuota {
	fromContainerd := slices.ContainsFunc(info.DriverStatus, func(status [2]string) bool { return status[0] == "driver-type" })
	switch {
	case fromContainerd && info.Driver == "overlayfs":
		return api.QuotaPoliced
	case fromContainerd:
		return ""
	case info.Driver == "zfs", info.Driver == "overlay2" && hasProjectQuotas(info.DockerRootDir):
		return api.QuotaHard
	case info.Driver == "btrfs":
		if filesystem, err := statNearest(info.DockerRootDir); err == nil && hasSimpleQuotas(btrfsMounted, filesystem.Fsid) {
			return api.QuotaHard
		}
	case info.Driver == "overlay2":
		return api.QuotaPoliced
	}
	return ""
}

// hasProjectQuotas says whether a directory is on XFS that enforces them.
func hasProjectQuotas(dir string) bool {
	if filesystem, err := statNearest(dir); err != nil || filesystem.Type != unix.XFS_SUPER_MAGIC {
		return false
	}
	above, _ := mountinfo.GetMounts(mountinfo.ParentsFilter(dir)) // in doubt, none
	var nearest mountinfo.Info
	for _, mount := range above {
		if len(mount.Mountpoint) >= len(nearest.Mountpoint) {
			nearest = *mount
		}
	}
	return slices.Contains(strings.Split(nearest.VFSOptions, ","), "prjquota")
}

// statNearest describes the filesystem of a directory, through the nearest above it that the daemon may look at.
func statNearest(dir string) (filesystem unix.Statfs_t, err error) {
	err = unix.Statfs(dir, &filesystem)
	if errors.Is(err, unix.EACCES) && dir != "/" {
		// What is mounted there is another filesystem than its parent's.
		if mounts, _ := mountinfo.GetMounts(mountinfo.SingleEntryFilter(dir)); len(mounts) == 0 {
			return statNearest(filepath.Dir(dir))
		}
	}
	return filesystem, err
}

func (h host) storageOptions(disk *api.Disk, image containers.Image) map[string]string {
	if disk == nil || disk.Quota != api.QuotaHard {
		return nil
	}
	size := disk.SizeBytes
	if h.driver == "zfs" {
		size += image.SizeBytes // a clone's quota counts what it shares with the image
	}
	return map[string]string{"size": strconv.FormatInt(size, 10)}
}

// DiskQuota is part of [containers.Disks].
func (e *Engine) DiskQuota(ctx context.Context) (api.DiskQuota, error) {
	docker, err := e.connect(ctx)
	if err != nil {
		return "", err
	}
	return docker.host.DiskQuota, nil
}

// Space is part of [containers.Disks].
func (e *Engine) Space() (containers.Space, error) {
	dir := e.layers.Load()
	if dir == nil {
		return containers.Space{}, errors.New("it is not yet known where Docker keeps its data")
	}
	filesystem, err := statNearest(*dir)
	if err != nil {
		return containers.Space{}, fmt.Errorf("look at %s: %w", *dir, err)
	}
	space := containers.Space{
		FreeBytes: int64(filesystem.Bavail) * filesystem.Bsize,
		UsedBytes: int64(filesystem.Blocks-filesystem.Bfree)*filesystem.Bsize + int64(filesystem.Files-filesystem.Ffree)*link.FileBytes,
	}
	if filesystem.Type == unix.BTRFS_SUPER_MAGIC {
		pending, err := btrfsPending(filesystem.Fsid)
		if err != nil {
			return containers.Space{}, fmt.Errorf("look at %s: %w", *dir, err)
		}
		space.FreeBytes = max(space.FreeBytes-pending, 0)
		space.UsedBytes += pending
	}
	// ext4 has one inode for that much by default. Filesystems that make them as needed give no number.
	const bytesPerInode = 16 << 10
	if filesystem.Files > 0 && filesystem.Ffree < uint64(space.FreeBytes/bytesPerInode) {
		space.FreeBytes = int64(filesystem.Ffree) * bytesPerInode
	}
	return space, nil
}

// disk is a [containers.Disk].
type disk struct {
	*instance
	meter   *meter
	metered link.Metered
	// cpu is nil unless the daemon can read the container's CPU time by itself.
	cpu func() (time.Duration, error)
	// store is the host's directory of all layers. It is empty, as metered.Layer is, unless the root is an overlay.
	store string
}

// OpenDisk is part of [containers.OnDisk].
func (i *instance) OpenDisk(ctx context.Context, report link.Report) (containers.Disk, error) {
	return disk{instance: i, meter: &i.engine.meter, metered: i.onHost()}.open(ctx, report.RootLayer)
}

func (d disk) open(ctx context.Context, rootLayer string) (containers.Disk, error) {
	if rootLayer != "" {
		// Both STORE/ID/diff and STORE/NUMBER/fs.
		d.store = filepath.Dir(filepath.Dir(rootLayer))
		d.metered.Layer = meterLayers + strings.TrimPrefix(rootLayer, d.store)
		d.engine.layers.Store(&d.store)
	}
	d.meter.hold(d.spec.SandboxID)
	_, err := d.CPU(ctx)
	if err != nil && ctx.Err() == nil && api.CodeOf(err) != api.CodeEngineUnavailable {
		return nil, api.Errorf(api.CodeUnenforceable, "the sandbox's disk cannot be measured, so nothing ran in it: %s", containers.Reason(err))
	}
	return d, err
}

func (d disk) CPU(ctx context.Context) (time.Duration, error) {
	if d.cpu != nil {
		return d.cpu()
	}
	meter, err := d.engine.meterFor(ctx, d.meter, d.store)
	if err != nil {
		return 0, err
	}
	return meter.CPU(ctx, d.metered)
}

func (d disk) Measure(ctx context.Context, enoughBytes int64) (link.DiskUse, error) {
	if d.metered.Layer == "" {
		return d.askDocker(ctx)
	}
	meter, err := d.engine.meterFor(ctx, d.meter, d.store)
	if err != nil {
		return link.DiskUse{}, err
	}
	d.metered.EnoughBytes = enoughBytes
	return meter.Measure(ctx, d.metered)
}

// askDocker adds up the sizes of the files that have changed. That is too rough to police by, but this disk has a hard quota.
func (d disk) askDocker(ctx context.Context) (link.DiskUse, error) {
	size, err := d.engine.changedBytes(ctx, d.id)
	return link.DiskUse{Bytes: min(size, d.record.DiskBytes), FilledBytes: size, LargeHoles: true}, err
}

func (e *Engine) changedBytes(ctx context.Context, container string) (int64, error) {
	docker, err := e.connect(ctx)
	if err != nil {
		return 0, err
	}
	inspected, _, err := docker.ContainerInspectWithRaw(ctx, container, true)
	if err != nil {
		return 0, e.failed(docker, "measure the container's disk", err)
	}
	if inspected.SizeRw == nil || *inspected.SizeRw < 0 {
		return 0, fmt.Errorf("%w: %w", containers.ErrRefused, api.Errorf(api.CodeEngineUnavailable, "Docker cannot measure the container's disk"))
	}
	return *inspected.SizeRw, nil
}
