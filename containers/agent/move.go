package agent

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/link"
)

// split leaves ".." to the kernel, which knows about links.
func split(name string) (dir, base string) { return path.Split(strings.TrimRight(name, "/")) }

func (a files) mkdir(request link.Request) (entry api.Entry, err error) {
	err = a.threads.quick.do(func() error {
		_, missing := os.Stat(request.Path)
		if err := os.MkdirAll(request.Path, 0o755); err != nil {
			return err
		}
		if missing != nil && request.Mode != nil {
			if err := unix.Chmod(request.Path, *request.Mode); err != nil {
				return err
			}
		}
		entry, err = describe(request.Path)
		return err
	})
	return entry, err
}

func (a files) move(request link.Request) (moved link.Moved, err error) {
	if request.Copy {
		err = a.threads.bulk.do(func() error { return a.moveByCopy(request.Path, request.To) })
	} else {
		err = a.threads.quick.do(func() error { return rename(request.Path, request.To) })
	}
	if errors.Is(err, unix.EXDEV) && !request.Copy {
		return link.Moved{NeedsCopy: true}, nil
	}
	if err != nil {
		return moved, err
	}
	moved.Entry, err = a.stat(request.To)
	return moved, err
}

func rename(from, to string) error {
	if _, err := os.Lstat(from); err != nil {
		return err
	}
	parent, _ := split(to)
	if err := os.MkdirAll(cmp.Or(parent, "/"), 0o755); err != nil {
		return classify(parent, err)
	}
	err := unix.Rename(from, to)
	if err == nil || errors.Is(err, unix.EXDEV) {
		return err
	}
	problem := classify(to, err)
	return api.Errorf(problem.Code, "%.1000q cannot be moved: %s", from, problem.Detail)
}

// moveByCopy runs on a bulk lane. The target appears whole, and only then does the source go.
func (a files) moveByCopy(from, to string) error {
	fromDir, name := split(from)
	if name == "" || name == "." || name == ".." || holdsMountPoint(fromDir+name) {
		return unix.EBUSY
	}
	if err := unix.Faccessat(unix.AT_FDCWD, fromDir, unix.W_OK, 0); err != nil {
		return err
	}
	source, err := os.OpenRoot(fromDir)
	if err != nil {
		return err
	}
	defer source.Close()
	toDir, _ := split(to)
	staging, err := os.MkdirTemp(toDir, temporaryPrefix)
	if err != nil {
		return classify(to, err)
	}
	defer os.RemoveAll(staging)

	archive, packed := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		err := a.threads.walks.do(func() error {
			_, err := unpackWhole(staging, archive)
			return err
		})
		_ = archive.CloseWithError(err)
		unpacked <- err
	}()
	staged := path.Base(staging)
	others := func(entry string) bool {
		return entry != name && !strings.HasPrefix(entry, name+"/") || path.Base(entry) == staged
	}
	err = tree.Whole{KeepHoles: true, Ignore: others}.Pack(packed, source)
	_ = packed.CloseWithError(err)
	if err := cmp.Or(<-unpacked, err); err != nil {
		return classify(strings.TrimSuffix(fromDir, "/"), err)
	}
	if err := rename(staging+"/"+name, to); err != nil {
		return err
	}
	return os.RemoveAll(fromDir + name)
}

// holdsMountPoint says whether one is at or below a path. It could not be removed, and the copy might be made inside it.
func holdsMountPoint(top string) bool {
	var above unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, path.Dir(top), 0, 0, &above) // a failure shows in the move
	return filepath.WalkDir(top, func(name string, _ fs.DirEntry, _ error) error {
		var stat unix.Statx_t
		if unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_TYPE, &stat) != nil {
			return nil
		}
		// Not every kernel has the attribute.
		elsewhere := stat.Mode&unix.S_IFMT == unix.S_IFDIR && (stat.Dev_major != above.Dev_major || stat.Dev_minor != above.Dev_minor)
		if elsewhere && stat.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT == 0 || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			return unix.EBUSY
		}
		return nil
	}) != nil
}
