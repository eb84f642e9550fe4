package meter

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// eachPath is eachName for a directory in /proc.
func eachPath(name string, visit func(path string) error) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return eachName(dir, func(entry string) error {
		err := visit(name + "/" + entry)
		if errors.Is(err, unix.EACCES) {
			return nil // what the kernel says of a process that has just been reaped
		}
		return err
	})
}

// held counts the deleted files of some of the host's processes, or if none is given of those in a container's /proc.
func (t *tally) held(proc string, holders []int) error {
	if holders == nil {
		return t.deleted(proc)
	}
	t.unnamed = map[[2]uint64]bool{}
	for _, pid := range holders {
		for _, links := range []string{"fd", "map_files"} {
			if err := eachPath(fmt.Sprintf("/proc/%d/%s", pid, links), t.descriptor); err != nil {
				return err
			}
		}
	}
	return nil
}

// deleted counts the files that have no name, and that a process in a container's /proc still holds.
func (t *tally) deleted(proc string) error {
	t.unnamed = map[[2]uint64]bool{}
	return eachPath(proc, func(process string) error {
		if _, err := strconv.Atoi(path.Base(process)); err != nil {
			return nil //nolint:nilerr // Not a process.
		}
		// A thread may have descriptors of its own, and a process's first may have ended.
		mapped := false
		return eachPath(process+"/task", func(thread string) error {
			if err := eachPath(thread+"/fd", t.descriptor); err != nil || mapped {
				return err
			}
			return eachPath(proc+"/"+path.Base(thread)+"/map_files", func(mapping string) error {
				mapped = true
				return t.descriptor(mapping)
			})
		})
	})
}

// descriptor takes one of /proc's links to an open file.
func (t *tally) descriptor(name string) error {
	var stat unix.Stat_t
	if err := unix.Stat(name, &stat); err != nil {
		return t.unlessHidden(err)
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
		t.Hidden = t.Hidden || queuesDescriptors(name)
		return t.ctx.Err()
	}
	file := [2]uint64{stat.Dev, stat.Ino}
	if stat.Nlink > 0 || t.unnamed[file] {
		return t.ctx.Err()
	}
	t.unnamed[file] = true
	var filesystem unix.Statfs_t
	if unix.Statfs(name, &filesystem) == nil && filesystem.Type == unix.TMPFS_MAGIC {
		return nil // memory has a limit of its own
	}
	return t.add(&stat)
}

func queuesDescriptors(socket string) bool {
	dir, number := path.Split(socket)
	info, _ := os.ReadFile(path.Join(dir, "../fdinfo", number)) // one that has been closed queues none
	_, count, found := strings.Cut(string(info), "scm_fds: ")
	return found && !strings.HasPrefix(count, "0")
}
