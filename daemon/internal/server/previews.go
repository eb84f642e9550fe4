package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func createPreview(c *call, sandbox service.Sandbox) error {
	var spec api.PreviewSpec
	if err := c.decode(&spec); err != nil {
		return err
	}
	preview, err := sandbox.CreatePreview(spec)
	return c.reply(http.StatusCreated, preview, err)
}

func listPreviews(c *call, sandbox service.Sandbox) error { return c.ok(sandbox.Previews(), nil) }

func deletePreview(c *call, sandbox service.Sandbox) error {
	return c.done(sandbox.DeletePreview(c.request.PathValue("preview_id")))
}
