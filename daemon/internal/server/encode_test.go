package server

import (
	"bytes"
	"encoding/json"
	"io"
	"math/rand/v2"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// filler makes values of any of the API's types, with some parts empty and some larger than a piece.
type filler struct{ *rand.Rand }

func (f filler) text() string {
	alphabet := []string{"a", "é", "売", "😀", "\x00", "\"", "\\", "<", "\n", "\u2028"}
	var text strings.Builder
	for range []int{0, 3, 3, 3, pieceBytes}[f.IntN(5)] {
		text.WriteString(alphabet[f.IntN(len(alphabet))])
	}
	return text.String()
}

func (f filler) fill(value reflect.Value) {
	if f.IntN(4) == 0 {
		return
	}
	switch value.Interface().(type) {
	case time.Time:
		value.Set(reflect.ValueOf(time.Unix(f.Int64N(1<<31), 0).UTC()))
	case json.RawMessage:
		value.SetBytes(bytes.TrimSpace(encode([]string{f.text()})))
	case []byte:
		value.SetBytes([]byte(f.text()))
	default:
		f.fillByKind(value)
	}
}

func (f filler) fillByKind(value reflect.Value) {
	switch kind := value.Kind(); {
	case kind == reflect.String:
		value.SetString(f.text())
	case kind == reflect.Bool:
		value.SetBool(true)
	case value.CanInt():
		value.SetInt(f.Int64N(100))
	case value.CanUint():
		value.SetUint(f.Uint64N(100))
	case value.CanFloat():
		value.SetFloat(f.Float64())
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		f.fill(value.Elem())
	case kind == reflect.Struct:
		for i := range value.NumField() {
			f.fill(value.Field(i))
		}
	case kind == reflect.Slice:
		length := f.IntN(3)
		value.Set(reflect.MakeSlice(value.Type(), length, length))
		for i := range length {
			f.fill(value.Index(i))
		}
	case kind == reflect.Map:
		value.Set(reflect.MakeMap(value.Type()))
		for range f.IntN(3) {
			element := reflect.New(value.Type().Elem()).Elem()
			f.fill(element)
			value.SetMapIndex(reflect.ValueOf(f.text()).Convert(value.Type().Key()), element)
		}
	}
}

func TestEveryReplyIsWrittenAsEncodingJSONWould(t *testing.T) {
	random := filler{rand.New(rand.NewPCG(1, 2))}
	types := map[reflect.Type]bool{}
	for _, route := range new(Server).routes() {
		for _, example := range []any{route.reply, route.line} {
			if _, isRaw := example.(raw); example == nil || isRaw || types[reflect.TypeOf(example)] {
				continue
			}
			types[reflect.TypeOf(example)] = true
			for range 6 {
				value := reflect.New(reflect.TypeOf(example))
				random.fillByKind(value.Elem())
				var got bytes.Buffer
				if err := writeJSON(&got, value.Interface()); err != nil {
					t.Fatal(err)
				}
				if want := encode(value.Interface()); !bytes.Equal(got.Bytes(), want) {
					t.Fatalf("%T gave %d bytes that differ from encoding/json's %d:\n%.500s\n%.500s", example, got.Len(), len(want), &got, want)
				}
			}
		}
	}
}

func TestTextThatIsNotUTF8IsMendedWhereverThePiecesEnd(t *testing.T) {
	for _, tail := range []string{"\xff\xff\xff\xff\xff\xff\xff\xff", "😀😀", "\xf0\x9f\x98a\x80", "\uFFFD\xff\uFFFD", strings.Repeat("\x80", 3*pieceBytes)} {
		for before := pieceBytes - 8; before <= pieceBytes; before++ {
			text := strings.Repeat("a", before) + tail + strings.Repeat("z", 100)
			var got bytes.Buffer
			if err := writeJSON(&got, api.Result{Stdout: text}); err != nil {
				t.Fatal(err)
			}
			if want := encode(api.Result{Stdout: strings.ToValidUTF8(text, "\uFFFD")}); !bytes.Equal(got.Bytes(), want) {
				t.Errorf("%.20q after %d bytes was mended wrongly", tail, before)
			}
		}
	}
}

// heapWatcher notes the most memory that was in use at every hundredth write.
type heapWatcher struct {
	writes int
	peak   uint64
}

func liveHeap() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

func (w *heapWatcher) Write(data []byte) (int, error) {
	if w.writes%100 == 0 {
		w.peak = max(w.peak, liveHeap())
	}
	w.writes++
	return io.Discard.Write(data)
}

func TestALargeReplyIsNeverHeldEncoded(t *testing.T) {
	result := api.Result{Stdout: strings.Repeat("\x00", 2<<20), StderrBase64: make([]byte, 8<<20)}
	before := liveHeap()
	var watcher heapWatcher
	if err := writeJSON(&watcher, result); err != nil {
		t.Fatal(err)
	}
	if watcher.peak > before+1<<20 {
		t.Errorf("writing took %d KiB beside the reply", (watcher.peak-before)>>10)
	}
}
