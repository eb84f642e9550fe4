package server

import (
	"bufio"
	"bytes"
	"context"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/workspace"
)

// onFiles leases the sandbox for as long as the request lasts.
func onFiles(handle func(*call, workspace.Workspace) error) func(*call) error {
	return func(c *call) error {
		lease, err := c.sandbox.Use()
		if err != nil {
			return err
		}
		defer lease.Release()
		return handle(c, workspace.Of(lease))
	}
}

func readFile(c *call, files workspace.Workspace) error {
	var maxBytes *int64
	if c.query.Has("max_bytes") {
		maxBytes = new(c.number("max_bytes", 0))
	}
	if c.query.Has("beneath") && c.query.Get("beneath") == "" {
		return api.Errorf(api.CodeInvalidPath, "beneath: must not be empty")
	}
	file, err := files.Read(c.ctx, c.query.Get("path"), c.query.Get("beneath"), maxBytes)
	if err != nil {
		return err
	}
	defer file.Close()
	return c.download(string(rawBytes), file.Size, file)
}

func writeFile(c *call, files workspace.Workspace) error {
	entry, err := files.Write(c.ctx, c.query.Get("path"), c.query.Get("mode"), c.body)
	return c.reply(http.StatusOK, entry, err)
}

func deleteFile(c *call, files workspace.Workspace) error {
	return c.done(files.Remove(c.ctx, c.query.Get("path"), c.flag("recursive", false)))
}

func stat(c *call, files workspace.Workspace) error {
	entry, err := files.Stat(c.ctx, c.query.Get("path"))
	return c.reply(http.StatusOK, entry, err)
}

func entries(c *call, subject string, list func(context.Context, string, []byte, int) (link.Page, error)) error {
	limit, after, err := c.page(10_000, 100_000)
	if err != nil {
		return err
	}
	page, err := list(c.ctx, subject, []byte(after), limit)
	if err != nil {
		return err
	}
	// An api.EntryList, entry by entry: encoding a full page at once would take several times its size.
	c.begin(http.StatusOK, "application/json")
	out := bufio.NewWriterSize(c, link.ChunkBytes) // keeps its first error for Flush
	_, _ = out.WriteString(`{"entries":[`)
	for i, entry := range page.Entries {
		encoded, err := encode(entry)
		if err != nil {
			return err
		}
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.Write(bytes.TrimSpace(encoded))
	}
	_ = out.WriteByte(']')
	if page.Next != nil {
		_, _ = out.WriteString(`,"next_cursor":"` + cursorFor(string(page.Next)) + `"`)
	}
	_, _ = out.WriteString("}\n")
	return out.Flush()
}

func listDirectory(c *call, files workspace.Workspace) error {
	return entries(c, c.text("path", "."), files.List)
}

func glob(c *call, files workspace.Workspace) error {
	return entries(c, c.query.Get("pattern"), files.Glob)
}

func getArchive(c *call, files workspace.Workspace) error {
	archive, err := files.Pack(c.ctx, c.text("path", "."))
	if err != nil {
		return err
	}
	defer archive.Close()
	return c.download(string(rawTar), archive.Size, archive)
}

func putArchive(c *call, files workspace.Workspace) error {
	unpacked, err := files.Unpack(c.ctx, c.text("path", "."), c.body)
	return c.reply(http.StatusOK, unpacked, err)
}
