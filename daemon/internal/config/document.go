package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml/ast"
)

// place is a position in the document, so that a finding can name its line and key.
type place struct {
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

func (n *notes) err() error {
	var all []error
	for _, one := range n.sorted(true) {
		all = append(all, one)
	}
	return errors.Join(all...)
}

func (n *notes) warnings() (texts []string) {
	for _, one := range n.sorted(false) {
		texts = append(texts, one.Error())
	}
	return texts
}

// at descends to a key. Where the key is not written out, the line stays its parent's.
func (p place) at(key string) place {
	entry := p.tree.entries(p.node)[key]
	if p.node, p.key = nil, strings.TrimPrefix(p.key+"."+key, "."); entry != nil {
		p.node, p.line = p.tree.value(entry.Value), lineOf(entry.Key)
	}
	return p
}

// item descends to an entry of a list.
func (p place) item(index int) place {
	if list, ok := p.node.(*ast.SequenceNode); ok && index < len(list.Values) {
		p.node, p.line = p.tree.value(list.Values[index]), lineOf(list.Values[index])
	}
	return p
}

func (p place) fail(format string, args ...any) {
	text := strings.TrimPrefix(p.key+": "+fmt.Sprintf(format, args...), ": ")
	*p.notes = append(*p.notes, note{line: p.line, text: text, fatal: true, key: p.key})
}

// unnamed descends as at does, but leaves the key out of messages.
func (p place) unnamed(key string) place {
	child := p.at(key)
	child.key = p.key
	return child
}
