package docker

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// btrfsMounted has a directory for each btrfs filesystem, named by its UUID.
var btrfsMounted = os.DirFS("/sys/fs/btrfs")

// btrfsPending is the data that has been written to a btrfs filesystem, and that statfs
// still shows as free. It can do so until the next commit, half a minute later.
func btrfsPending(id unix.Fsid) (bytes int64, err error) {
	dir, err := findBtrfs(btrfsMounted, id)
	if err != nil {
		return 0, err
	}
	for _, counter := range []string{"bytes_may_use", "bytes_reserved"} {
		text, _ := fs.ReadFile(btrfsMounted, dir+"/allocation/data/"+counter) // then it is no number
		count, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
		if err != nil {
			return 0, fmt.Errorf("read btrfs's %s: %w", counter, err)
		}
		bytes += count
	}
	return bytes, nil
}

// hasSimpleQuotas says whether a btrfs filesystem has the one kind of quota that always holds. With the kind that
// Docker would turn on, removing a container can leave the counts inconsistent, and btrfs then stops counting for all.
// No probe shows that, since a single request for more than the quota is still refused.
func hasSimpleQuotas(mounted fs.FS, id unix.Fsid) bool {
	dir, err := findBtrfs(mounted, id)
	if err != nil {
		return false
	}
	mode, _ := fs.ReadFile(mounted, dir+"/qgroups/mode") // in doubt, none
	return strings.TrimSpace(string(mode)) == "squota"
}

// findBtrfs returns the directory in which the kernel describes a filesystem.
func findBtrfs(mounted fs.FS, id unix.Fsid) (string, error) {
	entries, _ := fs.ReadDir(mounted, ".") // then none is found
	for _, entry := range entries {
		if hasFSID(entry.Name(), id) {
			return entry.Name(), nil
		}
	}
	return "", errors.New("its btrfs filesystem is not in /sys/fs/btrfs")
}

// hasFSID folds a UUID as btrfs does for the first half of statfs's id. The second half depends on the subvolume.
func hasFSID(uuid string, id unix.Fsid) bool {
	raw, err := hex.DecodeString(strings.ReplaceAll(uuid, "-", ""))
	if err != nil || len(raw) != 16 {
		return false
	}
	return binary.BigEndian.Uint32(raw)^binary.BigEndian.Uint32(raw[8:]) == uint32(id.Val[0])
}
