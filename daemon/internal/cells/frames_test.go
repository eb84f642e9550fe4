package cells

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

var testMarker = []byte("\xffMARKERMARKERMARKER")

func frame(k kind, flags byte, payload []byte) []byte {
	return slices.Concat(testMarker, binary.BigEndian.AppendUint16([]byte{byte(k), flags}, uint16(len(payload))), payload)
}

// split returns the plain output, with each message in its place as <KIND payload>.
func split(chunks ...[]byte) string {
	var heard []byte
	s := splitter{marker: testMarker, plain: kindStdout, emit: func(k kind, data []byte) {
		if k != kindStdout {
			data = slices.Concat([]byte{'<', byte(k)}, data, []byte{'>'})
		}
		heard = append(heard, data...)
	}}
	s.payWith(plenty)
	for _, chunk := range chunks {
		s.add(chunk)
	}
	s.end()
	return string(heard)
}

func TestOutputAndMessagesComeApartWhereverReadsEnd(t *testing.T) {
	plain := rapid.Custom(func(t *rapid.T) []byte {
		return append(rapid.SliceOf(rapid.Byte()).Draw(t, "noise"), testMarker[:rapid.IntRange(0, len(testMarker)-1).Draw(t, "near miss")]...)
	})
	rapid.Check(t, func(t *rapid.T) {
		var pipe, want []byte
		for range rapid.IntRange(0, 4).Draw(t, "messages") {
			before, amid, head, tail := plain.Draw(t, "before"), plain.Draw(t, "amid"), plain.Draw(t, "head"), plain.Draw(t, "tail")
			pipe = slices.Concat(pipe, before, frame(kindOutput, firstFrame, head), amid, frame(kindOutput, lastFrame, tail))
			want = slices.Concat(want, before, amid, []byte("<O"), head, tail, []byte(">"))
		}
		last := plain.Draw(t, "last")
		pipe, want = append(pipe, last...), append(want, last...)

		if got := split(slices.Collect(slices.Chunk(pipe, rapid.IntRange(1, 100).Draw(t, "read")))...); got != string(want) {
			t.Fatalf("heard %q, want %q", got, want)
		}
	})
}

func TestABrokenOffOrEndlessMessageSpoilsNoOther(t *testing.T) {
	start, whole := frame(kindOutput, firstFrame, []byte("a")), frame(kindDone, firstFrame|lastFrame, []byte("d"))
	end := frame(kindOutput, lastFrame, []byte("z"))
	endless := bytes.Repeat(frame(kindOutput, 0, make([]byte, 60_000)), maxMessageBytes/60_000+9)
	for name, c := range map[string]struct {
		pipe [][]byte
		want string
	}{
		"interrupted":    {[][]byte{start, start, end}, "<Oaz>"},
		"another amid":   {[][]byte{start, whole, end}, "<Dd><Oaz>"},
		"with no start":  {[][]byte{end, whole}, "<Dd>"},
		"cut by a crash": {[][]byte{whole, start[:len(start)-1]}, "<Dd>"},
		"past the limit": {[][]byte{start, endless, end, whole}, "<X><Dd>"},
	} {
		if got := split(c.pipe...); got != c.want {
			t.Errorf("%s: heard %.100q, want %q", name, got, c.want)
		}
	}
}

func TestALargeMessageIsPaidForOrDropped(t *testing.T) {
	body := bytes.Repeat(frame(kindOutput, 0, make([]byte, 1<<15)), 64)
	message := slices.Concat(frame(kindOutput, firstFrame, nil), body, frame(kindOutput, lastFrame, nil))
	var paid int64
	for name, c := range map[string]struct {
		reserve fair.Reserve
		want    kind
	}{
		"nobody listens": {nil, kindOversize},
		"a full budget":  {func(int64) error { return errors.New("full") }, kindOversize},
		"room":           {func(bytes int64) error { paid += bytes; return nil }, kindOutput},
	} {
		var heard []kind
		s := splitter{marker: testMarker, emit: func(k kind, _ []byte) { heard = append(heard, k) }}
		s.payWith(c.reserve)

		s.add(message)

		if !slices.Equal(heard, []kind{c.want}) || s.message != nil {
			t.Errorf("with %s, heard %q and kept %d bytes", name, heard, len(s.message))
		}
	}
	if want := int64(2 * (2<<20 - freeMessageBytes)); paid != want {
		t.Errorf("paid %d, want %d", paid, want)
	}
}

func FuzzAnInterpreterCannotBreakACellsResult(f *testing.F) {
	f.Add(frame(kindOutput, firstFrame|lastFrame, []byte(`{"type": "display_data", "data": {"a": [1,
2]}, "display_id": "x"}`)), uint8(7))
	f.Add(slices.Concat([]byte("a\xff\n"), frame(kindOutput, firstFrame, []byte(`{"type": "clear_`)), frame(kindOutput, lastFrame, []byte(`output"}`))), uint8(1))
	f.Add(slices.Concat(frame(kindBegun, 3, []byte("1")), frame(kindOutput, 3, []byte(`{"type": "update_display_data", "display_id": "x"}`))), uint8(3))
	f.Add(slices.Concat(frame(kindTraceback, 3, []byte("\xc3")), frame(kindDone, 3, []byte(`{"error": "e"}`)), frame(kindFlushed, 3, nil)), uint8(99))
	f.Fuzz(func(t *testing.T, pipe []byte, readSize uint8) {
		hear := func(readSize int) []byte {
			heard := newTranscript(api.Cell{MaxOutputBytes: 64}, newOutputs(plenty))
			s := splitter{marker: testMarker, plain: kindStdout, emit: heard.hear}
			s.payWith(plenty)
			for chunk := range slices.Chunk(pipe, readSize) {
				s.add(chunk)
			}
			s.end()
			result := api.KernelResult{CellResult: heard.result(exited)}
			heard.outputs.fill(&result)
			encoded, err := json.Marshal(result)
			if err != nil || !utf8.Valid(encoded) || !utf8.ValidString(strings.Join(result.Result, "")+result.Stderr) {
				t.Fatalf("the result %q is not valid: %v", encoded, err)
			}
			return encoded
		}
		// A run of bad bytes becomes one mark, and a read may end inside the run.
		marks := regexp.MustCompile("\uFFFD+")
		whole := marks.ReplaceAll(hear(len(pipe)+1), nil)
		inPieces := marks.ReplaceAll(hear(int(readSize)+1), nil)
		if !bytes.Equal(whole, inPieces) {
			t.Errorf("read whole it gives %s, and in pieces %s", whole, inPieces)
		}
	})
}
