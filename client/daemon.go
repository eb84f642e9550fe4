package client

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
)

// Info describes the daemon, and the profiles that the caller may use.
func (c *Client) Info(ctx context.Context) (api.Info, error) {
	return call[api.Info](ctx, c, request{method: http.MethodGet, path: "/v1/info"})
}

// Health runs the daemon's checks, and with trial also a command in a new
// sandbox. An unhealthy daemon is a report, not an error.
func (c *Client) Health(ctx context.Context, trial bool) (api.Health, error) {
	return call[api.Health](ctx, c, request{method: http.MethodGet, path: "/v1/health", query: values("trial", strconv.FormatBool(trial))})
}

// Drain makes the daemon refuse new sandboxes, and says how many remain. It is
// for admins, and can be repeated.
func (c *Client) Drain(ctx context.Context) (api.Drain, error) {
	return call[api.Drain](ctx, c, request{method: http.MethodPost, path: "/v1/drain"})
}

// Undrain makes the daemon take new sandboxes again.
func (c *Client) Undrain(ctx context.Context) (api.Drain, error) {
	return call[api.Drain](ctx, c, request{method: http.MethodDelete, path: "/v1/drain"})
}

// Metrics returns the daemon's metrics, in Prometheus's text format.
func (c *Client) Metrics(ctx context.Context) (string, error) {
	body, err := c.open(ctx, request{method: http.MethodGet, path: "/metrics"})
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return string(text), err
}

// OpenAPI returns the OpenAPI document of the daemon's routes.
func (c *Client) OpenAPI(ctx context.Context) (json.RawMessage, error) {
	return call[json.RawMessage](ctx, c, request{method: http.MethodGet, path: "/openapi.json"})
}

// EventOptions narrow the event log.
type EventOptions struct {
	// Since leaves out the events up to and including that Seq.
	Since uint64
	// Follow waits for more, until the context ends.
	Follow    bool
	SandboxID string
	// Types leaves out the events of any other type. If it is empty, none is left out.
	Types []api.EventType
}

// Events yields the events that the caller sees, in order. An error is the last thing that it yields.
func (c *Client) Events(ctx context.Context, options EventOptions) iter.Seq2[api.Event, error] {
	type line struct {
		api.Event
		Error *api.Error `json:"error"`
	}
	query := values("since", strconv.FormatUint(options.Since, 10), "follow", strconv.FormatBool(options.Follow), "sandbox_id", options.SandboxID)
	for _, eventType := range options.Types {
		query.Add("type", string(eventType))
	}
	return func(yield func(api.Event, error) bool) {
		for next, err := range lines[line](ctx, c, request{method: http.MethodGet, path: "/v1/events", query: query}) {
			if next.Error != nil {
				err = next.Error
			}
			if !yield(next.Event, err) || err != nil {
				return
			}
		}
	}
}
