package client

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
)

// Create makes a sandbox that lives until it is deleted or expires.
func (c *Client) Create(ctx context.Context, spec api.Spec) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodPost, path: "/v1/sandboxes", body: spec})
}

// CreateOrGet is Create, unless the caller has a live sandbox with the spec's name. It then returns that one, as it is.
func (c *Client) CreateOrGet(ctx context.Context, spec api.Spec) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodPost, path: "/v1/sandboxes", query: values("or_get", "true"), body: spec})
}

// Tether holds a sandbox alive. The sandbox ends when the Tether is closed, or this process dies.
type Tether struct {
	api.Sandbox
	cut   context.CancelFunc
	ended chan struct{}
}

// CreateTethered makes a sandbox that cannot outlive this process. ctx bounds only its creation.
func (c *Client) CreateTethered(ctx context.Context, spec api.Spec) (*Tether, error) {
	held, cut := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, cut)()
	tether := &Tether{cut: cut, ended: make(chan struct{})}
	body, err := c.open(held, request{method: http.MethodPost, path: "/v1/sandboxes", query: values("tether", "true"), body: spec})
	if err == nil {
		if err = json.NewDecoder(body).Decode(&tether.Sandbox); err != nil {
			_ = body.Close()
			err = interrupted(ctx, err)
		}
	}
	if err != nil {
		cut()
		return nil, cmp.Or(ctx.Err(), err) // held knows only that it was cancelled, not why
	}
	go func() {
		defer close(tether.ended)
		defer body.Close()
		_, _ = io.Copy(io.Discard, body)
	}()
	return tether, nil
}

// Ended is closed when the tether has ended, from either side.
func (t *Tether) Ended() <-chan struct{} { return t.ended }

// Close ends the sandbox, and does not wait for its removal. [Client.Delete] does.
func (t *Tether) Close() error {
	t.cut()
	<-t.ended
	return nil
}

// Get reads a sandbox, live or ended.
func (c *Client) Get(ctx context.Context, id string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodGet, path: sandboxPath(id, "")})
}

// ListOptions narrow a listing of sandboxes.
type ListOptions struct {
	// Labels are KEY=VALUE, or KEY for any value. All must match.
	Labels []string
	// User is a user's name or uid.
	User string
	// All adds the sandboxes that have ended.
	All bool
}

// List returns the sandboxes that the caller sees, oldest first.
func (c *Client) List(ctx context.Context, options ListOptions) ([]api.Sandbox, error) {
	query := values("user", options.User, "all", strconv.FormatBool(options.All))
	query["label"] = options.Labels
	return collect(ctx, c, "/v1/sandboxes", query, func(page api.SandboxList) ([]api.Sandbox, string) { return page.Sandboxes, page.NextCursor })
}

// Patch replaces a sandbox's labels, lifetime or network.
func (c *Client) Patch(ctx context.Context, id string, patch api.Patch) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodPatch, path: sandboxPath(id, ""), body: patch})
}

// Delete destroys a sandbox, and returns what is confirmed within a few seconds. It can be repeated.
func (c *Client) Delete(ctx context.Context, id string) (api.Cleanup, error) {
	return call[api.Cleanup](ctx, c, request{method: http.MethodDelete, path: sandboxPath(id, "")})
}

// Pause freezes a sandbox's processes, until Resume. It can be repeated.
func (c *Client) Pause(ctx context.Context, id string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/pause")})
}

// Resume lets a paused sandbox's processes run on. It can be repeated.
func (c *Client) Resume(ctx context.Context, id string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/resume")})
}

// Claim makes claimant the sandbox's one claimant, if owner is the one that it was created with.
func (c *Client) Claim(ctx context.Context, id, owner, claimant string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/claim"), body: api.Claim{Owner: owner, Claimant: claimant}})
}

// Release gives up claimant's claim, if it has one.
func (c *Client) Release(ctx context.Context, id, claimant string) (api.Sandbox, error) {
	return call[api.Sandbox](ctx, c, request{method: http.MethodPost, path: sandboxPath(id, "/release"), body: api.Release{Claimant: claimant}})
}

// Attestation returns a sandbox's policy and the checks on it, also after it has ended.
func (c *Client) Attestation(ctx context.Context, id string) (api.Attestation, error) {
	return call[api.Attestation](ctx, c, request{method: http.MethodGet, path: sandboxPath(id, "/attestation")})
}
