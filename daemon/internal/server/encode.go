package server

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

// pieceBytes is the most of a value that is encoded at a time. Escaped, it can be six times that.
const pieceBytes = 8 << 10

// encode returns a small value as one line of JSON.
func encode(value any) []byte {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // our own types always encode
	}
	return line.Bytes()
}

func small(value any) bool { return fair.SizeOf(value) <= pieceBytes }

// writeJSON writes a value of package api as one line of JSON, in memory that does not follow
// its size. It gives what encoding/json would, but for one mark for each run of bytes that are not UTF-8.
func writeJSON(w io.Writer, value any) error {
	if small(value) {
		_, err := w.Write(encode(value))
		return err
	}
	p := &pieces{out: bufio.NewWriterSize(w, 8*pieceBytes)}
	p.encoder = json.NewEncoder(&p.piece)
	p.encoder.SetEscapeHTML(false)
	p.value(reflect.ValueOf(value))
	p.raw("\n")
	return cmp.Or(p.err, p.out.Flush())
}

// pieces takes a large value apart, and leaves each small part to encoding/json.
type pieces struct {
	out     *bufio.Writer
	piece   bytes.Buffer
	encoder *json.Encoder
	err     error // the first; nothing more is done after it
}

func (p *pieces) raw(text string) {
	if p.err == nil {
		_, p.err = p.out.WriteString(text)
	}
}

// whole writes a small value's JSON, less trim bytes at each end.
func (p *pieces) whole(value any, trim int) {
	p.piece.Reset()
	if p.err == nil {
		p.err = p.encoder.Encode(value)
	}
	if p.err == nil {
		encoded := bytes.TrimSuffix(p.piece.Bytes(), []byte("\n"))
		_, p.err = p.out.Write(encoded[trim : len(encoded)-trim])
	}
}

func (p *pieces) value(value reflect.Value) {
	if p.err != nil {
		return
	}
	if fair.SizeOfValue(value) <= pieceBytes {
		p.whole(value.Interface(), 0)
		return
	}
	switch value.Kind() {
	case reflect.Pointer, reflect.Interface:
		p.value(value.Elem())
	case reflect.String:
		p.text(value.String())
	case reflect.Slice:
		p.slice(value)
	case reflect.Map:
		p.mapping(value)
	default:
		p.object(value)
	}
}

func (p *pieces) text(text string) {
	p.raw(`"`)
	inBadRun := false
	for text != "" && p.err == nil {
		piece := text[:pieceEnd(text)]
		text = text[len(piece):]
		mended := strings.ToValidUTF8(piece, "\uFFFD")
		if inBadRun && isBad(utf8.DecodeRuneInString(piece)) {
			mended = strings.TrimPrefix(mended, "\uFFFD") // the run has its mark already
		}
		inBadRun = isBad(utf8.DecodeLastRuneInString(piece))
		p.whole(mended, len(`"`))
	}
	p.raw(`"`)
}

func isBad(char rune, size int) bool { return char == utf8.RuneError && size == 1 }

// pieceEnd splits no character.
func pieceEnd(text string) int {
	end := min(len(text), pieceBytes)
	last := min(len(text), end+utf8.UTFMax-1)
	for end < last && !utf8.RuneStart(text[end]) {
		end++
	}
	return end
}

func (p *pieces) slice(value reflect.Value) {
	switch data := value.Interface().(type) {
	case json.RawMessage:
		// In valid JSON a line's end can only be white space.
		for part := range bytes.FieldsFuncSeq(data, func(char rune) bool { return char == '\n' || char == '\r' }) {
			_, _ = p.out.Write(part) // the next write has its error
		}
	case []byte:
		p.raw(`"`)
		encoder := base64.NewEncoder(base64.StdEncoding, p.out)
		_, _ = encoder.Write(data) // likewise
		_ = encoder.Close()
		p.raw(`"`)
	default:
		p.raw("[")
		for i := range value.Len() {
			p.separate(i)
			p.value(value.Index(i))
		}
		p.raw("]")
	}
}

func (p *pieces) separate(index int) {
	if index > 0 {
		p.raw(",")
	}
}

func (p *pieces) member(index int, name string, value reflect.Value) {
	p.separate(index)
	p.text(name)
	p.raw(":")
	p.value(value)
}

func (p *pieces) mapping(value reflect.Value) {
	keys := value.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	p.raw("{")
	for i, key := range keys {
		p.member(i, key.String(), value.MapIndex(key))
	}
	p.raw("}")
}

func (p *pieces) object(value reflect.Value) {
	p.raw("{")
	written := 0
	for _, field := range reflect.VisibleFields(value.Type()) {
		name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
		content := value.FieldByIndex(field.Index)
		if field.Anonymous || omitted(option, content) {
			continue // an embedded struct's fields follow it
		}
		p.member(written, name, content)
		written++
	}
	p.raw("}")
}

func omitted(option string, value reflect.Value) bool {
	switch {
	case option == "omitzero":
		return value.IsZero()
	case option != "omitempty" || value.Kind() == reflect.Struct:
		return false
	case value.Kind() == reflect.Slice || value.Kind() == reflect.Map:
		return value.Len() == 0
	}
	return value.IsZero()
}
