package document

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
)

// maxValues bounds what a few lines of aliases can multiply into.
const (
	maxValues     = 1_000_000
	tooManyValues = "with its aliases written out, the document has more than a million values"
)

// Decode fills in a file by its yaml tags. An error is one of syntax or size; every
// other fault is recorded, for the Place's Err.
//
// The library's decoder is not used: it stops at the first fault, skips a key
// that has no value, rounds 1.5, reads 0755 as 493, and when strict refuses to
// override a merged key.
func Decode[T any](text string, into *T) (Place, error) {
	body, err := parse(text)
	if err != nil {
		return Place{}, err
	}
	root := Place{line: 1, notes: new(notes)}
	root.tree = newTree(body, root.notes)
	if body != nil {
		root.node = root.tree.value(body)
		root.line = lineOf(body)
	}
	root.Fill(into)
	if root.tree.filled > maxValues {
		return Place{}, note{line: root.line, text: tooManyValues}
	}
	return root, nil
}

// Fill decodes the value into what a pointer points to. A type with a method FillFrom(Place) decodes itself.
func (p Place) Fill(into any) { p.fill(reflect.ValueOf(into).Elem()) }

// FillExcept is Fill for a struct, and passes over some keys without a fault.
func (p Place) FillExcept(into any, keys []string) {
	entries := maps.Clone(p.tree.entries(p.node))
	for _, key := range keys {
		delete(entries, key)
	}
	p.fillStruct(reflect.ValueOf(into).Elem(), entries)
}

// fill takes a list or a mapping that has nothing after its key as empty, never as left out.
func (p Place) fill(target reflect.Value) {
	if p.node == nil || !p.spend() {
		return
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	if own, ok := target.Addr().Interface().(interface{ FillFrom(Place) }); ok { // a value with several shapes
		own.FillFrom(p)
		return
	}
	_, empty := p.node.(*ast.NullNode)
	list, isList := p.node.(*ast.SequenceNode)
	entries := p.tree.entries(p.node)
	_, readsItself := target.Addr().Interface().(yaml.NodeUnmarshaler)
	switch kind := target.Kind(); {
	case readsItself || kind != reflect.Slice && kind != reflect.Map && kind != reflect.Struct:
		if empty {
			p.Fail("has no value; give one, or leave the key out")
		} else if isList || entries != nil {
			p.Fail("takes one value, not a list or a mapping")
		} else {
			p.fillScalar(target)
		}
	case kind == reflect.Slice:
		target.Set(reflect.MakeSlice(target.Type(), 0, 0))
		if !isList && !empty {
			p.Fail("takes a list, such as [one, two]")
		}
		for i := 0; isList && i < len(list.Values) && p.tree.filled <= maxValues; i++ {
			target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
			p.Item(i).fill(target.Index(i))
		}
	case entries == nil && !empty:
		p.Fail("expected entries of the form key: value%s", invisibleCause(Written(p.node)))
	case kind == reflect.Map:
		target.Set(reflect.MakeMap(target.Type()))
		for key := range entries {
			value, at := reflect.New(target.Type().Elem()).Elem(), p.At(key)
			if strings.Contains(key, "=") { // may be a whole NAME=secret
				at = p.Unnamed(key)
			}
			at.fill(value)
			target.SetMapIndex(reflect.ValueOf(key).Convert(target.Type().Key()), value)
		}
	default:
		p.fillStruct(target, entries)
	}
}

// spend counts a value, and says whether it may be decoded.
func (p Place) spend() bool {
	p.tree.filled++
	if p.tree.filled == maxValues+1 {
		p.Fail(tooManyValues)
	}
	return p.tree.filled <= maxValues
}

func (p Place) fillStruct(target reflect.Value, entries map[string]*ast.MappingValueNode) {
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(target.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" {
			fields[name] = target.FieldByIndex(field.Index)
		}
	}
	for key := range entries {
		if field, known := fields[key]; known {
			p.At(key).fill(field)
		} else {
			p.At(key).Fail("unknown key; the keys here are %s%s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "), invisibleCause(key))
		}
	}
}

func (p Place) fillScalar(target reflect.Value) {
	var err error
	if own, ok := target.Addr().Interface().(yaml.NodeUnmarshaler); ok {
		err = own.UnmarshalYAML(p.node)
	} else if target.Kind() == reflect.String {
		target.SetString(Written(p.node))
	} else if target.Kind() == reflect.Bool {
		flag, isFlag := p.node.(*ast.BoolNode)
		target.SetBool(isFlag && flag.Value)
		if !isFlag {
			err = Refuse(p.node, "true or false")
		}
	} else if number, parseErr := strconv.ParseInt(Written(p.node), 10, 32); parseErr == nil {
		target.SetInt(number)
	} else {
		err = Refuse(p.node, "a whole number")
	}
	if own, ok := errors.AsType[note](err); ok {
		p.Fail("%s", own.text)
	} else if err != nil {
		p.Fail("%v", err)
	}
}

// Written returns a scalar as it was typed, so that 1.10 and 0755 stay what they look like.
func Written(node ast.Node) string {
	if block, ok := node.(*ast.LiteralNode); ok {
		return block.Value.Value
	}
	return node.GetToken().Value
}

// Refuse is the error for a scalar that is not what its key takes.
func Refuse(node ast.Node, want string) error {
	return note{line: lineOf(node), text: fmt.Sprintf("%.64q is not %s", Written(node), want)}
}
