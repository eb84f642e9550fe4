package service

import (
	"context"
	"io"
	"slices"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Kinds lists the kinds of job that the caller may submit.
func (c *Call) Kinds() api.KindList {
	all := c.service.options.Config().Kinds
	list := api.KindList{Kinds: []api.Kind{}}
	for _, name := range kinds.OpenTo(all, c.caller) {
		list.Kinds = append(list.Kinds, all[name].Describe())
	}
	return list
}

// SubmitJob checks a job and queues it.
func (c *Call) SubmitJob(ctx context.Context, spec api.JobSpec) (api.Job, error) {
	return c.service.options.Jobs.Submit(ctx, c.caller, spec)
}

// JobQuery selects jobs. An empty Kind or State is any.
type JobQuery struct {
	Page
	Filter
	Kind  string
	State api.JobState
}

func (q JobQuery) checkState() error {
	known := []api.JobState{"", api.JobQueued, api.JobRunning, api.JobSucceeded, api.JobFailed, api.JobCancelled, api.JobSkipped, api.JobLost}
	if !slices.Contains(known, q.State) {
		return api.Errorf(api.CodeInvalidRequest, "state: must be queued, running, succeeded, failed, cancelled, skipped or lost")
	}
	return nil
}

// Jobs lists the jobs that the caller sees, oldest first.
func (c *Call) Jobs(query JobQuery) (api.JobList, error) {
	after, err := query.afterNumber()
	if err != nil {
		return api.JobList{}, err
	}
	match, err := query.matcher()
	if err != nil {
		return api.JobList{}, err
	}
	if err := query.checkState(); err != nil {
		return api.JobList{}, err
	}
	copyBytes := 2 * fair.SizeOf(api.Job{}) // a page copies each record, and shares what that points to
	var refusal error
	page, next := c.service.options.Jobs.List(c.caller, jobs.Query{After: after, Limit: query.Limit, Match: func(job *api.Job) bool {
		wanted := match(policy.JobOwner(*job), job.Labels) && (query.Kind == "" || job.Kind == query.Kind) && (query.State == "" || job.State == query.State)
		if !wanted || refusal != nil {
			return false
		}
		refusal = c.Reserve(copyBytes)
		return refusal == nil
	}})
	list := api.JobList{Jobs: page}
	if next != 0 {
		list.NextCursor = cursorFor(strconv.FormatUint(next, 10))
	}
	return list, refusal
}

// Job is a job that the caller sees.
type Job struct {
	queue *jobs.Queue
	job   *jobs.Job
}

// Job finds a job by its id or name. Another's is not found.
func (c *Call) Job(ref string) (Job, error) {
	queue := c.service.options.Jobs
	job, err := queue.Find(c.caller, ref)
	return Job{queue, job}, err
}

// Describe returns the job, with the end of its log.
func (j Job) Describe() api.Job { return j.queue.Describe(j.job) }

// Cancel ends the job, and waits for that.
func (j Job) Cancel(ctx context.Context) error { return j.queue.Cancel(ctx, j.job) }

// Log copies the job's output from offset on, and with follow until the job has finished.
func (j Job) Log(ctx context.Context, offset int64, follow bool, to io.Writer) error {
	return j.queue.ReadLog(ctx, j.job, offset, follow, to)
}
