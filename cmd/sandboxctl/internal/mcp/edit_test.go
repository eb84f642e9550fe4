package mcp

import (
	"strings"
	"testing"
)

func TestAnEditKeepsEveryOtherByte(t *testing.T) {
	for name, c := range map[string]struct{ before, old, replacement, after string }{
		"no last newline":           {"a\nb", "b", "c", "a\nc"},
		"a deletion":                {"a\nb\nc\n", "b\n", "", "a\nc\n"},
		"CRLF, asked with LF":       {"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"},
		"CRLF, asked with CRLF":     {"a\r\nb\r\n", "a\r\nb", "b\r\na", "b\r\na\r\n"},
		"CRLF, one line into two":   {"a\r\nb\r\n", "a", "a\nx", "a\r\nx\r\nb\r\n"},
		"CRLF, from a line's end":   {"a\r\nb\r\n", "\nb", "", "a\r\n"},
		"CRLF, copied up to its CR": {"a\r\nb\r\n", "a\r", "x\r", "x\r\nb\r\n"},
		"LF, asked with CRLF":       {"a\nb\n", "a\r\nb", "b\r\na", "b\na\n"},
		"mixed endings":             {"a\r\nb\nc\r\nd\n", "a\nb\nc\nd", "a\nb\nX\nd", "a\r\nb\nX\r\nd\n"},
		"a BOM":                     {"\uFEFFa\n", "a", "b", "\uFEFFb\n"},
		"a BOM that was copied":     {"\uFEFFa\n", "\uFEFFa", "b", "\uFEFFb\n"},
		"Latin-1":                   {"caf\xe9 = 1\n\xff", "= 1", "= 2", "caf\xe9 = 2\n\xff"},
		"a shared first byte":       {"é", "é", "è", "è"},
		"no pattern":                {"a.* $1", ".*", `$0\1`, `a$0\1 $1`},
	} {
		got, err := edit(c.before, editInput{OldText: c.old, NewText: c.replacement})
		if err != nil || got.content != c.after {
			t.Errorf("%s: got %q (%v), want %q", name, got.content, err, c.after)
		}
	}

	got, err := edit("x\r\na\r\na\r\n", editInput{OldText: "a\n", NewText: "a\na\n", ReplaceAll: true})
	if want := (edited{"x\r\na\r\na\r\na\r\na\r\n", 2, 2}); err != nil || got != want {
		t.Errorf("replace_all gave %+v (%v), want %+v", got, err, want)
	}
}

func TestAnEditThatIsRefusedSaysWhy(t *testing.T) {
	for _, c := range []struct {
		content string
		in      editInput
		want    string
	}{
		{"a\nb\na\n", editInput{OldText: "a"}, "first at line 1 and last at line 3"},
		{"aaa", editInput{OldText: "aa"}, "more than once"},
		{"a", editInput{NewText: "b"}, "old_text is empty"},
		{"a\r\n", editInput{OldText: "a\r\n", NewText: "a\n"}, "the same"},
		{"a", editInput{OldText: "b", ReplaceAll: true}, "not in the file"},
		{"\tif a:\n", editInput{OldText: "    if a:"}, "spaces, tabs"},
		{"caf\xe9", editInput{OldText: "caf\uFFFD"}, "not UTF-8"},
		{"\xff\xfea\x00b\x00", editInput{OldText: "ab"}, "UTF-16"},
		{strings.Repeat("a", 1<<20), editInput{OldText: "a", NewText: strings.Repeat("b", 1<<20), ReplaceAll: true}, "grow past 32MiB"},
	} {
		if _, err := edit(c.content, c.in); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("replacing %q in %.20q gave %v, want %q", c.in.OldText, c.content, err, c.want)
		}
	}
}
