package tree_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/sandboxd/sandboxd/client/tree"
)

func TestMain(m *testing.M) {
	// Defaults, which the command line can still override.
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scratch returns an empty directory, which is removed even if parts of it are read-only.
func scratch(t interface {
	rapid.TB
	Cleanup(func())
}) *os.Root {
	dir, err := os.MkdirTemp("", "tree")
	check(t, err)
	root, err := os.OpenRoot(dir)
	check(t, err)
	t.Cleanup(func() {
		_ = filepath.WalkDir(dir, func(name string, entry fs.DirEntry, _ error) error {
			if entry.IsDir() {
				return os.Chmod(name, 0o700)
			}
			return nil
		})
		check(t, errors.Join(root.Close(), os.RemoveAll(dir)))
	})
	return root
}

// picture describes all that is under root, apart from the directory named except.
func picture(t rapid.TB, root *os.Root, except string) map[string]string {
	seen := map[string]string{}
	check(t, filepath.Walk(root.Name(), func(name string, info fs.FileInfo, err error) error {
		relative := strings.TrimPrefix(name, root.Name())
		var content []byte
		switch {
		case err != nil || relative == "":
			return err
		case relative == "/"+except:
			return filepath.SkipDir
		case info.Mode().Type() == fs.ModeSymlink:
			seen[relative], err = os.Readlink(name)
			return err
		case info.Mode().IsRegular():
			content, err = os.ReadFile(name)
		}
		seen[relative] = fmt.Sprintf("%v %d %d %q", info.Mode(), info.ModTime().UnixNano(), info.Sys().(*syscall.Stat_t).Nlink, content)
		return err
	}))
	return seen
}

// grow fills dir with a random tree, and adds its regular files to files.
func grow(t *rapid.T, root *os.Root, dir string, files *[]string) {
	names := rapid.OneOf(
		rapid.SampledFrom([]string{"a b", "line\nbreak", "\xff\xfe", "é", "-", "...", `back\slash`, strings.Repeat("n", 255)}),
		rapid.StringMatching(`[a-c]{1,3}`))
	for _, name := range rapid.SliceOfNDistinct(names, 0, 4, rapid.ID).Draw(t, "names") {
		name = path.Join(dir, name)
		mode := fs.FileMode(rapid.IntRange(0, 0o777).Draw(t, "mode")) | 0o400
		switch kind := rapid.SampledFrom([]string{"directory", "file", "symlink", "link"}).Draw(t, "kind"); {
		case kind == "symlink":
			check(t, root.Symlink(rapid.OneOf(names, rapid.SampledFrom([]string{"..", "/absent", "../a/./b/"})).Draw(t, "target"), name))
			continue
		case kind == "link" && len(*files) > 0:
			check(t, root.Link(rapid.SampledFrom(*files).Draw(t, "original"), name))
			continue
		case kind == "directory" && strings.Count(name, "/") < 4:
			check(t, root.Mkdir(name, 0o700))
			grow(t, root, name, files)
			mode |= 0o100
		default:
			size := rapid.SampledFrom([]int{0, 1, 511, 512, 513, 5000}).Draw(t, "size")
			check(t, root.WriteFile(name, bytes.Repeat([]byte{rapid.Byte().Draw(t, "byte")}, size), 0o600))
			*files = append(*files, name)
		}
		modified := time.Unix(0, rapid.Int64Range(1, 2e18).Draw(t, "time"))
		check(t, errors.Join(root.Chmod(name, mode), root.Chtimes(name, modified, modified)))
	}
}

func TestRandomTreesSurviveARoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, target := scratch(t), scratch(t)
		grow(t, source, "", new([]string))
		want := picture(t, source, "")
		var archive bytes.Buffer
		_, err := tree.Pack(&archive, source)
		check(t, err)
		for range 2 { // into an empty directory, then over itself
			entries, skipped, err := tree.Unpack(iotest.DataErrReader(bytes.NewReader(archive.Bytes())), target)
			check(t, err)
			if got := picture(t, target, ""); !maps.Equal(got, want) || int(entries) != len(want) || len(skipped) > 0 {
				t.Fatalf("unpacked %d entries and skipped %q:\n%q\nwant:\n%q", entries, skipped, got, want)
			}
		}
	})
}

