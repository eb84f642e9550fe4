package tree_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"maps"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sandboxd/sandboxd/client/tree"
)

func carryWhole(t rapid.TB, how tree.Whole, source, target *os.Root) {
	var archive bytes.Buffer
	check(t, how.Pack(&archive, source))
	_, err := tree.UnpackWhole(&archive, target)
	check(t, err)
	if got, want := picture(t, target, ""), picture(t, source, ""); !maps.Equal(got, want) {
		t.Fatalf("got:\n%q\nwant:\n%q", got, want)
	}
}

func TestRandomTreesComeBackWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source := scratch(t)
		grow(t, source, "", new([]string))
		carryWhole(t, tree.Whole{KeepHoles: true}, source, scratch(t))
	})
}

func TestTheDifferencesTurnAnyTreeIntoAnyOther(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root applies differences, and others cannot empty a read-only directory")
	}
	rapid.Check(t, func(t *rapid.T) {
		source, base := scratch(t), scratch(t)
		grow(t, source, "", new([]string))
		time.Sleep(10 * time.Millisecond) // a tick of the kernel's clock, so that no two inodes pass for one
		grow(t, base, "", new([]string))
		carryWhole(t, tree.Whole{Base: base}, source, base)
	})
}

func TestWhatHasNotChangedIsNotPacked(t *testing.T) {
	root := scratch(t)
	check(t, errors.Join(root.MkdirAll("a/b", 0o755), root.WriteFile("a/b/c", nil, 0o644)))
	var archive bytes.Buffer

	check(t, tree.Whole{Base: root}.Pack(&archive, root))

	if header, err := tar.NewReader(&archive).Next(); err == nil {
		t.Errorf("%s was packed", header.Name)
	}
}

func TestUnpackWholeStaysUnderItsRoot(t *testing.T) {
	outside := scratch(t)
	check(t, outside.WriteFile("file", []byte("safe"), 0o644))
	before := picture(t, outside, "")
	for _, kind := range []byte{tar.TypeReg, tar.TypeDir, tar.TypeFifo, tar.TypeChar} {
		for _, name := range []string{"link/file", "link/new", "../file", outside.Name() + "/file"} {
			archive := archiveOf(t, tar.Header{Typeflag: tar.TypeSymlink, Name: "link", Linkname: outside.Name()}, tar.Header{Typeflag: kind, Name: name, Mode: 0o777})
			_, _ = tree.UnpackWhole(bytes.NewReader(archive), scratch(t))
		}
	}
	if after := picture(t, outside, ""); !maps.Equal(before, after) {
		t.Errorf("outside there was %q, and is %q", before, after)
	}
}
