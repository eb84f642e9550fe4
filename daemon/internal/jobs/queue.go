// Package jobs queues and runs the kinds of job that the operator has defined.
package jobs

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// pageBytes ends a page early, so that large records cost more pages and not more memory.
const pageBytes = 16 << 20

// Options are a Queue's collaborators.
type Options struct {
	StateDir  string
	Sandboxes *sandboxes.Manager
	Events    *events.Log
	Budget    *fair.Budget
	Config    func() *config.Config
	// LogFor gives the log for a fault that an owner can cause again and again.
	LogFor func(policy.Owner) *logrus.Entry
	// Private are the host's paths that no project may overlap, beside the engine's own.
	Private []string
}

// Queue holds every job of one daemon, until its record is pruned.
//
// A change is made in memory and written behind. Whatever tells a caller of a
// state waits for the disk first, so a crash takes back nothing that was said.
type Queue struct {
	Options
	records *records
	logs    logs
	woken   chan struct{}
	runners sync.WaitGroup

	// mu may be taken before the sandboxes' locks, never after them.
	mu       sync.Mutex
	lastSeq  uint64
	order    []*Job // by seq
	byRef    map[reference]*Job
	finished []*Job          // in the order of their endings
	held     map[owner]usage // of unfinished jobs, for each user and each tenant
	counts   Stats
	stopped  bool
	schedule
}

// owner is a user, or one of that user's tenants.
type owner = policy.Owner

// reference is a name with its owner, or an id alone.
type reference struct {
	owner
	text string
}

// Open takes over the records. Nothing is resumed: what an earlier daemon left unfinished is lost.
func Open(options Options) (*Queue, error) {
	q := &Queue{
		Options: options, logs: logs(filepath.Join(options.StateDir, "job-logs")), woken: make(chan struct{}, 1),
		byRef: map[reference]*Job{}, held: map[owner]usage{}, schedule: newSchedule(),
	}
	var err error
	if q.records, err = openRecords(filepath.Join(options.StateDir, "jobs.db"), q.inherit); err != nil {
		return nil, err
	}
	for _, j := range q.order {
		if !j.record.State.Finished() {
			j.record.State, j.record.Reason, j.record.FinishedAt = api.JobLost, lostReason(j.record.State), now()
			q.publish(j)
		}
	}
	q.finished = slices.Clone(q.order)
	slices.SortStableFunc(q.finished, func(a, b *Job) int { return a.record.FinishedAt.Compare(*b.record.FinishedAt) })
	if err := q.logs.survey(func(id string) *Job { return q.byRef[reference{text: id}] }); err != nil {
		return nil, errors.Join(err, q.Close())
	}
	return q, nil
}

func (q *Queue) inherit(seq uint64, record api.Job) {
	j := newJob(seq, record)
	j.accepted, q.lastSeq = true, seq
	close(j.done)
	q.index(j)
}

func (q *Queue) index(j *Job) {
	q.order = append(q.order, j)
	for _, ref := range j.references() {
		q.byRef[ref] = j
	}
}

// forget needs q.mu. It drops jobs that are finished, or were never accepted.
func (q *Queue) forget(doomed map[*Job]bool) {
	for j := range doomed {
		for _, ref := range j.references() {
			if q.byRef[ref] == j { // a later job may have its name
				delete(q.byRef, ref)
			}
		}
		q.records.put(j.seq, nil)
	}
	gone := func(j *Job) bool { return doomed[j] }
	q.order, q.finished = slices.DeleteFunc(q.order, gone), slices.DeleteFunc(q.finished, gone)
}

// Stop takes no more jobs, and ends those that are unfinished as lost.
func (q *Queue) Stop() {
	q.mu.Lock()
	q.stopped = true
	for _, j := range q.order {
		switch {
		case j.work == nil || !j.accepted:
		case j.attempt != nil:
			j.attempt.interrupt(errStopped)
			j.attempt.End(api.EndDaemonStopped)
		default:
			q.finish(j, api.JobLost, lostReason(api.JobQueued))
		}
	}
	q.mu.Unlock()
	q.runners.Wait()
}

// Close writes what is pending.
func (q *Queue) Close() error { return q.records.close() }

// Find returns the caller's job with that id or name. Another's is not found.
func (q *Queue) Find(caller policy.Principal, ref string) (*Job, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if j := q.find(caller, ref); j != nil {
		return j, nil
	}
	return nil, api.Errorf(api.CodeNotFound, "you have no job with the id or name %.200q", ref)
}

func (q *Queue) find(caller policy.Principal, ref string) *Job {
	key := reference{text: ref}
	if !idPattern.MatchString(ref) {
		key.owner = caller.Owner()
	}
	if j := q.byRef[key]; j != nil && j.seenBy(caller) {
		return j
	}
	return nil
}

// Describe returns a job, with the end of its log as its result's output.
func (q *Queue) Describe(j *Job) api.Job {
	q.mu.Lock()
	described := q.describe(j)
	q.mu.Unlock()
	_ = q.records.flush() // a failing disk must not hide a job; it is tried again
	if described.Result != nil {
		described.Result = q.logs.withTail(j.ID, *described.Result)
	}
	return described
}

// Query selects a page of jobs.
type Query struct {
	Match func(*api.Job) bool
	After uint64 // an earlier page's next
	Limit int
}

// List returns a page of the jobs that the caller sees, oldest first. next is 0 after the last page.
func (q *Queue) List(caller policy.Principal, query Query) (page []api.Job, next uint64) {
	defer func() { _ = q.records.flush() }() // as in Describe
	q.mu.Lock()
	defer q.mu.Unlock()
	first, _ := slices.BinarySearchFunc(q.order, query.After, func(j *Job, after uint64) int {
		if j.seq <= after {
			return -1
		}
		return 1
	})
	page = []api.Job{}
	var size int64
	for _, j := range q.order[first:] {
		if !j.seenBy(caller) || !query.Match(&j.record) {
			continue
		} else if len(page) == query.Limit || size > pageBytes {
			return page, next
		}
		described := q.describe(j)
		page, next, size = append(page, described), j.seq, size+recordBytes(described)
	}
	return page, 0
}

// Stats counts the jobs that a restart would lose.
type Stats struct{ Queued, Running int }

// Stats waits for no disk.
func (q *Queue) Stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.counts
}

// Unfinished counts the jobs whose endings are not on the disk.
func (q *Queue) Unfinished() (int, error) {
	stats := q.Stats()
	return stats.Queued + stats.Running, q.records.flush()
}

// Cancel ends a job and waits for that, which takes its kind's grace at most.
// A caller that hangs up has still cancelled it.
func (q *Queue) Cancel(ctx context.Context, j *Job) error {
	q.mu.Lock()
	switch {
	case j.work == nil:
	case j.attempt == nil:
		q.finish(j, api.JobCancelled, cancelledEarly)
	default:
		if j.attempt.interrupt(errCancelled); j.record.State == api.JobQueued {
			j.attempt.End(api.EndDeleted)
		}
	}
	q.mu.Unlock()
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func now() *time.Time { return new(time.Now().UTC()) }
