package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/sandboxd/sandboxd/api"
)

// CreatePreview makes a secret URL by which a browser reaches a port in a sandbox.
func (c *Client) CreatePreview(ctx context.Context, id string, spec api.PreviewSpec) (api.Preview, error) {
	return call[api.Preview](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/previews"), body: spec})
}

// Previews lists a sandbox's previews, oldest first.
func (c *Client) Previews(ctx context.Context, id string) ([]api.Preview, error) {
	list, err := call[api.PreviewList](ctx, c, request{method: http.MethodGet, path: sandboxPath(id, "/previews")})
	return list.Previews, err
}

// DeletePreview revokes a preview, and ends the connections that came through it.
func (c *Client) DeletePreview(ctx context.Context, id, previewID string) error {
	return c.do(ctx, request{method: http.MethodDelete, path: sandboxPath(id, "/previews/"+url.PathEscape(previewID))})
}
