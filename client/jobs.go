package client

import (
	"context"
	"io"
	"math"
	"net/http"
	"net/url"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
)

func jobPath(id, rest string) string { return "/v1/jobs/" + url.PathEscape(id) + rest }

// Kinds lists the kinds of job that the caller may submit.
func (c *Client) Kinds(ctx context.Context) ([]api.Kind, error) {
	list, err := call[api.KindList](ctx, c, request{method: http.MethodGet, path: "/v1/kinds"})
	return list.Kinds, err
}

// SubmitJob queues a job. With a name it can be retried safely: a second one is a conflict.
func (c *Client) SubmitJob(ctx context.Context, spec api.JobSpec) (api.Job, error) {
	return call[api.Job](ctx, c, request{method: http.MethodPost, path: "/v1/jobs", body: spec})
}

// Job reads a job. As in every method, its name serves as its id.
func (c *Client) Job(ctx context.Context, id string) (api.Job, error) {
	return call[api.Job](ctx, c, request{method: http.MethodGet, path: jobPath(id, "")})
}

// JobOptions narrow a listing of jobs.
type JobOptions struct {
	// Labels are KEY=VALUE, or KEY for any value. All must match.
	Labels []string
	// User is a user's name or uid.
	User  string
	Kind  string
	State api.JobState
}

// Jobs returns the jobs that the caller sees, finished or not, oldest first.
func (c *Client) Jobs(ctx context.Context, options JobOptions) ([]api.Job, error) {
	query := values("user", options.User, "kind", options.Kind, "state", string(options.State))
	query["label"] = options.Labels
	return collect(ctx, c, "/v1/jobs", query, func(page api.JobList) ([]api.Job, string) { return page.Jobs, page.NextCursor })
}

// CancelJob ends a job, and waits for that. One that has finished stays as it is.
func (c *Client) CancelJob(ctx context.Context, id string) (api.Job, error) {
	return call[api.Job](ctx, c, request{method: http.MethodPost, path: jobPath(id, "/cancel")})
}

// JobLog reads a job's output from offset on, and with follow until the job has finished.
func (c *Client) JobLog(ctx context.Context, id string, offset int64, follow bool) (io.ReadCloser, error) {
	query := values("offset", strconv.FormatInt(offset, 10), "follow", strconv.FormatBool(follow))
	return c.open(ctx, request{method: http.MethodGet, path: jobPath(id, "/log"), query: query})
}

// WaitJob returns a job once it has finished. Unless log is nil, it writes the
// job's output there as it comes. Giving up does not cancel the job.
func (c *Client) WaitJob(ctx context.Context, id string, log io.Writer) (api.Job, error) {
	var offset int64
	if log == nil {
		log, offset = io.Discard, math.MaxInt64
	}
	output, err := c.JobLog(ctx, id, offset, true)
	if err != nil {
		return api.Job{}, err
	}
	defer output.Close()
	if _, err := io.Copy(log, output); err != nil {
		return api.Job{}, err
	}
	return c.Job(ctx, id)
}
