package mcp

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/paths"
)

// sniffBytes is as much of a file as tells its type.
const sniffBytes = 512

type readInput struct {
	Path      string `json:"path" jsonschema:"Absolute, relative to the working directory, or under ~."`
	StartLine uint32 `json:"start_line,omitempty" jsonschema:"Give numbered lines, from this one on. The first is 1."`
	LineCount uint32 `json:"line_count,omitempty" jsonschema:"Give at most this many numbered lines."`
	Offset    uint32 `json:"offset,omitempty" jsonschema:"In place of lines: the byte to start at, as the page before gave it."`
}

func (s *sandbox) readFile(ctx context.Context, id string, in readInput) (*mcp.CallToolResult, error) {
	byLines := in.StartLine > 0 || in.LineCount > 0
	if byLines && in.Offset > 0 {
		return nil, errors.New("offset counts bytes, and does not go with start_line or line_count")
	}
	name, err := paths.Expand(ctx, s.client, id, in.Path)
	if err != nil {
		return nil, err
	}
	file, err := s.client.ReadFile(ctx, id, name, client.ReadOptions{MaxBytes: maxFileBytes})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := bufio.NewReaderSize(file, maxTextBytes+1)
	start, err := reader.Peek(sniffBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	mediaType := http.DetectContentType(start)
	switch {
	case in.Offset == 0 && slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType):
		return imageReply(reader, mediaType)
	case byLines:
		return linesReply(reader, max(int(in.StartLine), 1), cmp.Or(int(in.LineCount), math.MaxInt))
	}
	return pageReply(reader, int(in.Offset))
}

func imageReply(file io.Reader, mediaType string) (*mcp.CallToolResult, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxImageBytes+1))
	if err == nil && len(data) > maxImageBytes {
		err = fmt.Errorf("the image is larger than %s; scale it down first", display.Size(maxImageBytes))
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{MIMEType: mediaType, Data: data}}}, err
}

// pageReply gives the text that starts at offset, exactly as the file has it.
func pageReply(reader *bufio.Reader, offset int) (*mcp.CallToolResult, error) {
	size, err := reader.Discard(offset)
	if errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("the offset is past the file's %d bytes", size)
	}
	if err != nil {
		return nil, err
	}
	page, err := reader.Peek(maxTextBytes + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var more string
	if len(page) > maxTextBytes {
		page = wholeCharacters(page[:maxTextBytes])
		more = fmt.Sprintf("\n[there is more: read on with offset %d]", offset+len(page))
	}
	if !utf8.Valid(page) {
		return nil, errors.New("this is not UTF-8 text, or the offset is inside a character; read it with start_line, or use run_command")
	}
	return textReply("%s%s", cmp.Or(string(page), "[no content]"), more), nil
}

type writeInput struct {
	Path    string `json:"path" jsonschema:"Absolute, relative to the working directory, or under ~."`
	Content string `json:"content" jsonschema:"The file's whole text."`
}

func (s *sandbox) writeFile(ctx context.Context, id string, in writeInput) (*mcp.CallToolResult, error) {
	name, err := paths.Expand(ctx, s.client, id, in.Path)
	if err != nil {
		return nil, err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	entry, err := s.client.WriteFile(ctx, id, name, "", strings.NewReader(in.Content))
	if err != nil {
		return nil, err
	}
	return textReply("wrote %d bytes to %s", len(in.Content), entry.Path), nil
}

type listInput struct {
	Path string `json:"path,omitempty" jsonschema:"The working directory by default."`
}

func (s *sandbox) listDirectory(ctx context.Context, id string, in listInput) (*mcp.CallToolResult, error) {
	name, err := paths.Expand(ctx, s.client, id, cmp.Or(in.Path, "."))
	if err != nil {
		return nil, err
	}
	entries, err := s.client.ReadDir(ctx, id, name)
	if err != nil {
		return nil, err
	}
	var listing strings.Builder
	for i, entry := range entries {
		if listing.Len() >= maxTextBytes {
			fmt.Fprintf(&listing, "[and %d more; use run_command to pick among them]\n", len(entries)-i)
			break
		}
		switch entry.Type {
		case api.EntryDirectory:
			_ = display.Say(&listing, "%s/", entry.Name)
		case api.EntrySymlink:
			_ = display.Say(&listing, "%s -> %s", entry.Name, entry.Target)
		default:
			_ = display.Say(&listing, "%s (%d bytes)", entry.Name, entry.Size)
		}
	}
	return textReply("%s", cmp.Or(listing.String(), "[no entries]")), nil
}
