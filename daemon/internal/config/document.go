package config

import (
	"cmp"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

// place is a position in the document, so that a finding can name its line and key.
type place struct {
	node  ast.Node
	line  int
	key   string
	notes *notes
}

type note struct {
	line  int
	text  string
	fatal bool
}

func (n note) Error() string { return fmt.Sprintf("line %d: %s", n.line, n.text) }

type notes []note

func (n *notes) sorted(fatal bool) []note {
	chosen := slices.DeleteFunc(slices.Clone(*n), func(one note) bool { return one.fatal != fatal })
	slices.SortFunc(chosen, func(a, b note) int { return cmp.Or(a.line-b.line, strings.Compare(a.text, b.text)) })
	return chosen
}

func (n *notes) err() (all error) {
	for _, one := range n.sorted(true) {
		all = errors.Join(all, one)
	}
	return all
}

func (n *notes) warnings() (texts []string) {
	for _, one := range n.sorted(false) {
		texts = append(texts, one.Error())
	}
	return texts
}

func decode(text string, into *file) (place, error) {
	root := place{line: 1, notes: new(notes)}
	// The parser counts a CRLF after a comment as two lines.
	parsed, err := parser.ParseBytes([]byte(strings.ReplaceAll(text, "\r\n", "\n")), 0)
	if err != nil {
		return root, withLine(err)
	}
	for _, doc := range parsed.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if root.node != nil {
			return root, note{line: doc.Body.GetToken().Position.Line, text: "a second YAML document starts here; keep to one"}
		}
		root.node = doc.Body
	}
	if root.node == nil {
		return root, nil
	}
	return root, withLine(yaml.NodeToValue(root.node, into, yaml.Strict()))
}

// withLine drops the library's excerpt of the file, which could show a secret.
func withLine(err error) error {
	if own, ok := errors.AsType[note](err); ok {
		return own
	}
	if wrongType, ok := errors.AsType[*yaml.TypeError](err); ok {
		return note{line: wrongType.Token.Position.Line, text: "expected a value of the kind " + wrongType.DstType.Kind().String()}
	}
	if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
		return note{line: located.GetToken().Position.Line, text: located.GetMessage()}
	}
	return err
}

// at descends to a key. Where the key is not written out, the line stays its parent's.
func (p place) at(key string) place {
	child := place{line: p.line, key: strings.TrimPrefix(p.key+"."+key, "."), notes: p.notes}
	if anchor, ok := p.node.(*ast.AnchorNode); ok {
		p.node = anchor.Value
	}
	if mapping, ok := p.node.(ast.MapNode); ok {
		for entries := mapping.MapRange(); entries.Next(); {
			if token := entries.Key().GetToken(); token.Value == key {
				child.node, child.line = entries.Value(), token.Position.Line
			}
		}
	}
	return child
}

// item descends to an entry of a list.
func (p place) item(index int) place {
	if list, ok := p.node.(*ast.SequenceNode); ok && index < len(list.Values) {
		p.line = list.Values[index].GetToken().Position.Line
	}
	return p
}

func (p place) fail(format string, args ...any) {
	*p.notes = append(*p.notes, note{p.line, p.key + ": " + fmt.Sprintf(format, args...), true})
}

// ids looks up users or groups. One that is unknown matches nobody, and only
// warns: an account that was deleted must not keep the service from starting.
func (p place) ids(names []string, lookup func(string) (uint32, error)) (found []uint32) {
	for i, name := range names {
		if id, err := lookup(name); err == nil {
			found = append(found, id)
		} else {
			text := fmt.Sprintf("%s: %q is not in /etc/passwd or /etc/group and matches nobody; for a directory account, give its number", p.key, name)
			*p.notes = append(*p.notes, note{line: p.item(i).line, text: text})
		}
	}
	return found
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err
}

// UserID finds a user by name or number.
func UserID(name string) (uint32, error) {
	if account, err := user.Lookup(name); err == nil {
		name = account.Uid
	}
	return parseID(name)
}

func groupID(name string) (uint32, error) {
	if group, err := user.LookupGroup(name); err == nil {
		name = group.Gid
	}
	return parseID(name)
}
