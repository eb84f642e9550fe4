package tree_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/sandboxd/sandboxd/client/tree"
)

const terabyte = 1 << 40

// holey makes a file with "data" at each offset.
func holey(t rapid.TB, root *os.Root, name string, size int64, offsets ...int64) {
	file, err := root.Create(name)
	check(t, err)
	for _, offset := range offsets {
		_, err := file.WriteAt([]byte("data"), offset)
		check(t, err)
	}
	check(t, errors.Join(file.Truncate(size), file.Close()))
}

func wantHoley(t *testing.T, root *os.Root, name string, size int64, offsets ...int64) {
	t.Helper()
	file, err := root.Open(name)
	check(t, err)
	defer file.Close()
	info, err := file.Stat()
	check(t, err)
	if taken := info.Sys().(*syscall.Stat_t).Blocks * 512; info.Size() != size || taken > int64(len(offsets)+16)*8192 {
		t.Errorf("%s has %d bytes and takes %d, want %d and holes", name, info.Size(), taken, size)
	}
	for _, offset := range offsets {
		got := make([]byte, 5)
		if _, err := file.ReadAt(got, offset); err != nil || string(got) != "data\x00" {
			t.Fatalf("%s has %q at %d (%v)", name, got, offset, err)
		}
	}
}

func packSparse(t rapid.TB, root *os.Root) []byte {
	var archive bytes.Buffer
	_, err := tree.PackSparse(&archive, root)
	check(t, err)
	return archive.Bytes()
}

func gnuTar(t *testing.T, root *os.Root, input []byte, args ...string) []byte {
	command := exec.Command("tar", args...)
	command.Dir = root.Name()
	command.Stdin = bytes.NewReader(input)
	output, err := command.Output()
	check(t, err)
	return output
}

func TestRandomSparseFilesSurviveARoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		source, target := scratch(t), scratch(t)
		for _, name := range []string{"a", "line\n\xff=" + strings.Repeat("n", rapid.IntRange(0, 200).Draw(t, "length"))} {
			place := rapid.Int64Range(0, 40_000)
			holey(t, source, name, place.Draw(t, "size"), rapid.SliceOfN(place, 0, 4).Draw(t, "offsets")...)
			modified := time.Unix(0, rapid.Int64Range(-1e18, 2e18).Draw(t, "time"))
			check(t, source.Chtimes(name, modified, modified))
		}
		check(t, errors.Join(source.Link("a", "b"), source.WriteFile("c", []byte("dense"), 0o640)))
		archive := packSparse(t, source)

		_, _, err := tree.Unpack(iotest.HalfReader(bytes.NewReader(archive)), target)

		if check(t, err); !maps.Equal(picture(t, target, ""), picture(t, source, "")) {
			t.Fatal("the trees differ")
		}
		cut := archive[:rapid.IntRange(0, len(archive)-1).Draw(t, "cut")]
		if _, _, err := tree.Survey(bytes.NewReader(cut), nil); !errors.Is(err, tree.ErrInvalid) {
			t.Fatalf("Survey(a part) = %v", err)
		}
	})
}

func TestATerabyteOfHolesPassesToAndFromGNUTarInAFewBytes(t *testing.T) {
	source := scratch(t)
	var offsets []int64
	for i := range int64(30) { // more than a header of GNU's own format holds
		offsets = append(offsets, i<<35+4096)
	}
	holey(t, source, "db", terabyte, offsets...)
	holey(t, source, "empty", terabyte)
	want := func(target *os.Root) {
		t.Helper()
		wantHoley(t, target, "db", terabyte, offsets...)
		wantHoley(t, target, "empty", terabyte)
	}
	archives := map[string][]byte{"ours": packSparse(t, source), "gnu": gnuTar(t, source, nil, "-cS", "--format=gnu", ".")}
	for _, version := range []string{"0.0", "0.1", "1.0"} {
		archives[version] = gnuTar(t, source, nil, "-cS", "--format=pax", "--sparse-version="+version, ".")
	}

	for name, archive := range archives {
		target := scratch(t)
		_, _, err := tree.Unpack(bytes.NewReader(archive), target)
		data, dataErr := tree.DataBytes(bytes.NewReader(archive), nil)
		if err != nil || dataErr != nil || data != 30*4096 || len(archive) > 1<<20 {
			t.Fatalf("%s: %d bytes hold %d of data: %v, %v", name, len(archive), data, err, dataErr)
		}
		want(target)
	}
	target := scratch(t)
	gnuTar(t, target, archives["ours"], "-x")
	want(target)
}

func TestAFileWithMoreHolesThanAMapHoldsKeepsThemAll(t *testing.T) {
	source, target := scratch(t), scratch(t)
	offsets := []int64{terabyte - 4096}
	for i := range int64(25_100) {
		offsets = append(offsets, terabyte/2+i*8192)
	}
	holey(t, source, "db", terabyte, offsets...)
	from, to := io.Pipe()
	go func() {
		_, err := tree.PackSparse(to, source)
		_ = to.CloseWithError(err)
	}()

	_, _, err := tree.Unpack(from, target)

	check(t, err)
	wantHoley(t, target, "db", terabyte, offsets...)
}

func TestAMapThatClaimsMoreThanItsEntryHoldsIsRefused(t *testing.T) {
	source := scratch(t)
	holey(t, source, "a", 1<<20, 0)
	check(t, source.WriteFile("b", make([]byte, 20_000), 0o644))
	archive := bytes.Replace(packSparse(t, source), []byte("\n0\n4096\n"), []byte("\n0\n8192\n"), 1)

	if _, _, err := tree.Unpack(bytes.NewReader(archive), scratch(t)); !errors.Is(err, tree.ErrInvalid) {
		t.Errorf("Unpack() = %v, want ErrInvalid", err)
	}
}

func TestALongHeaderIsPaidForBeforeItIsParsed(t *testing.T) {
	archive := archiveOf(t, tar.Header{Name: "a", PAXRecords: map[string]string{"comment": strings.Repeat("x", 500_000)}})
	refusal := errors.New("no room")
	var held int64

	_, _, err := tree.Survey(bytes.NewReader(archive), func(bytes int64) error {
		if held += bytes; held > 1<<20 {
			return refusal
		}
		return nil
	})

	if !errors.Is(err, refusal) {
		t.Errorf("Survey() = %v, having reserved %d", err, held)
	}
}

// A stream that passes the survey can be read, and holds no more data than its own length.
func FuzzSparseArchive(f *testing.F) {
	source := scratch(f)
	holey(f, source, "a", 20_000, 8192)
	f.Add(packSparse(f, source))
	for _, format := range [][]string{{"--format=gnu"}, {"--format=pax", "--sparse-version=0.1"}} {
		archive, err := exec.Command("tar", append(format, "-cSb1", "-C", source.Name(), "a")...).Output()
		check(f, err)
		f.Add(archive)
	}
	f.Fuzz(func(t *testing.T, archive []byte) {
		size, _, err := tree.Survey(bytes.NewReader(archive), nil)
		if err != nil {
			return
		}
		data, err := tree.DataBytes(bytes.NewReader(archive), nil)
		if err != nil || data > size || data > int64(len(archive)) {
			t.Fatalf("%d bytes with files of %d hold %d of data: %v", len(archive), size, data, err)
		}
	})
}
