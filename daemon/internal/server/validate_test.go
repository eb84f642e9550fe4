package server

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/sandboxd/sandboxd/api"
)

func unlimited(int64) error { return nil }

func runSchema() (huma.Registry, *huma.Schema) {
	schemas := describe(new(Server).routes(), "test").Components.Schemas
	return schemas, schemas.Schema(reflect.TypeFor[api.Run](), false, "")
}

var bodies = map[string]string{
	`{}`: "",
	` { "shell" : "a\\\"}]," , "env" : { "A" : "b" } } `: "",
	`{"sandbox": null, "argv": ["a", "b"]}`:              "",
	`{"shel": "a"}`:                                      "shel: unknown field",
	`{"Shell": "a"}`:                                     "Shell: unknown field",
	`{"shell": "a", "sh\u0065ll": "b"}`:                  "the body gives a key twice in one object",
	`{"argv": [1]}`:                                      "argv[0]: expected string",
	`{"argv": {"a": 1}}`:                                 "argv: expected array",
	`{"env": {"TOKEN=hush": 1}}`:                         "env: expected string",
	`{"timeout_seconds": 1e999}`:                         "timeout_seconds: the number is out of range",
	`{"sandbox": {"limits": {"cpus": []}}}`:              "sandbox.limits.cpus: expected number",
	`[]`:                                                 "the body: expected object",
}

func TestABodysFaultIsNamedWithoutItsValue(t *testing.T) {
	schemas, schema := runSchema()
	for body, want := range bodies {
		err := validate(schemas, schema, []byte(body), unlimited)
		if want == "" && err != nil || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gave %v, want %q", body, err, want)
		}
	}
}

func TestManyFaultsCostNoMoreThanAFew(t *testing.T) {
	schemas, schema := runSchema()
	body := []byte(`{"files": [` + strings.Repeat(`{"a":0},`, 9000) + `{}]}`)
	var err error
	allocations := testing.AllocsPerRun(1, func() { err = validate(schemas, schema, body, unlimited) })
	if api.CodeOf(err) != api.CodeInvalidRequest || allocations > 1000 {
		t.Errorf("got %.100v after %.0f allocations", err, allocations)
	}
}

// FuzzValidatingInPlaceAgreesWithHuma compares the verdict with that on the body unfolded.
func FuzzValidatingInPlaceAgreesWithHuma(f *testing.F) {
	for body := range bodies {
		f.Add([]byte(body))
	}
	f.Add([]byte(`{"files": [{"path": "a", "content": "b", "mode": "0644"}], "collect": ["*"], "keep": "head", "sandbox": {"labels": {"a": "b"}}}`))
	schemas, schema := runSchema()
	f.Fuzz(func(t *testing.T, body []byte) {
		_, depth := measure(body)
		if !utf8.Valid(body) || !json.Valid(body) || depth > maxJSONDepth {
			return
		}
		err := validate(schemas, schema, body, unlimited)
		var unfolded any
		if json.Unmarshal(body, &unfolded) != nil {
			if err == nil {
				t.Fatal("a number that is out of range passed")
			}
			return
		}
		if err != nil {
			// Keys in another case, and repeated ones, are ours alone to refuse. So a refusal is compared only without them.
			body = bytes.ToLower(encode(unfolded))
			if json.Unmarshal(body, &unfolded) != nil || !bytes.Equal(body, encode(unfolded)) || bytes.ContainsFunc(body, notASCII) {
				return
			}
			err = validate(schemas, schema, body, unlimited)
		}
		var found huma.ValidateResult
		huma.Validate(schemas, schema, huma.NewPathBuffer(nil, 0), huma.ModeWriteToServer, unfolded, &found)
		if (err == nil) != (len(found.Errors) == 0) {
			t.Fatalf("in place: %v; unfolded: %v", err, found.Errors)
		}
	})
}

func notASCII(char rune) bool { return char >= utf8.RuneSelf }
