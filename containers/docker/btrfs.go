package docker

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// btrfsPending is the data that has been written to a btrfs filesystem, and that statfs
// still shows as free. It can do so until the next commit, half a minute later.
func btrfsPending(filesystem unix.Statfs_t) (bytes int64, err error) {
	const known = "/sys/fs/btrfs/"
	entries, _ := os.ReadDir(known) // then none is found
	for _, entry := range entries {
		if !hasFSID(entry.Name(), filesystem.Fsid) {
			continue
		}
		for _, counter := range []string{"bytes_may_use", "bytes_reserved"} {
			text, _ := os.ReadFile(known + entry.Name() + "/allocation/data/" + counter) // then it is no number
			count, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			if err != nil {
				return 0, fmt.Errorf("read btrfs's %s: %w", counter, err)
			}
			bytes += count
		}
		return bytes, nil
	}
	return 0, errors.New("its btrfs filesystem is not in " + known)
}

// hasFSID folds a UUID as btrfs does for the first half of statfs's id. The second half depends on the subvolume.
func hasFSID(uuid string, id unix.Fsid) bool {
	raw, err := hex.DecodeString(strings.ReplaceAll(uuid, "-", ""))
	if err != nil || len(raw) != 16 {
		return false
	}
	return binary.BigEndian.Uint32(raw)^binary.BigEndian.Uint32(raw[8:]) == uint32(id.Val[0])
}
