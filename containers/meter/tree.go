package meter

import (
	"context"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	// maxDepth is twice what a path can name. Each level holds a descriptor.
	maxDepth = 4096
	// nameBytes is what one more name for a file counts for.
	nameBytes = 256
	// mostBytes keeps a sum of sizes, which a sparse file can make anything, far from overflowing.
	mostBytes = 1 << 60
)

var errEnough = errors.New("the count is past what was asked for")

// tally is one count of a disk.
type tally struct {
	link.DiskUse
	ctx    context.Context
	enough int64
	// unnamed holds the deleted files that have been counted.
	unnamed map[[2]uint64]bool
	// inside is set for a count by the container itself, which sees its image too and may not read everything.
	inside *inside
}

// add counts blocks and not sizes, so that holes are free and space past a file's end is not.
func (t *tally) add(stat *unix.Stat_t) error {
	bytes := max(stat.Blocks*512, link.FileBytes)
	filled := max(bytes, stat.Size)
	if stat.Nlink == 0 {
		filled = 0 // no template takes it
	}
	t.LargeHoles = t.LargeHoles || filled-bytes >= link.LargeHoleBytes
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR && stat.Nlink > 1 {
		bytes = bytes/int64(stat.Nlink) + nameBytes
		filled = filled/int64(stat.Nlink) + nameBytes
	}
	t.Bytes += bytes
	t.FilledBytes += min(filled, mostBytes-t.FilledBytes)
	if t.Bytes > t.enough {
		return errEnough
	}
	return t.ctx.Err()
}

// gone says whether err only means that the sandbox has changed something since it was listed.
func gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ESRCH)
}

// eachName calls visit for each entry of a directory, in memory that does not follow their number.
func eachName(dir *os.File, visit func(name string) error) error {
	for {
		names, listErr := dir.Readdirnames(128)
		for _, name := range names {
			if err := visit(name); err != nil && !gone(err) {
				return err
			}
		}
		if errors.Is(listErr, io.EOF) {
			return nil
		}
		if listErr != nil {
			return listErr
		}
	}
}

// tree counts all that is under a directory. It follows no link.
func (t *tally) tree(dir string) error { return t.walk(unix.AT_FDCWD, dir, 0) }

func (t *tally) walk(parent int, name string, depth int) error {
	if depth > maxDepth {
		t.Bytes = t.enough + 1 // what cannot be counted could be anything
		return errEnough
	}
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return t.unlessHidden(err)
	}
	dir := os.NewFile(uintptr(fd), "a directory")
	defer dir.Close()
	var stat unix.Stat_t
	return eachName(dir, func(name string) error {
		if err := unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return t.unlessHidden(err)
		}
		if t.inside != nil && !t.inside.wasWritten(&stat) {
			return nil
		}
		if err := t.add(&stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			return err
		}
		return t.walk(fd, name, depth+1)
	})
}
