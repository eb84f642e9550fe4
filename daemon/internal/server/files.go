package server

import (
	"errors"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func readFile(c *call, files service.Files) error {
	var maxBytes *int64
	if c.query.Has("max_bytes") {
		maxBytes = new(c.number("max_bytes", 0))
	}
	if c.query.Has("beneath") && c.query.Get("beneath") == "" {
		return api.Errorf(api.CodeInvalidPath, "beneath: must not be empty")
	}
	file, err := files.Read(c.ctx, c.query.Get("path"), c.query.Get("beneath"), maxBytes)
	return c.download(rawBytes, file, err)
}

func writeFile(c *call, files service.Files) error {
	return c.ok(files.Write(c.ctx, c.query.Get("path"), c.query.Get("mode"), c.body))
}

func deleteFile(c *call, files service.Files) error {
	return c.done(files.Remove(c.ctx, c.query.Get("path"), c.flag("recursive", false)))
}

func move(c *call, files service.Files) error {
	return change(c, func(move api.Move) (api.Entry, error) { return files.Move(c.ctx, move) })
}

func mkdir(c *call, files service.Files) error {
	return change(c, func(mkdir api.Mkdir) (api.Entry, error) { return files.Mkdir(c.ctx, mkdir) })
}

// watch begins its reply with the first line, so that a bad path is still a proper error.
func watch(c *call, files service.Files) error {
	err := files.Watch(c.ctx, c.text("path", "."), c.flag("recursive", false), func(change api.Change) error {
		if c.status == 0 {
			c.beginStream(http.StatusOK, api.NDJSON)
		}
		return c.line(change)
	})
	if problem, ok := errors.AsType[*api.Error](err); ok && c.status != 0 {
		return c.line(api.Change{Error: problem})
	}
	return err
}

func stat(c *call, files service.Files) error { return c.ok(files.Stat(c.ctx, c.query.Get("path"))) }

func listDirectory(c *call, files service.Files) error {
	page, err := c.page(10_000, 100_000)
	if err != nil {
		return err
	}
	return c.ok(files.List(c.ctx, c.text("path", "."), page))
}

func glob(c *call, files service.Files) error {
	page, err := c.page(10_000, 100_000)
	if err != nil {
		return err
	}
	return c.ok(files.Glob(c.ctx, c.query.Get("pattern"), page))
}

func getArchive(c *call, files service.Files) error {
	archive, err := files.Pack(c.ctx, c.text("path", "."))
	return c.download(rawTar, archive, err)
}

func putArchive(c *call, files service.Files) error {
	return c.ok(files.Unpack(c.ctx, c.text("path", "."), c.body))
}
