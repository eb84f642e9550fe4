package config

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
)

// decode fills in a file by its yaml tags. An error is one of syntax; every
// other fault goes to the notes.
//
// The library's decoder is not used: it stops at the first fault, skips a key
// that has no value, rounds 1.5, reads 0755 as 493, and when strict refuses to
// override a merged key.
func decode[T any](text string, into *T) (place, error) {
	body, err := parse(text)
	if err != nil {
		return place{}, err
	}
	root := place{line: 1, notes: new(notes)}
	if root.tree = newTree(body, root.notes); body != nil {
		root.node, root.line = root.tree.value(body), lineOf(body)
	}
	root.fill(reflect.ValueOf(into).Elem())
	return root, nil
}

// fill takes a list or a mapping that has nothing after its key as empty, never as left out.
func (p place) fill(target reflect.Value) {
	if p.node == nil {
		return
	}
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	if own, ok := target.Addr().Interface().(interface{ fillFrom(place) }); ok { // a value with several shapes
		own.fillFrom(p)
		return
	}
	_, empty := p.node.(*ast.NullNode)
	list, isList := p.node.(*ast.SequenceNode)
	entries := p.tree.entries(p.node)
	_, readsItself := target.Addr().Interface().(yaml.NodeUnmarshaler)
	switch kind := target.Kind(); {
	case readsItself || kind != reflect.Slice && kind != reflect.Map && kind != reflect.Struct:
		if empty {
			p.fail("has no value; give one, or leave the key out")
		} else if isList || entries != nil {
			p.fail("takes one value, not a list or a mapping")
		} else {
			p.fillScalar(target)
		}
	case kind == reflect.Slice:
		target.Set(reflect.MakeSlice(target.Type(), 0, 0))
		if !isList && !empty {
			p.fail("takes a list, such as [one, two]")
		}
		for i := 0; isList && i < len(list.Values); i++ {
			target.Set(reflect.Append(target, reflect.Zero(target.Type().Elem())))
			p.item(i).fill(target.Index(i))
		}
	case entries == nil && !empty:
		p.fail("expected entries of the form key: value%s", invisibleCause(written(p.node)))
	case kind == reflect.Map:
		target.Set(reflect.MakeMap(target.Type()))
		for key := range entries {
			value, at := reflect.New(target.Type().Elem()).Elem(), p.at(key)
			if strings.Contains(key, "=") { // may be a whole NAME=secret
				at = p.unnamed(key)
			}
			at.fill(value)
			target.SetMapIndex(reflect.ValueOf(key).Convert(target.Type().Key()), value)
		}
	default:
		p.fillStruct(target, entries)
	}
}

func (p place) fillStruct(target reflect.Value, entries map[string]*ast.MappingValueNode) {
	fields := map[string]reflect.Value{}
	for _, field := range reflect.VisibleFields(target.Type()) {
		if name, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); name != "" {
			fields[name] = target.FieldByIndex(field.Index)
		}
	}
	for key := range entries {
		if field, known := fields[key]; known {
			p.at(key).fill(field)
		} else {
			p.at(key).fail("unknown key; the keys here are %s%s", strings.Join(slices.Sorted(maps.Keys(fields)), ", "), invisibleCause(key))
		}
	}
}

func (p place) fillScalar(target reflect.Value) {
	var err error
	if own, ok := target.Addr().Interface().(yaml.NodeUnmarshaler); ok {
		err = own.UnmarshalYAML(p.node)
	} else if target.Kind() == reflect.String {
		target.SetString(written(p.node))
	} else if target.Kind() == reflect.Bool {
		flag, isFlag := p.node.(*ast.BoolNode)
		if target.SetBool(isFlag && flag.Value); !isFlag {
			err = refuse(p.node, "true or false")
		}
	} else if number, parseErr := strconv.ParseInt(written(p.node), 10, 32); parseErr == nil {
		target.SetInt(number)
	} else {
		err = refuse(p.node, "a whole number")
	}
	if own, ok := errors.AsType[note](err); ok {
		p.fail("%s", own.text)
	} else if err != nil {
		p.fail("%v", err)
	}
}
