// Package hostfile writes single files on the host, whole or not at all.
package hostfile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
)

// MaxLinkHops is the most symbolic links that one path may pass, as in Linux.
const MaxLinkHops = 40

// MakeRoot opens a host directory, which it makes if need be. No write through the result can leave it.
func MakeRoot(dir string) (*os.Root, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	return os.OpenRoot(dir)
}

// FollowLinks gives the name that a write to name would reach. Unlike filepath.EvalSymlinks, it needs no file there.
func FollowLinks(name string) (string, error) {
	for range MaxLinkHops {
		target, err := os.Readlink(name)
		if err != nil {
			return name, nil // no link; any other trouble shows in the write
		}
		// Not cleaned, since ".." after a link is not the directory before it.
		dir, _ := filepath.Split(name)
		if filepath.IsAbs(target) {
			name = target
		} else {
			name = dir + target
		}
	}
	return "", fmt.Errorf("%q: too many levels of symbolic links", name)
}

// Permissions are those for the host's copy of an entry, before the umask. They never hold setuid or setgid.
func Permissions(entry api.Entry) fs.FileMode {
	mode, err := strconv.ParseUint(entry.Mode, 8, 32)
	if err != nil || entry.Type != api.EntryFile {
		return 0o644
	}
	return fs.FileMode(mode).Perm()
}

// Replace puts all of content at name, or leaves what was there. It replaces a link, and never writes through one.
// A file that is there keeps its permissions, so mode is for a new one.
func Replace(root *os.Root, name string, mode fs.FileMode, content io.Reader) (size int64, err error) {
	defer func() {
		if onPath, ok := errors.AsType[*fs.PathError](err); ok {
			err = onPath.Err
		} else if onLink, ok := errors.AsType[*os.LinkError](err); ok {
			err = onLink.Err
		}
		if err != nil {
			err = fmt.Errorf("write %s: %w", filepath.Join(root.Name(), name), err)
		}
	}()
	dir := filepath.Dir(name)
	if err := root.MkdirAll(dir, 0o777); err != nil {
		return 0, err
	}
	temporary := filepath.Join(dir, ".sandboxctl-"+rand.Text())
	file, err := root.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return 0, err
	}
	_, err = tree.Inherit(file, root, name)
	if err == nil {
		size, err = tree.CopySparse(file, content, make([]byte, 128<<10))
	}
	err = cmp.Or(err, file.Close())
	if err == nil {
		err = root.Rename(temporary, name)
	}
	if err != nil {
		_ = root.Remove(temporary)
	}
	return size, err
}
