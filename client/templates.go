package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/sandboxd/sandboxd/api"
)

// SaveTemplate saves a sandbox's whole filesystem under a name, replacing what had it. The sandbox runs on.
func (c *Client) SaveTemplate(ctx context.Context, id, name string) (api.Template, error) {
	return call[api.Template](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/templates"), body: api.TemplateSpec{Name: name}})
}

// TemplateOptions say whose templates are meant.
type TemplateOptions struct {
	// User, for admins, is another user's name or uid.
	User string
}

func templatePath(name string) string { return "/v1/templates/" + url.PathEscape(name) }

// Templates lists the templates that the caller sees, by user, tenant and name.
func (c *Client) Templates(ctx context.Context, options TemplateOptions) ([]api.Template, error) {
	return collect(ctx, c, "/v1/templates", values("user", options.User),
		func(page api.TemplateList) ([]api.Template, string) { return page.Templates, page.NextCursor })
}

// Template describes a template.
func (c *Client) Template(ctx context.Context, name string, options TemplateOptions) (api.Template, error) {
	return call[api.Template](ctx, c, request{method: http.MethodGet, path: templatePath(name), query: values("user", options.User)})
}

// DeleteTemplate deletes a template. The sandboxes that started from it work on.
func (c *Client) DeleteTemplate(ctx context.Context, name string, options TemplateOptions) error {
	return c.do(ctx, request{method: http.MethodDelete, path: templatePath(name), query: values("user", options.User)})
}

// Fork makes new sandboxes that have a sandbox's files, and none of its processes. It makes all or none.
func (c *Client) Fork(ctx context.Context, id string, fork api.Fork) ([]api.Sandbox, error) {
	forked, err := call[api.Forked](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/fork"), body: fork})
	return forked.Sandboxes, err
}