func archiveOf(t rapid.TB, headers ...tar.Header) []byte {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, header := range headers {
		check(t, out.WriteHeader(&header))
		_, err := out.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		check(t, err)
	}
	check(t, out.Close())
	return archive.Bytes()
}

func TestUnpackStaysUnderItsRoot(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		outer := scratch(t)
		check(t, errors.Join(outer.Mkdir("root", 0o755), outer.Mkdir("dir", 0o755), outer.WriteFile("dir/file", []byte("safe"), 0o644),
			outer.Symlink("../dir", "root/out"), outer.Link("dir/file", "root/hard"), outer.Link("dir/file", "dir/twin")))
		root, err := outer.OpenRoot("root")
		check(t, err)
		defer root.Close()
		// Without the link counts, which a name inside the root has a part in.
		outside := func() map[string]string {
			seen := picture(t, outer, "root")
			for name, text := range seen {
				seen[name] = strings.Join(slices.Delete(strings.Fields(text), 2, 3), " ")
			}
			return seen
		}
		before := outside()

		// Even if a guard broke, every name would lead only to this test's own files.
		inside := []string{"a", "b", "a/file", "b/file", "a/new", "out", "out/file", "out/new", "hard", "."}
		names := rapid.SampledFrom(append(inside, "../dir", "../dir/file", "a/../../new", outer.Name()+"/dir", outer.Name()+"/dir/file"))
		unpack := tree.Unpack
		if rapid.Bool().Draw(t, "warily") {
			unpack = tree.UnpackWarily
		}
		for range 4 { // each goes on from what the last one left
			_, _, _ = unpack(bytes.NewReader(archiveOf(t, rapid.SliceOfN(rapid.Custom(func(t *rapid.T) tar.Header {
				header := tar.Header{
					Typeflag: rapid.SampledFrom([]byte{tar.TypeSymlink, tar.TypeReg, tar.TypeDir, tar.TypeLink, tar.TypeChar, tar.TypeFifo}).Draw(t, "type"),
					Name:     names.Draw(t, "name"), Linkname: names.Draw(t, "target"), Mode: 0o6777,
				}
				if header.Typeflag == tar.TypeReg {
					header.Size = 3
				}
				return header
			}), 1, 4).Draw(t, "entries")...)), root)
		}

		if after := outside(); !maps.Equal(after, before) {
			t.Fatalf("outside the root:\n%q\nwant:\n%q", after, before)
		}
		check(t, filepath.Walk(outer.Name(), func(name string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 {
				t.Errorf("%s has the mode %v", name, info.Mode())
			}
			return err
		}))
	})
}

func TestArchiveCutAnywhereIsRefusedAndLosesNoFile(t *testing.T) {
	archive, root := archiveOf(t, tar.Header{Name: "a", Size: 700, Mode: 0o644}, tar.Header{Name: "b", Size: 512, Mode: 0o644}), scratch(t)
	for size := 0; size < len(archive); size += 128 {
		check(t, root.WriteFile("a", []byte("old"), 0o644))
		if _, _, err := tree.Unpack(bytes.NewReader(archive[:size]), root); !errors.Is(err, tree.ErrInvalid) {
			t.Errorf("Unpack(%d bytes) = %v, want ErrInvalid", size, err)
		}
		content, err := root.ReadFile("a")
		if check(t, err); string(content) != "old" && len(content) != 700 {
			t.Errorf("after %d bytes the file is neither old nor new: %q", size, content)
		}
	}
	if left := picture(t, root, ""); len(left) != 2 {
		t.Errorf("the directory holds %q, want a and b", slices.Collect(maps.Keys(left)))
	}
}

func TestLaterEntriesReplaceEarlierOnesOfAnyType(t *testing.T) {
	kinds := map[fs.FileMode]tar.Header{
		0o640:                  {Name: "x", Mode: 0o640},
		fs.ModeDir | 0o750:     {Name: "x", Mode: 0o750, Typeflag: tar.TypeDir},
		fs.ModeSymlink | 0o777: {Name: "x", Typeflag: tar.TypeSymlink, Linkname: "absent"},
	}
	for earlier, first := range kinds {
		for later, second := range kinds {
			root := scratch(t)
			_, _, err := tree.Unpack(bytes.NewReader(archiveOf(t, first, second)), root)
			check(t, err)
			info, err := root.Lstat("x")
			if check(t, err); info.Mode() != later {
				t.Errorf("%v then %v gave %v", earlier, later, info.Mode())
			}
		}
	}
}

