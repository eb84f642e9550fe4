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
	for _, counter := range []string{"bytes_may_use", "bytes_reserved"} {
		text, err := readBtrfs(btrfsMounted, id, "allocation/data/"+counter)
		if err != nil {
			return 0, err
		}
		count, err := strconv.ParseInt(text, 10, 64)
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
	mode, _ := readBtrfs(mounted, id, "qgroups/mode") // in doubt, none
	return mode == "squota"
}

// readBtrfs returns one of the values that the kernel shows for a filesystem.
func readBtrfs(mounted fs.FS, id unix.Fsid, name string) (string, error) {
	entries, _ := fs.ReadDir(mounted, ".") // then none is found
	for _, entry := range entries {
		if hasFSID(entry.Name(), id) {
			text, err := fs.ReadFile(mounted, entry.Name()+"/"+name)
			return strings.TrimSpace(string(text)), err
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
