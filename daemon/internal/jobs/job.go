package jobs

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"regexp"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const cancelledEarly = "cancelled before its program started"

var idPattern = regexp.MustCompile(`^job-[0-9a-f]{16}$`)

func newID() string {
	var random [8]byte
	_, _ = rand.Read(random[:]) // never fails
	return "job-" + hex.EncodeToString(random[:])
}

func lostReason(from api.JobState) string {
	return fmt.Sprintf("the daemon stopped while it was %s", from)
}

// Job is one job, finished or not.
type Job struct {
	ID string

	seq      uint64
	owner    owner
	done     chan struct{} // closed when it has finished
	logBytes atomic.Int64
	logGrown broadcast

	// The Queue's lock guards the rest. What record points to is replaced, never changed.
	record   api.Job
	accepted bool     // false until it is on the disk, and till then nobody sees it
	work     *work    // nil once it has finished
	attempt  *attempt // set while it has a sandbox
}

// work is what only an unfinished job has. None of it is ever stored.
type work struct {
	caller policy.Principal
	spec   api.JobSpec
	bytes  int64
	memory *fair.Account
	// displaced is the job that had its name before, if any.
	displaced *Job
	// The kind and invocation are made anew if the configuration is reloaded while the job waits.
	kind       *kinds.Kind
	invocation *kinds.Invocation

	after      []*Job
	dependants map[*Job]bool // those that have not finished
	awaited    int           // how many of after have yet to succeed
	lane       *lane         // set while it waits only for its turn
	place      int           // in the lane
}

func newJob(seq uint64, record api.Job) *Job {
	return &Job{ID: record.ID, seq: seq, owner: policy.JobOwner(record), done: make(chan struct{}), record: record}
}

func (j *Job) references() []reference {
	if j.record.Name == "" {
		return []reference{{text: j.ID}}
	}
	return []reference{{text: j.ID}, {j.owner, j.record.Name}}
}

// yieldsName needs q.mu. A name keeps a submit that is retried from running twice, and this job has not run once.
func (j *Job) yieldsName() bool { return j.record.State == api.JobLost && j.record.StartedAt == nil }

func (j *Job) seenBy(caller policy.Principal) bool {
	return j.accepted && caller.Sees(j.owner)
}

// describe needs q.mu.
func (q *Queue) describe(j *Job) api.Job {
	described := j.record
	if described.WaitingOn = []string{}; described.State != api.JobQueued {
		return described
	}
	for _, other := range j.work.after {
		if other.record.State != api.JobSucceeded {
			described.WaitingOn = append(described.WaitingOn, other.ID)
		}
	}
	switch {
	case j.work.awaited > 0:
		described.Reason = "waiting for other jobs"
	case j.attempt != nil:
		described.Reason = "its sandbox is starting"
	case q.outage != "":
		described.Reason = q.outage
	case q.full(described.Kind):
		described.Reason = "its kind is at its concurrency"
	case j.work.lane != nil:
		described.Reason = j.work.lane.obstacle
	}
	return described
}

// publish needs q.mu. It has the job's state stored, and logs it.
func (q *Queue) publish(j *Job) {
	q.records.put(j.seq, new(j.record))
	q.announce(j)
}

func (q *Queue) announce(j *Job) {
	record := j.record
	q.Events.Emit(events.About(j.owner, record.SandboxID), api.EventJobState,
		events.JobState{JobID: j.ID, Name: record.Name, Kind: record.Kind, State: record.State, Reason: record.Reason})
}

// finish needs q.mu. It ends a job that has no sandbox, and releases or skips those that wait for it.
func (q *Queue) finish(j *Job, state api.JobState, reason string) {
	dependants := map[*Job]map[*Job]bool{j: q.settle(j, state, reason)}
	for ended := []*Job{j}; len(ended) > 0; ended = ended[1:] { // not by recursion: a chain may be as long as the queue
		cause := ended[0]
		for dependant := range dependants[cause] {
			switch {
			case dependant.work == nil || q.stopped:
			case cause.record.State != api.JobSucceeded:
				dependants[dependant] = q.settle(dependant, api.JobSkipped, skipReason(cause))
				ended = append(ended, dependant)
			default:
				if dependant.work.awaited--; dependant.work.awaited == 0 {
					q.enqueue(dependant)
				}
			}
		}
	}
}

func skipReason(cause *Job) string {
	return fmt.Sprintf("it was to run after %s, which ended as %s", cause.ID, cause.record.State)
}

func (q *Queue) settle(j *Job, state api.JobState, reason string) (dependants map[*Job]bool) {
	for _, other := range j.work.after {
		if other.work != nil {
			delete(other.work.dependants, j)
		}
	}
	q.dequeue(j)
	q.release(j)
	dependants, j.work = j.work.dependants, nil
	j.record.State, j.record.Reason, j.record.FinishedAt = state, reason, now()
	q.finished = append(q.finished, j)
	q.publish(j)
	close(j.done)
	return dependants
}

func (q *Queue) logFor(j *Job) *logrus.Entry {
	return q.LogFor(j.owner).WithField("job_id", j.ID)
}
