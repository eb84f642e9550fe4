package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
)

const (
	// bodyPatience is how long an upload may send nothing.
	bodyPatience = time.Minute
	// drainPatience is how long a caller who has been refused may go on sending.
	drainPatience = 5 * time.Second
	// maxJSONValues bounds what a body can unfold into, which its size alone does not.
	maxJSONValues = 500_000
	// valueBytes is the most that a decoded value takes beside its text.
	valueBytes   = 96
	maxJSONDepth = 10_000 // as in encoding/json
)

func invalid(format string, args ...any) error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

// body is a request's body, with a deadline on each read.
type body struct {
	source  io.Reader
	control *http.ResponseController
	// At the end net/http starts to watch for a hang-up, and a deadline would look like one.
	ended atomic.Bool
	// patient says that it may stall for any length of time.
	patient bool
}

// waitForEver lifts the deadline. From a call of interrupt on, reads fail.
func (b *body) waitForEver() (interrupt func()) {
	b.patient = true
	_ = b.control.SetReadDeadline(time.Time{})
	return func() {
		if !b.ended.Load() {
			_ = b.control.SetReadDeadline(time.Unix(1, 0))
		}
	}
}

func (b *body) Read(p []byte) (int, error) {
	if b.ended.Load() {
		return 0, io.EOF
	}
	if !b.patient {
		_ = b.control.SetReadDeadline(time.Now().Add(bodyPatience))
	}
	n, err := b.source.Read(p)
	b.ended.Store(errors.Is(err, io.EOF))
	if err != nil && !b.ended.Load() {
		return n, invalid("the request's body was cut short, or stalled for %s", bodyPatience)
	}
	return n, err
}

// drain discards what is left. The whole reply must have been sent.
func (b *body) drain() {
	until := time.Now().Add(drainPatience)
	if b.control.SetReadDeadline(until) != nil {
		return
	}
	if _, err := io.Copy(io.Discard, b.source); err == nil || !b.patient {
		return
	}
	// A chunked body fails for good once a read of it has been interrupted, so the rest comes off the connection itself.
	conn, _, err := b.control.Hijack()
	if err != nil {
		return
	}
	defer conn.Close()
	if conn.SetReadDeadline(until) == nil {
		_, _ = io.Copy(io.Discard, conn)
	}
}

// readBody counts the body against the caller's buffers: as text, and twice as decoded.
func (c *call) readBody() ([]byte, error) {
	var buffer bytes.Buffer
	// A body of unknown length is reserved in steps that double.
	for size := max(c.request.ContentLength, 0); ; size = min(2*size+4096, api.MaxBodyBytes) {
		if size > api.MaxBodyBytes {
			return nil, api.TooLarge("the body", size, api.MaxBodyBytes)
		}
		more := size + 1 - int64(buffer.Len()) // the one finds the end
		if err := c.Reserve(3 * more); err != nil {
			return nil, err
		}
		buffer.Grow(int(more) + bytes.MinRead)
		if n, err := buffer.ReadFrom(io.LimitReader(c.body, more)); err != nil || n < more {
			return buffer.Bytes(), err
		} else if size == api.MaxBodyBytes {
			return nil, api.TooLarge("the body", size+1, api.MaxBodyBytes)
		}
	}
}

// decode reads a JSON body, whatever its Content-Type. An empty one is {}.
// No error quotes a value, since any could be a secret.
func (c *call) decode(into any) error {
	whole, err := c.readBody()
	if err != nil {
		return err
	}
	text := bytes.TrimPrefix(whole, []byte("\uFEFF"))
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	if !utf8.Valid(text) {
		return invalid("the body is not UTF-8; send binary data in a field that ends in _base64")
	}
	values, depth := measure(text)
	if depth > maxJSONDepth {
		return invalid("the body's JSON is nested too deeply")
	}
	if values > maxJSONValues {
		return invalid("the body holds more than %d JSON values", maxJSONValues)
	}
	if !json.Valid(text) {
		return explainJSON(json.Unmarshal(text, new(struct{})))
	}
	schema := c.schemas.Schema(reflect.TypeOf(into).Elem(), false, "")
	if err := validate(c.schemas, schema, text, c.Reserve); err != nil {
		return err
	}
	if err := c.Reserve(valueBytes * int64(values)); err != nil {
		return err
	}
	return explainJSON(json.Unmarshal(text, into))
}

func explainJSON(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return invalid("the body is not valid JSON: it goes wrong at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		field := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		return invalid("%s, near byte %d, is out of range or not of the type %s", cmp.Or(field, "a number"), mismatch.Offset, mismatch.Type.Kind())
	}
	if err != nil {
		return invalid("a field that ends in _base64 is not standard, padded base64")
	}
	return nil
}
