package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// line is the start of a line of any length.
type line struct {
	// start has no line ending, and at most the bytes that were asked for.
	start string
	// size counts the whole line, with its ending.
	size        int
	cut, hasNUL bool
}

// readLine gives [io.EOF] only when nothing is left.
func readLine(reader *bufio.Reader, keep int) (line, error) {
	var next line
	var kept []byte
	for {
		piece, err := reader.ReadSlice('\n')
		next.size += len(piece)
		next.hasNUL = next.hasNUL || bytes.IndexByte(piece, 0) >= 0
		room := keep + len("\r\n") - len(kept)
		kept = append(kept, piece[:min(room, len(piece))]...)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil && (next.size == 0 || !errors.Is(err, io.EOF)) {
			return next, err
		}
		break
	}
	kept = bytes.TrimSuffix(bytes.TrimSuffix(kept, []byte("\n")), []byte("\r"))
	if len(kept) > keep {
		kept = wholeCharacters(kept[:keep])
		next.cut = true
	}
	next.start = string(kept)
	return next, nil
}

// wholeCharacters drops a last character that has only some of its bytes.
func wholeCharacters(text []byte) []byte {
	for at := len(text) - 1; at >= 0 && at > len(text)-utf8.UTFMax; at-- {
		if utf8.RuneStart(text[at]) && !utf8.FullRune(text[at:]) {
			return text[:at]
		}
	}
	return text
}

func asUTF8(text string) string { return strings.ToValidUTF8(text, string(utf8.RuneError)) }

// linesReply gives count lines from the line first on, each with its number, or as many as fit in a page.
func linesReply(reader *bufio.Reader, first, count int) (*mcp.CallToolResult, error) {
	var page strings.Builder
	var offset int
	for number := 1; ; number++ {
		next, err := readLine(reader, maxLineBytes)
		switch {
		case errors.Is(err, io.EOF) && first > 1 && number <= first:
			return nil, fmt.Errorf("start_line is past the file's %d lines", number-1)
		case errors.Is(err, io.EOF):
			return textReply("%s", cmp.Or(page.String(), "[no content]")), nil
		case err != nil:
			return nil, err
		case next.hasNUL && number >= first:
			return nil, errors.New("this is binary or UTF-16, and not UTF-8 text; use run_command to look at it")
		}
		if number >= first {
			shown := numbered(next, number, offset)
			if number-first == count || page.Len()+len(shown) > maxTextBytes {
				return textReply("%s[there is more: read on with start_line %d]", page.String(), number), nil
			}
			page.WriteString(shown)
		}
		offset += next.size
	}
}

// numbered shows a line that starts at offset in its file.
func numbered(l line, number, offset int) string {
	text := asUTF8(l.start)
	if number == 1 {
		text = strings.TrimPrefix(text, byteOrderMark)
	}
	if l.cut {
		text += fmt.Sprintf(" [the line goes on at offset %d]", offset+len(l.start))
	}
	return fmt.Sprintf("%6d\t%s\n", number, text)
}
