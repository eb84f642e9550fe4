package mcp

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

type readInput struct {
	Path   string `json:"path" jsonschema:"Absolute, or relative to the working directory."`
	Offset uint32 `json:"offset,omitempty" jsonschema:"The byte to start at, as the page before gave it."`
}

func (s *sandbox) readFile(ctx context.Context, id string, in readInput) (*mcp.CallToolResult, error) {
	file, err := s.client.ReadFile(ctx, id, in.Path, client.ReadOptions{MaxBytes: maxFileBytes})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return fileReply(file, int(in.Offset))
}

// fileReply gives an image whole, and of any other file the page that starts at offset.
func fileReply(file io.Reader, offset int) (*mcp.CallToolResult, error) {
	reader := bufio.NewReaderSize(file, maxTextBytes+1)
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
	mediaType := http.DetectContentType(page)
	if offset == 0 && slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType) {
		data, err := io.ReadAll(io.LimitReader(reader, maxImageBytes+1))
		if err == nil && len(data) > maxImageBytes {
			err = fmt.Errorf("the image is larger than %s; scale it down first", display.Size(maxImageBytes))
		}
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{MIMEType: mediaType, Data: data}}}, err
	}
	var more string
	if len(page) > maxTextBytes {
		end := maxTextBytes
		for end > maxTextBytes-utf8.UTFMax && !utf8.RuneStart(page[end]) {
			end--
		}
		page = page[:end]
		more = fmt.Sprintf("\n[there is more: read on with offset %d]", offset+end)
	}
	if !utf8.Valid(page) {
		return nil, errors.New("this is not UTF-8 text, or the offset is inside a character; use run_command or run_cell to look at it")
	}
	return textReply("%s%s", cmp.Or(string(page), "[no content]"), more), nil
}

type writeInput struct {
	Path    string `json:"path" jsonschema:"Absolute, or relative to the working directory."`
	Content string `json:"content" jsonschema:"The file's whole text."`
}

func (s *sandbox) writeFile(ctx context.Context, id string, in writeInput) (*mcp.CallToolResult, error) {
	entry, err := s.client.WriteFile(ctx, id, in.Path, "", strings.NewReader(in.Content))
	if err != nil {
		return nil, err
	}
	return textReply("wrote %d bytes to %s", len(in.Content), entry.Path), nil
}

type listInput struct {
	Path string `json:"path,omitempty" jsonschema:"The working directory by default."`
}

func (s *sandbox) listDirectory(ctx context.Context, id string, in listInput) (*mcp.CallToolResult, error) {
	entries, err := s.client.ReadDir(ctx, id, cmp.Or(in.Path, "."))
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
