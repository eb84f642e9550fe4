package tree

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// UnpackWarily is [Unpack] for gVisor, which follows a link to a directory even when told not to. [os.Root] relies on that.
func UnpackWarily(r io.Reader, root *os.Root) (entries int64, skipped []string, err error) {
	top, err := filepath.EvalSymlinks(root.Name())
	if err != nil {
		return 0, nil, err
	}
	return (&unpacker{root: root, guard: &guard{top: top}}).unpack(r)
}

// guard resolves the way to each entry by itself. A nil one lets all pass.
type guard struct {
	top string
	// inside is the last directory that passed, since when no link has been made.
	inside string
}

func (g *guard) checkEntry(header *tar.Header) error {
	if g == nil {
		return nil
	}
	err := g.check(header.Name)
	if err == nil && header.Typeflag == tar.TypeLink {
		err = g.check(header.Linkname)
	}
	if header.Typeflag == tar.TypeLink || header.Typeflag == tar.TypeSymlink {
		g.inside = ""
	}
	return err
}

// check fails as os.Root would, if the directories above a name lead out of the top.
func (g *guard) check(name string) error {
	if g == nil || path.Dir(name) == g.inside {
		return nil
	}
	dir := g.top
	for part := range strings.SplitSeq(path.Dir(name), "/") {
		resolved, err := filepath.EvalSymlinks(path.Join(dir, part))
		if err != nil {
			break // it is yet to be made, or the kernel will refuse it too
		}
		if !strings.HasPrefix(resolved+"/", strings.TrimSuffix(g.top, "/")+"/") {
			return &fs.PathError{Op: "open", Path: name, Err: errors.New("it leads out of the root")}
		}
		dir = resolved
	}
	g.inside = path.Dir(name)
	return nil
}
