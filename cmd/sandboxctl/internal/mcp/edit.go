package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/paths"
)

const byteOrderMark = "\uFEFF"

type editInput struct {
	Path       string `json:"path" jsonschema:"Absolute, relative to the working directory, or under ~."`
	OldText    string `json:"old_text" jsonschema:"The text to replace, exactly as the file has it, with no line numbers."`
	NewText    string `json:"new_text" jsonschema:"What takes its place."`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence. Otherwise there must be just one."`
}

func (s *sandbox) editFile(ctx context.Context, id string, in editInput) (*mcp.CallToolResult, error) {
	name, err := paths.Expand(ctx, s.client, id, in.Path)
	if err != nil {
		return nil, err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	file, err := s.client.ReadFile(ctx, id, name, client.ReadOptions{MaxBytes: maxSourceBytes})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	if err != nil {
		return nil, err
	}
	done, err := edit(string(content), in)
	if err != nil {
		return nil, err
	}
	entry, err := s.client.WriteFile(ctx, id, name, "", strings.NewReader(done.content))
	if err != nil {
		return nil, err
	}
	if done.count > 1 {
		return textReply("replaced %d occurrences in %s, the first at line %d", done.count, entry.Path, done.line), nil
	}
	return textReply("replaced the text at line %d of %s", done.line, entry.Path), nil
}

// edited is a file's new content, with the number of replacements and the line of the first.
type edited struct {
	content     string
	count, line int
}

// edit replaces text, and keeps every other byte. A model seldom writes a CR, so either
// line ending matches the other, and new lines get the one that most of the file has.
func edit(content string, in editInput) (edited, error) {
	old, replacement := plainTexts(in)
	if old == "" {
		return edited{}, errors.New("old_text is empty; to make a file, use write_file")
	}
	if old == replacement {
		return edited{}, errors.New("old_text and new_text are the same, but for any line endings, which an edit keeps")
	}
	plain := withoutCRs(content)
	count, line, err := locate(plain, old, in.ReplaceAll)
	if err != nil {
		return edited{}, err
	}

	// What both texts share at their ends stays as the file has it, even where its line endings are mixed.
	head, tail := sharedEnds(old, replacement)
	added := replacement[head : len(replacement)-tail]
	if crlfs := len(content) - len(plain); 2*crlfs > strings.Count(plain, "\n") {
		added = strings.ReplaceAll(added, "\n", "\r\n")
	}
	removed := len(old) - head - tail
	if len(content)+count*(len(added)-removed) > maxSourceBytes {
		return edited{}, fmt.Errorf("the file would grow past %s; use run_command", display.Size(maxSourceBytes))
	}
	var out strings.Builder
	for range count {
		at := strings.Index(plain, old)
		plain = plain[at+len(old):]
		var before, after string
		before, content = cutPlain(content, at+head)
		_, content = cutPlain(content, removed)
		after, content = cutPlain(content, tail)
		out.WriteString(before + added + after)
	}
	out.WriteString(content)
	return edited{out.String(), count, line}, nil
}

// plainTexts drops what a model may have copied from a file along with its text.
func plainTexts(in editInput) (old, replacement string) {
	old = withoutCRs(strings.TrimPrefix(in.OldText, byteOrderMark))
	replacement = withoutCRs(strings.TrimPrefix(in.NewText, byteOrderMark))
	if strings.HasSuffix(old, "\r") { // half of a line ending
		return strings.TrimSuffix(old, "\r"), strings.TrimSuffix(replacement, "\r")
	}
	return old, replacement
}

func withoutCRs(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// cutPlain cuts text after as much as makes n bytes of [withoutCRs].
func cutPlain(text string, n int) (before, after string) {
	end := 0
	for range n {
		if strings.HasPrefix(text[end:], "\r\n") {
			end++
		}
		end++
	}
	return text[:end], text[end:]
}

// sharedEnds counts the bytes that two texts share at their start, and of the rest at their end.
func sharedEnds(a, b string) (head, tail int) {
	most := min(len(a), len(b))
	for head < most && a[head] == b[head] {
		head++
	}
	for head+tail < most && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	return head, tail
}

// locate counts the occurrences to replace, and gives the line of the first.
func locate(text, old string, all bool) (count, line int, err error) {
	first := strings.Index(text, old)
	if first < 0 {
		return 0, 0, fmt.Errorf("old_text is not in the file; %s", whyAbsent(text, old))
	}
	line = lineAt(text, first)
	if all {
		return strings.Count(text, old), line, nil
	}
	if last := strings.LastIndex(text, old); last != first { // which also finds two that overlap
		return 0, 0, fmt.Errorf("old_text is in the file more than once, first at line %d and last at line %d; "+
			"add some of the text around it, or set replace_all", line, lineAt(text, last))
	}
	return 1, line, nil
}

func lineAt(text string, offset int) int { return strings.Count(text[:offset], "\n") + 1 }

func whyAbsent(text, old string) string {
	squeeze := strings.NewReplacer(" ", "", "\t", "", "\n", "").Replace
	switch {
	case strings.Contains(text, "\x00"):
		return "the file is binary or UTF-16, so use run_command"
	case strings.Contains(squeeze(text), squeeze(old)):
		return "only its spaces, tabs or line breaks differ, so read the lines again"
	case !utf8.ValidString(text):
		return "the file has bytes that are not UTF-8, which no old_text can match, so pick text beside them"
	}
	return "read the file again"
}
