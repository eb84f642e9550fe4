package agent

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// reportMounts gives the mounts that can be reached, the devices, and where the root comes from.
func reportMounts(report *link.Report) error {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	for _, line := range table {
		// Without the right to unmount, nothing reaches a mount that another sits on.
		covers := func(other *mountinfo.Info) bool {
			return other != line && other.Parent == line.ID && other.Mountpoint == line.Mountpoint
		}
		if slices.ContainsFunc(table, covers) {
			continue
		}
		report.Mounts = append(report.Mounts, describeMount(line))
		if line.Mountpoint == "/" {
			report.RootLayer = link.UpperLayer(line.VFSOptions)
		}
	}
	report.Devices, err = findDevices(report.Mounts)
	return err
}

func describeMount(line *mountinfo.Info) link.Mount {
	mount := link.Mount{Path: line.Mountpoint, Type: line.FSType}
	mount.Writable = strings.HasPrefix(line.Options, "rw") && strings.HasPrefix(line.VFSOptions, "rw")
	var stat unix.Statfs_t
	if mount.Writable && mount.Type == "tmpfs" && unix.Statfs(mount.Path, &stat) == nil {
		mount.SizeBytes = int64(stat.Blocks) * stat.Bsize
	}
	return mount
}

// findDevices looks at all of /dev, and at each mount, since a device can be bound anywhere.
func findDevices(mounts []link.Mount) ([]link.Device, error) {
	paths := map[string]bool{}
	for _, mount := range mounts {
		paths[mount.Path] = true
	}
	err := filepath.WalkDir("/dev", func(path string, _ fs.DirEntry, err error) error {
		paths[path] = true
		return err
	})
	var devices []link.Device
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		var stat unix.Stat_t
		if unix.Lstat(path, &stat) != nil { // nor could a command open it
			continue
		}
		kind := stat.Mode & unix.S_IFMT
		if kind == unix.S_IFCHR || kind == unix.S_IFBLK {
			devices = append(devices, link.Device{Path: path, Block: kind == unix.S_IFBLK, Major: unix.Major(stat.Rdev), Minor: unix.Minor(stat.Rdev)})
		}
	}
	return devices, err
}
