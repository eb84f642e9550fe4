package client

import (
	"context"
	"net/http"

	"github.com/sandboxd/sandboxd/api"
)

// Pulls lists the images on their way from a registry that the caller's sandboxes
// wait for, oldest first. If image is not empty, it lists only that one.
func (c *Client) Pulls(ctx context.Context, image string) ([]api.Pull, error) {
	list, err := call[api.PullList](ctx, c, request{method: http.MethodGet, path: "/v1/pulls", query: values("image", image)})
	return list.Pulls, err
}
