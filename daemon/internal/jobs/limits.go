package jobs

import (
	"github.com/sandboxd/sandboxd/api"
)

const (
	maxInputBytes = 4 << 20

	// What one user may have unfinished. A tenant gets a share, so that it cannot shut out the others.
	maxQueued      = 50_000
	maxQueuedBytes = 256 << 20
	tenantShare    = 4

	// jobBytes is the memory of an unfinished job, beside its input, arguments and labels.
	jobBytes = 2 << 10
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

func scopes(o owner) []owner {
	if o.Tenant == "" {
		return []owner{o}
	}
	return []owner{o, o.User()}
}

// hold needs q.mu. It counts a new job against its owner's room in the queue, and its budget.
func (q *Queue) hold(j *Job) error {
	for _, scope := range scopes(j.owner) {
		who, share := "user", int64(1)
		if scope.Tenant != "" {
			who, share = "tenant", tenantShare
		}
		if used := q.held[scope]; used.jobs >= maxQueued/share || used.bytes+j.work.bytes > maxQueuedBytes/share {
			return api.Errorf(api.CodeQuotaExceeded,
				"a %s may have %d unfinished jobs, with %d bytes of input, arguments and labels in all; cancel some or try again later",
				who, maxQueued/share, maxQueuedBytes/share)
		}
	}
	memory := q.Budget.Open(j.work.caller.Owner())
	if err := memory.Reserve(jobBytes + j.work.bytes); err != nil {
		memory.Close()
		return err
	}
	j.work.memory = memory
	q.count(j, 1)
	return nil
}

// release undoes hold.
func (q *Queue) release(j *Job) {
	q.count(j, -1)
	j.work.memory.Close()
}

func (q *Queue) count(j *Job, sign int) {
	for _, scope := range scopes(j.owner) {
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
