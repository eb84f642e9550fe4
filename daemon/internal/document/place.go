package document

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// Place is a position in the document, so that a finding can name its line and key.
type Place struct {
	node  ast.Node // nil where the key is not written
	line  int
	key   string
	notes *notes
	tree  *tree
}

type note struct {
	line  int
	text  string
	fatal bool
	key   string
}

func (n note) Error() string { return fmt.Sprintf("line %d: %s", n.line, n.text) }

type notes []note

func (n *notes) sorted(fatal bool) []note {
	chosen := slices.DeleteFunc(slices.Clone(*n), func(one note) bool { return one.fatal != fatal })
	slices.SortStableFunc(chosen, func(a, b note) int { return cmp.Or(a.line-b.line, strings.Compare(a.key, b.key)) })
	// A value that could not be read fails the later checks too.
	return slices.CompactFunc(chosen, func(a, b note) bool { return a.key != "" && a.key == b.key && a.line == b.line })
}

// Err returns every fault that has been recorded anywhere in the document, in the order of its lines.
func (p Place) Err() error {
	var all []error
	for _, one := range p.notes.sorted(true) {
		all = append(all, one)
	}
	return errors.Join(all...)
}

// Warnings is Err for what was recorded by Warn.
func (p Place) Warnings() (texts []string) {
	for _, one := range p.notes.sorted(false) {
		texts = append(texts, one.Error())
	}
	return texts
}

// At descends to a key. Where the key is not written out, the line stays its parent's.
func (p Place) At(key string) Place {
	entry := p.tree.entries(p.node)[key]
	p.node = nil
	p.key = strings.TrimPrefix(p.key+"."+key, ".")
	if entry != nil {
		p.node = p.tree.value(entry.Value)
		p.line = lineOf(entry.Key)
	}
	return p
}

// Item descends to an entry of a list.
func (p Place) Item(index int) Place {
	if list, ok := p.node.(*ast.SequenceNode); ok && index < len(list.Values) {
		p.node = p.tree.value(list.Values[index])
		p.line = lineOf(list.Values[index])
	}
	return p
}

// Fail records a fault here, which makes the whole document unusable.
func (p Place) Fail(format string, args ...any) {
	text := strings.TrimPrefix(p.key+": "+fmt.Sprintf(format, args...), ": ")
	*p.notes = append(*p.notes, note{line: p.line, text: text, fatal: true, key: p.key})
}

// Unnamed descends as At does, but leaves the key out of messages.
func (p Place) Unnamed(key string) Place {
	child := p.At(key)
	child.key = p.key
	return child
}

// Warn records something here that is probably a slip, and leaves the document usable.
func (p Place) Warn(format string, args ...any) {
	*p.notes = append(*p.notes, note{line: p.line, text: p.key + ": " + fmt.Sprintf(format, args...)})
}

// Written says whether the document has a value here, even an empty one. The zero Place has none.
func (p Place) Written() bool { return p.node != nil }

// IsList says whether the value is a list.
func (p Place) IsList() bool {
	_, isList := p.node.(*ast.SequenceNode)
	return isList
}

// IsMapping says whether the value is a mapping.
func (p Place) IsMapping() bool { return p.tree.entries(p.node) != nil }

// Source returns the value as YAML. It must be written.
func (p Place) Source() string { return strings.TrimSpace(p.node.String()) }
