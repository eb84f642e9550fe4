package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func listKinds(c *call) error { return c.ok(c.Kinds(), nil) }

func submitJob(c *call) error {
	var spec api.JobSpec
	if err := c.decode(&spec); err != nil {
		return err
	}
	job, err := c.SubmitJob(c.ctx, spec)
	return c.reply(http.StatusCreated, job, err)
}

func listJobs(c *call) error {
	page, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	return c.ok(c.Jobs(service.JobQuery{Page: page, Filter: c.filter(), Kind: c.query.Get("kind"), State: api.JobState(c.query.Get("state"))}))
}

func getJob(c *call, job service.Job) error { return c.ok(job.Describe(), nil) }

func cancelJob(c *call, job service.Job) error {
	if err := job.Cancel(c.ctx); err != nil {
		return err
	}
	return getJob(c, job)
}

// flushing sends each write at once.
type flushing struct{ call *call }

func (f flushing) Write(data []byte) (int, error) {
	n, err := f.call.Write(data)
	if err != nil {
		return n, err
	}
	return n, f.call.flush()
}

func jobLog(c *call, job service.Job) error {
	c.beginStream(http.StatusOK, string(rawBytes))
	_ = c.flush() // a caller that has gone shows in the context
	return job.Log(c.ctx, c.number("offset", 0), c.flag("follow", false), flushing{c})
}
