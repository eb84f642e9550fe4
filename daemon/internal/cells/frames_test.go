package cells

import (
	"bytes"
	"encoding/binary"
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"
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
