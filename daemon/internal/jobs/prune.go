package jobs

import (
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

// What is kept of finished jobs: of one user's, and of all.
const (
	maxKept         = 50_000
	maxKeptBytes    = 64 << 20
	maxKeptLogBytes = 4 << 30

	maxKeptOfAll      = 250_000
	maxKeptBytesOfAll = 256 << 20
)

// caps bound some jobs' records and logs. Zero is no cap.
type caps struct{ jobs, recordBytes, logBytes int64 }

// outdated returns the jobs that finished before the cutoff, and those that must go for each user, and then for all, to be within the caps.
func outdated(finished, running []*Job, cutoff time.Time, all caps) map[*Job]bool {
	doomed := map[*Job]bool{}
	byUser := map[owner][]*Job{}
	for _, j := range finished {
		if j.record.FinishedAt.Before(cutoff) {
			doomed[j] = true
		} else {
			byUser[j.owner.User()] = append(byUser[j.owner.User()], j)
		}
	}
	for _, own := range byUser {
		caps{maxKept, maxKeptBytes, maxKeptLogBytes}.enforce(own, nil, doomed)
	}
	all.enforce(finished, running, doomed)
	return doomed
}

// enforce counts the logs of running jobs as their owners' latest, but spares them until they have finished.
func (c caps) enforce(finished, running []*Job, doomed map[*Job]bool) {
	evict(slices.Concat(finished, running), doomed, c.logBytes, func(j *Job) int64 { return j.logBytes.Load() })
	for _, j := range running {
		delete(doomed, j)
	}
	evict(finished, doomed, c.recordBytes, func(j *Job) int64 { return recordBytes(j.record) })
	evict(finished, doomed, c.jobs, func(*Job) int64 { return 1 })
}

// evict dooms jobs until the rest are within a limit. Whoever holds most loses its earliest.
func evict(jobs []*Job, doomed map[*Job]bool, limit int64, size func(*Job) int64) {
	var total int64
	for _, j := range jobs {
		if !doomed[j] {
			total += size(j)
		}
	}
	if limit == 0 || total <= limit {
		return
	}
	var holdings fair.Holdings[*Job]
	for _, j := range jobs {
		if own := size(j); own > 0 && !doomed[j] {
			holdings.Add(j.owner, j, own)
		}
	}
	for _, j := range holdings.Evict(fair.Amount{Bytes: limit}) {
		doomed[j] = true
	}
}

func (q *Queue) prune(cutoff time.Time) {
	q.mu.Lock()
	finished := slices.Clone(q.finished)
	var running []*Job
	for _, j := range q.order {
		if j.attempt != nil {
			running = append(running, j)
		}
	}
	q.mu.Unlock()
	// A finished job's record no longer changes, and a running one's is not read.
	doomed := outdated(finished, running, cutoff, caps{maxKeptOfAll, maxKeptBytesOfAll, q.Config().Quotas.JobLogBytes})
	if len(doomed) == 0 {
		return
	}
	q.mu.Lock()
	q.forget(doomed)
	q.mu.Unlock()
	for j := range doomed {
		q.logs.remove(j.ID)
	}
}
