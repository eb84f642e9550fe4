package mcp

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	// patternPiece matches a bracket expression, an escape, the start of one of Perl's groups, or one character.
	patternPiece = regexp.MustCompile(`(?s)\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|\(\?|.`)
	// perlPiece matches a piece that a model often writes, and that grep -E takes for something else without a word.
	perlPiece = regexp.MustCompile(`^(?:\(\?|\\[^\W\d_bBsSwWtr]$|\[(?:[^\\]|\\.)*?\\[dDsSwWtrn])`)
)

// grepPatterns gives the patterns with which grep finds what the model means, however a file was saved.
func grepPatterns(pattern string, literal bool) ([]string, error) {
	if pattern == "" || strings.Contains(pattern, "\n") {
		return nil, errors.New("pattern must be one line, and not empty")
	}
	if literal {
		return []string{pattern}, nil
	}
	// A group that made the byte order mark optional would renumber the back-references, so it gets a pattern of its own.
	var plain, marked strings.Builder
	for _, piece := range patternPiece.FindAllString(pattern, -1) {
		if perlPiece.MatchString(piece) {
			return nil, fmt.Errorf("grep -E does not read %s as Perl does, and matches within one line; "+
				"write [0-9], [[:alnum:]_], [[:space:]] and plain groups, or set ignore_case or literal", piece)
		}
		piece = forGrep(piece)
		plain.WriteString(piece)
		marked.WriteString(piece)
		if piece == "^" {
			marked.WriteString(byteOrderMark)
		}
	}
	return slices.Compact([]string{plain.String(), marked.String()}), nil
}

func forGrep(piece string) string {
	switch piece {
	case `\t`:
		return "\t"
	case `\r`:
		return "\r"
	case "$":
		return "\r?$"
	}
	return piece
}
