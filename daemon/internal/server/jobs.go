package server

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
)

func (s *Server) listKinds(c *call) error {
	all, list := s.Config().Kinds, api.KindList{Kinds: []api.Kind{}}
	for _, name := range kinds.OpenTo(all, c.caller) {
		list.Kinds = append(list.Kinds, all[name].Describe())
	}
	return c.reply(http.StatusOK, list, nil)
}

func (s *Server) submitJob(c *call) error {
	var spec api.JobSpec
	if err := c.decode(&spec); err != nil {
		return err
	}
	job, err := s.Jobs.Submit(c.ctx, c.caller, spec)
	if err != nil {
		return err
	}
	return c.reply(http.StatusCreated, job, nil)
}

func (s *Server) listJobs(c *call) error {
	limit, cursor, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	after, err := strconv.ParseUint(cmp.Or(cursor, "0"), 10, 64)
	if err != nil {
		return invalid("cursor: pass a next_cursor as it was given")
	}
	uid, err := config.UserID(c.text("user", "0"))
	if err != nil {
		return invalid("user: is neither a user's name nor a uid")
	}
	kind, state, labels, anyUser := c.query.Get("kind"), api.JobState(c.query.Get("state")), c.query["label"], !c.query.Has("user")
	if !slices.Contains([]api.JobState{"", api.JobQueued, api.JobRunning, api.JobSucceeded, api.JobFailed, api.JobCancelled, api.JobSkipped, api.JobLost}, state) {
		return invalid("state: must be queued, running, succeeded, failed, cancelled, skipped or lost")
	}
	page, next := s.Jobs.List(c.caller, jobs.Query{After: after, Limit: limit, Match: func(job *api.Job) bool {
		return (anyUser || job.UID == uid) && (kind == "" || job.Kind == kind) && (state == "" || job.State == state) && hasLabels(job.Labels, labels)
	}})
	list := api.JobList{Jobs: page}
	if next != 0 {
		list.NextCursor = cursorFor(strconv.FormatUint(next, 10))
	}
	return c.reply(http.StatusOK, list, nil)
}

func (s *Server) getJob(c *call) error { return c.reply(http.StatusOK, s.Jobs.Describe(c.job), nil) }

func (s *Server) cancelJob(c *call) error {
	if err := s.Jobs.Cancel(c.ctx, c.job); err != nil {
		return err
	}
	return s.getJob(c)
}

// flushing sends each write at once.
type flushing struct{ *call }

func (f flushing) Write(data []byte) (int, error) {
	n, err := f.call.Write(data)
	return n, cmp.Or(err, f.control.Flush())
}

func (s *Server) jobLog(c *call) error {
	c.begin(http.StatusOK, string(rawBytes))
	_ = c.control.Flush() // a caller that has gone shows in the context
	return s.Jobs.ReadLog(c.ctx, c.job, c.number("offset", 0), c.flag("follow", false), flushing{c})
}
