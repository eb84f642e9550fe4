package document

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// maxNesting is needed because the parser's memory grows with the square of the depth.
const maxNesting = 32

func lineOf(node ast.Node) int { return node.GetToken().Position.Line }

// parse returns the body of the one document in text, or nil if there is none.
func parse(text string) (body ast.Node, err error) {
	// The parser counts a CRLF after a comment as two lines.
	text = strings.ReplaceAll(text, "\r\n", "\n")
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		// The parser would quietly change such bytes, and they may be part of a password.
		if !utf8.ValidString(line) {
			return nil, note{line: i + 1, text: "this is not UTF-8; save the file as UTF-8"}
		}
	}
	tokens := lexer.Tokenize(text)
	if err := checkNesting(tokens); err != nil {
		return nil, err
	}
	parsed, err := parser.Parse(tokens, 0)
	if located, ok := errors.AsType[yaml.Error](err); ok && located.GetToken() != nil {
		// Not the library's own text, whose excerpt of the file could show a secret.
		line := located.GetToken().Position.Line
		return nil, note{line: line, text: located.GetMessage() + causeAround(lines[:min(max(line, 1), len(lines))])}
	} else if err != nil {
		return nil, err
	}
	for _, doc := range parsed.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if body != nil {
			return nil, note{line: lineOf(doc.Body), text: "a second YAML document starts here; keep to one"}
		}
		body = doc.Body
	}
	return body, nil
}

// causeAround explains a fault in the last of some lines. A key that the parser took for text makes it stumble only at the next.
func causeAround(lines []string) string {
	last := len(lines) - 1
	if strings.HasPrefix(lines[last], "```") {
		return "; remove the Markdown fence around the YAML"
	}
	if cause := invisibleCause(lines[last]); cause != "" {
		return cause
	}
	for i, line := range slices.Backward(lines[:last]) {
		if strings.Contains(line, ":\u00a0") {
			return fmt.Sprintf("%s, as in line %d", invisibleCause(line), i+1)
		}
	}
	return ""
}

// invisibleCause names what an editor does not show, and YAML does not take for a space.
func invisibleCause(text string) string {
	switch {
	case strings.ContainsRune(text, '\u00a0'):
		return "; replace the no-break spaces (U+00A0) with plain ones"
	case strings.HasPrefix(strings.TrimLeft(text, " "), "\t"):
		return "; indent with spaces, not tabs"
	}
	return ""
}

func checkNesting(tokens token.Tokens) error {
	brackets, dashes := 0, 0
	for _, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			brackets++
		case token.SequenceEndType, token.MappingEndType:
			brackets--
		case token.SequenceEntryType:
			dashes++
		default:
			dashes = 0
		}
		if brackets+dashes > maxNesting {
			return note{line: t.Position.Line, text: fmt.Sprintf("nested more than %d deep", maxNesting)}
		}
	}
	return nil
}

// tree sees through anchors, aliases and merge keys.
type tree struct {
	anchors  map[string]ast.Node
	aliases  map[*ast.AliasNode]ast.Node
	mappings map[ast.Node]map[string]*ast.MappingValueNode
	notes    *notes
	// filled counts the values that have been decoded, an anchor's once for each alias.
	filled int
}

func newTree(body ast.Node, notes *notes) *tree {
	t := &tree{
		anchors: map[string]ast.Node{}, aliases: map[*ast.AliasNode]ast.Node{}, mappings: map[ast.Node]map[string]*ast.MappingValueNode{}, notes: notes,
	}
	if body != nil {
		ast.Walk(t, body)
	}
	return t
}

// Visit binds each alias to the last anchor that was complete before it, so there can be no cycle.
func (t *tree) Visit(node ast.Node) ast.Visitor {
	switch node := node.(type) {
	case *ast.AnchorNode:
		ast.Walk(t, node.Value)
		t.anchors[Written(node.Name)] = t.value(node.Value)
		return nil
	case *ast.AliasNode:
		t.aliases[node] = t.anchors[Written(node.Value)]
		if t.aliases[node] == nil {
			t.fail(node, "no anchor above has this alias's name; put text that starts with * in quotes")
		}
	case *ast.TagNode:
		if Written(node) != "!!str" {
			t.fail(node, "tags are not supported; put text that starts with ! in quotes")
		}
	}
	return t
}

func (t *tree) fail(node ast.Node, text string) {
	*t.notes = append(*t.notes, note{line: lineOf(node), text: text, fatal: true})
}

// value returns what node stands for, which is nil for a broken alias.
func (t *tree) value(node ast.Node) ast.Node {
	switch node := node.(type) {
	case *ast.AnchorNode:
		return t.value(node.Value)
	case *ast.TagNode:
		return t.value(node.Value)
	case *ast.MappingKeyNode:
		return t.value(node.Value)
	case *ast.AliasNode:
		return t.aliases[node]
	}
	return node
}

// entries returns a mapping's entries by key, or nil if node is no mapping.
func (t *tree) entries(node ast.Node) map[string]*ast.MappingValueNode {
	mapping, isMapping := node.(*ast.MappingNode)
	if known := t.mappings[node]; known != nil || !isMapping {
		return known
	}
	entries, own := map[string]*ast.MappingValueNode{}, map[string]*ast.MappingValueNode{}
	for _, entry := range mapping.Values {
		if !entry.Key.IsMergeKey() {
			if key := t.value(entry.Key); key != nil {
				own[Written(key)] = entry
			}
			continue
		}
		sources := []ast.Node{entry.Value}
		if list, ok := entry.Value.(*ast.SequenceNode); ok {
			sources = list.Values
		}
		for i := len(sources) - 1; i >= 0; i-- { // the first wins
			merged := t.entries(t.value(sources[i]))
			maps.Copy(entries, merged)
			if merged == nil {
				t.fail(entry.Key, "<< takes a mapping, or a list of them")
			}
		}
	}
	maps.Copy(entries, own)
	t.mappings[node] = entries
	return entries
}
