package server

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandboxd/sandboxd/api"
)

const (
	// bodyPatience is how long an upload may send nothing.
	bodyPatience = time.Minute
	// maxJSONValues bounds what a body can unfold into, which its size alone does not.
	maxJSONValues = 500_000
)

func invalid(format string, args ...any) error {
	return api.Errorf(api.CodeInvalidRequest, format, args...)
}

// body is a request's body, with a deadline on each read.
type body struct {
	source  io.Reader
	control *http.ResponseController
	// At the end net/http starts to watch for a hang-up, and a deadline would look like one.
	ended bool
}

func (b *body) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	_ = b.control.SetReadDeadline(time.Now().Add(bodyPatience))
	n, err := b.source.Read(p)
	if b.ended = errors.Is(err, io.EOF); err != nil && !b.ended {
		return n, invalid("the request's body was cut short, or stalled for %s", bodyPatience)
	}
	return n, err
}

// decode reads a JSON body, whatever its Content-Type. An empty one is {}.
// No error quotes a value, since any could be a secret.
func (c *call) decode(into any) error {
	if size := c.request.ContentLength; size > api.MaxBodyBytes {
		return api.TooLarge("the body", size, api.MaxBodyBytes)
	}
	var buffer bytes.Buffer
	buffer.Grow(int(max(c.request.ContentLength, 0)) + bytes.MinRead)
	if size, err := buffer.ReadFrom(io.LimitReader(c.body, api.MaxBodyBytes+1)); err != nil {
		return err
	} else if size > api.MaxBodyBytes {
		return api.TooLarge("the body", size, api.MaxBodyBytes)
	}
	text := bytes.TrimPrefix(buffer.Bytes(), []byte("\uFEFF"))
	if len(bytes.TrimSpace(text)) == 0 {
		text = []byte("{}")
	}
	if !utf8.Valid(text) {
		return invalid("the body is not UTF-8; send binary data in a field that ends in _base64")
	}
	if len(text) > maxJSONValues && countValues(text) > maxJSONValues {
		return invalid("the body holds more than %d JSON values", maxJSONValues)
	}

	var loose any
	if err := json.Unmarshal(text, &loose); err != nil {
		return explainJSON(err)
	}
	var found huma.ValidateResult
	schema := c.schemas.Schema(reflect.TypeOf(into).Elem(), false, "")
	huma.Validate(c.schemas, schema, huma.NewPathBuffer(nil, 0), huma.ModeWriteToServer, loose, &found)
	if len(found.Errors) > 0 {
		return explainSchema(found.Errors)
	}
	return explainJSON(json.Unmarshal(text, into))
}

// countValues counts the commas and openings outside strings, each of which starts a value.
func countValues(text []byte) (count int) {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			quoted = !quoted
		case ',', '[', '{':
			if !quoted {
				count++
			}
		}
	}
	return count
}

func explainJSON(err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if strings.Contains(syntax.Error(), "max depth") {
			return invalid("the body's JSON is nested too deeply")
		}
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

func explainSchema(found []error) error {
	var faults []string
	for _, err := range found {
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			where := cmp.Or(detail.Location, "the body")
			if name, _, inEnv := strings.Cut(where, "env."); inEnv {
				where = name + "env" // a name there may be a misplaced NAME=secret
			}
			faults = append(faults, where[:min(len(where), 200)]+": "+strings.Replace(detail.Message, "unexpected property", "unknown field", 1))
		}
	}
	slices.Sort(faults)
	faults = slices.Compact(faults)
	return invalid("%s", strings.Join(faults[:min(len(faults), 10)], "; "))
}

type paramKind string

const (
	textParam    paramKind = "string"
	textsParam   paramKind = "array" // may be repeated
	booleanParam paramKind = "boolean"
	numberParam  paramKind = "integer" // never negative
)

// param is a query parameter that a route takes.
type param struct {
	name     string
	kind     paramKind
	doc      string
	required bool
}

// parseQuery checks every parameter, so that the getters cannot fail.
func (c *call) parseQuery(params []param) (err error) {
	if c.query, err = url.ParseQuery(c.request.URL.RawQuery); err != nil {
		return invalid("the query is malformed; percent-encode its values")
	}
	for name, values := range c.query {
		i := slices.IndexFunc(params, func(p param) bool { return p.name == name })
		if i < 0 {
			return invalid("%.64q: unknown query parameter", name)
		}
		_, notBoolean := strconv.ParseBool(values[0])
		_, notNumber := strconv.ParseUint(values[0], 10, 63)
		switch kind := params[i].kind; {
		case len(values) > 1 && kind != textsParam:
			return invalid("%s: give it once", name)
		case kind == booleanParam && notBoolean != nil:
			return invalid("%s: must be true or false", name)
		case kind == numberParam && notNumber != nil:
			return invalid("%s: must be a whole number, zero or more", name)
		}
	}
	for _, p := range params {
		if p.required && !c.query.Has(p.name) {
			return invalid("%s: this query parameter is required", p.name)
		}
	}
	return nil
}

func (c *call) text(name, fallback string) string {
	if c.query.Has(name) {
		return c.query.Get(name)
	}
	return fallback
}

func (c *call) flag(name string, fallback bool) bool {
	value, _ := strconv.ParseBool(c.text(name, strconv.FormatBool(fallback)))
	return value
}

func (c *call) number(name string, fallback int64) int64 {
	value, _ := strconv.ParseInt(c.text(name, strconv.FormatInt(fallback, 10)), 10, 64)
	return value
}

// page reads limit and cursor. A cursor is opaque to callers.
func (c *call) page(usual, most int64) (limit int, after string, err error) {
	asked := c.number("limit", usual)
	if asked < 1 || asked > most {
		return 0, "", invalid("limit: must be from 1 to %d", most)
	}
	cursor, err := base64.RawURLEncoding.DecodeString(c.query.Get("cursor"))
	if err != nil {
		return 0, "", invalid("cursor: pass a next_cursor as it was given")
	}
	return int(asked), string(cursor), nil
}

func cursorFor(after string) string { return base64.RawURLEncoding.EncodeToString([]byte(after)) }
