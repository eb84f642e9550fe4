package jobs

import (
	"cmp"
	"slices"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

const (
	maxInputBytes = 4 << 20

	// What one user may have unfinished. A tenant gets a share, so that it cannot shut out the others.
	maxQueued      = 50_000
	maxQueuedBytes = 256 << 20
	tenantShare    = 4

	// What is kept of one user's finished jobs.
	maxKept         = 50_000
	maxKeptBytes    = 64 << 20
	maxKeptLogBytes = 4 << 30

	// wordBytes is what a string costs beyond its text.
	wordBytes = 32
)

type usage struct{ jobs, bytes int64 }

func wordsBytes(words ...string) (size int64) {
	for _, word := range words {
		size += int64(len(word)) + wordBytes
	}
	return size
}

func labelsBytes(labels map[string]string) (size int64) {
	for key, value := range labels {
		size += wordsBytes(key, value)
	}
	return size
}

func specBytes(spec api.JobSpec) int64 {
	return int64(len(spec.Input)) + wordsBytes(spec.Args...) + wordsBytes(spec.After...) + labelsBytes(spec.Labels)
}

// recordBytes measures the parts of a record that can be large.
func recordBytes(record api.Job) int64 {
	size := labelsBytes(record.Labels) + wordsBytes(record.WaitingOn...)
	if record.Result != nil {
		size += wordsBytes(record.Result.DeniedEgress...)
	}
	return size
}

func (o owner) scopes() []owner {
	if o.tenant == "" {
		return []owner{o}
	}
	return []owner{o, {uid: o.uid}}
}

// hold needs q.mu. It counts a new job against its owner's room in the queue.
func (q *Queue) hold(j *Job) error {
	for _, scope := range j.owner.scopes() {
		who, share := "user", int64(1)
		if scope.tenant != "" {
			who, share = "tenant", tenantShare
		}
		if used := q.held[scope]; used.jobs >= maxQueued/share || used.bytes+j.work.bytes > maxQueuedBytes/share {
			return api.Errorf(api.CodeQuotaExceeded,
				"a %s may have %d unfinished jobs, with %d bytes of input, arguments and labels in all; cancel some or try again later",
				who, maxQueued/share, maxQueuedBytes/share)
		}
	}
	q.count(j, 1)
	return nil
}

// release undoes hold.
func (q *Queue) release(j *Job) { q.count(j, -1) }

func (q *Queue) count(j *Job, sign int) {
	for _, scope := range j.owner.scopes() {
		used := q.held[scope]
		used.jobs, used.bytes = used.jobs+int64(sign), used.bytes+int64(sign)*j.work.bytes
		if q.held[scope] = used; used.jobs == 0 {
			delete(q.held, scope)
		}
	}
	if j.record.State == api.JobRunning {
		q.counts.Running += sign
	} else {
		q.counts.Queued += sign
	}
}

// outdated returns the jobs that finished before the cutoff, and those that must go for each user to be within the caps.
func outdated(finished []*Job, cutoff time.Time) map[*Job]bool {
	doomed, byUser := map[*Job]bool{}, map[uint32][]*Job{}
	for _, j := range finished {
		if j.record.FinishedAt.Before(cutoff) {
			doomed[j] = true
		} else {
			byUser[j.owner.uid] = append(byUser[j.owner.uid], j)
		}
	}
	for _, own := range byUser {
		evict(own, doomed, maxKeptLogBytes, func(j *Job) int64 { return j.logBytes.Load() })
		evict(own, doomed, maxKeptBytes, func(j *Job) int64 { return recordBytes(j.record) })
		evict(own, doomed, maxKept, func(*Job) int64 { return 1 })
	}
	return doomed
}

// evict dooms one user's jobs until the rest are within a limit: each time, the
// earliest of the tenant that holds most. Jobs with no tenant count as one tenant's.
func evict(finished []*Job, doomed map[*Job]bool, limit int64, size func(*Job) int64) {
	// What a job's tenant holds once all its earlier jobs are gone, which is when this one is next.
	type candidate struct {
		job  *Job
		held int64
	}
	var candidates []candidate
	var total int64
	held := map[string]int64{}
	for _, j := range slices.Backward(finished) {
		if own := size(j); own > 0 && !doomed[j] {
			total += own
			held[j.owner.tenant] += own
			candidates = append(candidates, candidate{j, held[j.owner.tenant]})
		}
	}
	if total <= limit {
		return
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.held, a.held), a.job.record.FinishedAt.Compare(*b.job.record.FinishedAt))
	})
	for ; total > limit; candidates = candidates[1:] {
		doomed[candidates[0].job] = true
		total -= size(candidates[0].job)
	}
}

func (q *Queue) prune(cutoff time.Time) {
	q.mu.Lock()
	finished := slices.Clone(q.finished)
	q.mu.Unlock()
	doomed := outdated(finished, cutoff) // a finished job's record no longer changes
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