func TestHardLinkToNothingIsTheArchivesFault(t *testing.T) {
	_, _, err := tree.Unpack(bytes.NewReader(archiveOf(t, tar.Header{Name: "x", Typeflag: tar.TypeLink, Linkname: "absent"})), scratch(t))
	if !errors.Is(err, tree.ErrInvalid) {
		t.Errorf("Unpack() = %v, want ErrInvalid", err)
	}
}

func TestSurveyAddsSizesAndNamesTheFirstHundredSkipped(t *testing.T) {
	headers := append(slices.Repeat([]tar.Header{{Name: "q", Typeflag: tar.TypeFifo}}, 103), tar.Header{Name: "a", Size: 5}, tar.Header{Name: "b", Size: 6})
	size, skipped, err := tree.Survey(bytes.NewReader(archiveOf(t, headers...)), nil)
	if check(t, err); size != 11 || !slices.Equal(skipped, append(slices.Repeat([]string{"q"}, 100), "(and 3 more)")) {
		t.Errorf("Survey() = %d, %q", size, skipped)
	}
}

func TestASparseCopyHasTheSameBytes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var want []byte
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{1, 100, 4095, 4096, 9000}), 0, 6).Draw(t, "runs") {
			want = append(want, bytes.Repeat([]byte{rapid.ByteMax(1).Draw(t, "byte")}, size)...)
		}
		root := scratch(t)
		file, err := root.Create("file")
		check(t, err)
		size, err := tree.CopySparse(file, iotest.HalfReader(bytes.NewReader(want)), make([]byte, rapid.IntRange(500, 40_000).Draw(t, "buffer")))
		check(t, errors.Join(err, file.Close()))
		if got, err := root.ReadFile("file"); err != nil || !bytes.Equal(got, want) || size != int64(len(want)) {
			t.Fatalf("copied %d bytes and read %d (%v), which are not the %d that were sent", size, len(got), err, len(want))
		}
	})
}

func TestOnTheHostOnlyWhatIsNewTakesTheArchivesMode(t *testing.T) {
	root := scratch(t)
	check(t, errors.Join(root.Mkdir("old", 0o700), root.WriteFile("old/file", nil, 0o600), root.Symlink("file", "old/link")))
	_, _, err := tree.UnpackOnHost(bytes.NewReader(archiveOf(t,
		tar.Header{Name: "old", Typeflag: tar.TypeDir, Mode: 0o755}, tar.Header{Name: "old/file", Mode: 0o644}, tar.Header{Name: "old/link", Mode: 0o640},
		tar.Header{Name: "new/file", Mode: 0o604}, tar.Header{Name: "new", Typeflag: tar.TypeDir, Mode: 0o710},
	)), root)
	check(t, err)
	for name, want := range map[string]fs.FileMode{"old": 0o700, "old/file": 0o600, "old/link": 0o640, "new": 0o710, "new/file": 0o604} {
		info, err := root.Lstat(name)
		if check(t, err); info.Mode().Perm() != want {
			t.Errorf("%s has the mode %v, want %v", name, info.Mode(), want)
		}
	}
}

func TestADirectoryThatIsNamedAgainAndAgainGetsItsMode(t *testing.T) {
	archive := archiveOf(t, slices.Repeat([]tar.Header{{Name: "d", Typeflag: tar.TypeDir, Mode: 0o555}}, 3)...)
	for _, unpack := range []func(io.Reader, *os.Root) (int64, []string, error){tree.Unpack, tree.UnpackOnHost} {
		root := scratch(t)
		_, _, err := unpack(bytes.NewReader(archive), root)
		check(t, err)
		info, err := root.Lstat("d")
		if check(t, err); info.Mode().Perm() != 0o555 {
			t.Errorf("the mode is %v", info.Mode())
		}
	}
}
