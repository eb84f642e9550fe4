package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/validation"

	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

// maxFaults is how many faults of a body are named, and so how many are looked for.
const maxFaults = 10

// validator holds a body to its schema one value at a time. huma judges each single value, and is
// never given a list or an object: it would need all of that unfolded, and would keep every fault.
type validator struct {
	schemas huma.Registry
	reserve fair.Reserve
	path    *huma.PathBuffer
	faults  []string
	// err ends the search, and is the whole answer.
	err error
}

// validate takes valid JSON. No error quotes a value.
func validate(schemas huma.Registry, schema *huma.Schema, text []byte, reserve fair.Reserve) error {
	v := validator{schemas: schemas, reserve: reserve, path: huma.NewPathBuffer(nil, 0)}
	v.value(schema, bytes.TrimSpace(text))
	if v.err != nil || len(v.faults) == 0 {
		return v.err
	}
	slices.Sort(v.faults)
	return invalid("%s", strings.Join(slices.Compact(v.faults), "; "))
}

func (v *validator) stopped() bool { return v.err != nil || len(v.faults) >= maxFaults }

func (v *validator) fault(message string) {
	where := cmp.Or(v.path.String(), "the body")
	if name, _, inEnv := strings.Cut(where, "env."); inEnv {
		where = name + "env" // a name there may be a misplaced NAME=secret
	}
	v.faults = append(v.faults, where[:min(len(where), 200)]+": "+message)
}

func (v *validator) value(schema *huma.Schema, text []byte) {
	for schema.Ref != "" {
		schema = v.schemas.SchemaFromRef(schema.Ref)
	}
	switch {
	case schema.Type == "": // any JSON, which is kept as text
	case text[0] == '{' && schema.Type == huma.TypeObject:
		v.object(schema, text)
	case text[0] == '[' && schema.Type == huma.TypeArray:
		v.array(schema, text)
	case text[0] == '{':
		v.single(schema, map[string]any{})
	case text[0] == '[':
		v.single(schema, []any{})
	default:
		var value any
		if json.Unmarshal(text, &value) != nil {
			v.fault("the number is out of range")
			return
		}
		v.single(schema, value)
	}
}

func (v *validator) single(schema *huma.Schema, value any) {
	var found huma.ValidateResult
	huma.Validate(v.schemas, schema, v.path, huma.ModeWriteToServer, value, &found)
	for _, err := range found.Errors {
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			v.fault(detail.Message)
		}
	}
}

func (v *validator) array(schema *huma.Schema, text []byte) {
	count := 0
	for range members(text) {
		count++
	}
	if schema.MaxItems != nil && count > *schema.MaxItems {
		v.fault(fmt.Sprintf(validation.MsgExpectedMaxItems, *schema.MaxItems))
		return
	}
	index := 0
	for _, item := range members(text) {
		if v.stopped() {
			return
		}
		v.path.PushIndex(index)
		v.value(schema.Items, item)
		v.path.Pop()
		index++
	}
}

func (v *validator) object(schema *huma.Schema, text []byte) {
	seen := map[string]bool{}
	for writtenKey, value := range members(text) {
		if v.stopped() {
			return
		}
		var key string
		_ = json.Unmarshal(writtenKey, &key) // it is a valid string
		if seen[key] {
			// The decoder would merge the two.
			v.err = invalid("the body gives a key twice in one object")
			return
		}
		v.err = v.reserve(valueBytes)
		seen[key] = true
		v.path.Push(key)
		v.member(schema, key, value)
		v.path.Pop()
	}
	for _, key := range schema.Required {
		if !seen[key] {
			v.fault(fmt.Sprintf(validation.MsgExpectedRequiredProperty, key))
		}
	}
}

func (v *validator) member(object *huma.Schema, key string, text []byte) {
	field := object.Properties[key]
	others, isMap := object.AdditionalProperties.(*huma.Schema)
	switch {
	case isMap:
		v.value(others, text)
	case field == nil:
		v.fault("unknown field")
	case string(text) == "null" && !slices.Contains(object.Required, key): // as if left out
	default:
		v.value(field, text)
	}
}
