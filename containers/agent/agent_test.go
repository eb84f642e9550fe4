package agent

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandboxd/sandboxd/containers/link"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPagesGiveEveryPathOnceInBoundedMemory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var all []string
		for range random.IntN(200) {
			all = append(all, fmt.Sprint("/", random.IntN(150), strings.Repeat("x", 100*random.IntN(3))))
		}
		keep, keepBytes := 1+random.IntN(50), 500+random.IntN(4000)

		var listed []string
		for after, more := "", true; more; {
			page := firstPaths{after: after, keep: keep, keepBytes: keepBytes}
			for _, name := range all {
				page.add(name)
				if page.bytes > 2*keepBytes || len(page.paths) > 2*keep {
					t.Fatalf("%d paths of %d bytes are held for a page of %d and %d", len(page.paths), page.bytes, keep, keepBytes)
				}
			}
			page.settle()
			listed = append(listed, page.paths...)
			more = page.beyond != ""
			if more {
				after = listed[len(listed)-1]
			}
		}

		if want := slices.Compact(slices.Sorted(slices.Values(all))); !slices.Equal(listed, want) {
			t.Fatalf("listed %q\nwant %q", listed, want)
		}
	}
}

func TestRepliesFitAFrameWhateverTheNames(t *testing.T) {
	escaped := strings.Repeat("\x01", 250)
	dir := filepath.Join(t.TempDir(), strings.Repeat(escaped+"/", 14))
	check(t, os.MkdirAll(dir, 0o755))
	var paths []string
	for i := range entriesPerFrame {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(escaped, i)))
		check(t, os.Symlink(strings.Repeat("\x01", 4000), paths[i]))
	}
	var entries batch
	check(t, entries.fill(paths))
	usual := strings.Repeat("a", 1024)
	skipped := fitted(append(slices.Repeat([]string{strings.Repeat("\x01", 1024)}, 100), usual))

	for _, reply := range []any{link.Page{Entries: entries.entries}, skipped} {
		encoded, err := json.Marshal(reply)
		if err != nil || len(encoded) > link.MaxReplyBytes {
			t.Errorf("a %T takes %d bytes, %v", reply, len(encoded), err)
		}
	}
	if len(entries.entries) == 0 || skipped[100] != usual {
		t.Error("what fits was dropped")
	}
}

func FuzzResolverAnswersOnlyWhatWasAsked(f *testing.F) {
	for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
		for _, name := range []string{"A.test.", "b.test."} {
			query := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}}}
			packet, err := query.Pack()
			check(f, err)
			if respond(packet, func(string) (netip.Addr, error) { return netip.Addr{}, nil }) == nil {
				f.Fatalf("no answer to a query for %s", name)
			}
			f.Add(packet)
		}
	}
	f.Fuzz(func(t *testing.T, packet []byte) {
		allowed := false
		answered := respond(packet, func(name string) (netip.Addr, error) {
			allowed = name == "a.test"
			if !allowed {
				return netip.Addr{}, nil
			}
			return netip.AddrFrom4([4]byte{127, 64, 0, 1}), nil
		})
		if answered == nil {
			return
		}
		var reply dnsmessage.Message
		check(t, reply.Unpack(answered))
		if !reply.Response || !bytes.Equal(answered[:2], packet[:2]) || len(answered) > 512 || allowed != (len(reply.Answers) == 1) {
			t.Errorf("allowed = %v, and the reply is %+v", allowed, reply)
		}
	})
}

func archiveOf(t testing.TB, headers ...tar.Header) []byte {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	for _, header := range headers {
		check(t, out.WriteHeader(&header))
		_, err := out.Write(make([]byte, header.Size))
		check(t, err)
	}
	check(t, out.Close())
	return archive.Bytes()
}

func FuzzUnpackChangesNothingOutsideItsTarget(f *testing.F) {
	f.Add(archiveOf(f, tar.Header{Name: "d/", Typeflag: tar.TypeDir, Mode: 0o555}, tar.Header{Name: "d/f", Size: 3, Mode: 0o6755}))
	f.Add(archiveOf(f, tar.Header{Name: "l", Typeflag: tar.TypeSymlink, Linkname: ".."}, tar.Header{Name: "l/kept", Size: 1}))
	f.Add(archiveOf(f, tar.Header{Name: "h", Typeflag: tar.TypeLink, Linkname: "../kept"}))
	f.Add(archiveOf(f, tar.Header{Name: "../kept", Size: 1}))
	f.Add(archiveOf(f, tar.Header{Name: strings.Repeat("n", 200), Typeflag: tar.TypeFifo}))
	f.Fuzz(func(t *testing.T, archive []byte) {
		outside := t.TempDir()
		target, kept := filepath.Join(outside, "target"), filepath.Join(outside, "kept")
		check(t, os.WriteFile(kept, []byte("kept"), 0o600))

		result, _ := unpackInto(new(linux), target, bytes.NewReader(archive))

		_ = filepath.WalkDir(target, func(name string, entry fs.DirEntry, err error) error {
			if err != nil {
				return fs.SkipDir // too deep to name
			}
			if info, err := entry.Info(); err == nil && info.Mode()&^(fs.ModePerm|fs.ModeDir|fs.ModeSymlink) != 0 {
				t.Errorf("%s has the mode %s", name, info.Mode())
			}
			if entry.IsDir() {
				_ = os.Chmod(name, 0o700) // so that it can be read and removed
			}
			return nil
		})
		beside, _ := os.ReadDir(outside)
		content, _ := os.ReadFile(kept)
		encoded, _ := json.Marshal(result)
		if len(beside) != 2 || string(content) != "kept" || len(encoded) > link.MaxReplyBytes {
			t.Errorf("outside are %v with %q, and the reply takes %d bytes", beside, content, len(encoded))
		}
	})
}
