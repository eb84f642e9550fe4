package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func saveTemplate(c *call, sandbox service.Sandbox) error {
	var spec api.TemplateSpec
	if err := c.decode(&spec); err != nil {
		return err
	}
	template, err := sandbox.SaveTemplate(c.ctx, spec)
	return c.reply(http.StatusCreated, template, err)
}

func fork(c *call, sandbox service.Sandbox) error {
	var request api.Fork
	if err := c.decode(&request); err != nil {
		return err
	}
	return sandbox.Fork(c.ctx, request, func(forked api.Forked) error { return c.reply(http.StatusCreated, forked, nil) })
}

func listTemplates(c *call, templates service.Templates) error {
	page, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	return c.ok(templates.List(page))
}

func getTemplate(c *call, templates service.Templates) error {
	return c.ok(templates.Get(c.request.PathValue("name")))
}

func deleteTemplate(c *call, templates service.Templates) error {
	return c.done(templates.Delete(c.request.PathValue("name")))
}
