package jobs

import (
	"cmp"
	"context"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Submit checks a job and queues it. Once it returns, the job is on the disk.
func (q *Queue) Submit(ctx context.Context, caller policy.Principal, spec api.JobSpec) (accepted api.Job, err error) {
	if spec.Name != "" && (!policy.ValidName(spec.Name) || idPattern.MatchString(spec.Name)) {
		return accepted, api.Errorf(api.CodeInvalidRequest, "name: must be %s, and must not look like an id", policy.NameRule)
	}
	if size := int64(len(spec.Input)); size > maxInputBytes {
		return accepted, api.TooLarge("input", size, maxInputBytes)
	}
	w := &work{caller: caller, spec: spec, bytes: specBytes(spec), dependants: map[*Job]bool{}}
	if err := cmp.Or(policy.CheckLabels(spec.Labels), w.prepare(q.Config())); err != nil {
		return accepted, err
	}
	if err := cmp.Or(q.checkProject(w.kind), w.invocation.PreviewFiles(hostLookup(w.kind.Project))); err != nil {
		return accepted, err
	}
	if err := q.Sandboxes.AwaitSweep(ctx); err != nil {
		return accepted, err
	}
	j, err := q.reserve(w)
	if err != nil {
		return accepted, err
	}
	err = q.records.flush()

	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.release(j)
		q.forget(map[*Job]bool{j: true})
		if old := w.displaced; old != nil && q.byRef[reference{text: old.ID}] == old {
			q.byRef[reference{old.owner, spec.Name}] = old
		}
		return accepted, err
	}
	q.accept(j)
	return q.describe(j), nil
}

// prepare holds the job to a configuration, with no I/O.
func (w *work) prepare(current *config.Config) error {
	kind := current.Kinds[w.spec.Kind]
	switch {
	case kind == nil:
		open := cmp.Or(strings.Join(kinds.OpenTo(current.Kinds, w.caller), ", "), "none, until an admin defines one")
		return api.Errorf(api.CodeInvalidRequest, "kind: there is no kind %q; you may submit: %s", w.spec.Kind, open)
	case kind == w.kind:
		return nil
	case !kind.OpenTo(w.caller):
		return api.Errorf(api.CodeForbidden, "kind: %q is not open to %s; ask an admin to add you to its users, groups or keys, and its profile's", kind.Name, w.caller.Name())
	case len(w.spec.Input) > 0 && string(w.spec.Input) != "null" && !kind.Takes(kinds.InputPlaceholder):
		return api.Errorf(api.CodeInvalidRequest, "input: the kind %q takes none", kind.Name)
	}
	if err := checkFit(current.Quotas, w.caller, kind); err != nil {
		return err
	}
	invocation, err := kind.Invoke(w.spec.Module, w.spec.Args)
	if err == nil {
		err = commands.Check(api.Command{Argv: invocation.Argv})
	}
	if err == nil {
		w.kind, w.invocation = kind, invocation
	}
	return err
}

// checkFit refuses a job that would wait for ever. It is not quota_exceeded, which says to retry.
func checkFit(quotas config.Quotas, caller policy.Principal, kind *kinds.Kind) error {
	need := kind.Profile.Reserves(kind.Profile.Limits)
	for _, quota := range []struct {
		key   string
		bytes int64
		binds bool
	}{
		{"memory", quotas.All.MemoryBytes, true}, {"memory_per_user", quotas.User.MemoryBytes, true},
		{"memory_per_tenant", quotas.Tenant.MemoryBytes, caller.Tenant() != ""},
	} {
		if quota.binds && need > quota.bytes {
			return api.Errorf(api.CodeForbidden, "kind: a job of %q needs %d bytes of memory, and quotas.%s is %d, so it could never start; tell an admin",
				kind.Name, need, quota.key, quota.bytes)
		}
	}
	return nil
}

// reserve takes the job's name and its room in the queue, and has it stored.
func (q *Queue) reserve(w *work) (*Job, error) {
	spec, who := w.spec, w.caller.Owner()
	q.mu.Lock()
	defer q.mu.Unlock()
	// Under the lock, so that a drain either refuses this job or counts it.
	if q.stopped || q.Sandboxes.Stats().Draining {
		return nil, api.Errorf(api.CodeDraining, "the daemon is draining and takes no new jobs; try again shortly")
	}
	w.displaced = q.byRef[reference{who, spec.Name}]
	if other := w.displaced; other != nil && !other.yieldsName() {
		return nil, api.Errorf(api.CodeConflict, "name: %q is in use by your job %s; read that one, or choose another name", spec.Name, other.ID)
	}
	listed := map[*Job]bool{}
	for i, ref := range spec.After {
		other := q.find(w.caller, ref)
		if other == nil {
			return nil, api.Errorf(api.CodeInvalidRequest, "after[%d]: you have no job with the id or name %.200q", i, ref)
		} else if !listed[other] {
			listed[other], w.after = true, append(w.after, other)
		}
	}
	if spec.Labels == nil {
		spec.Labels = map[string]string{}
	}
	j := newJob(q.lastSeq+1, api.Job{
		ID: newID(), Name: spec.Name, Kind: spec.Kind, State: api.JobQueued, UID: who.UID, Key: who.Key, Tenant: who.Tenant, Labels: spec.Labels, CreatedAt: *now(),
	})
	j.work = w
	if err := q.hold(j); err != nil {
		return nil, err
	}
	q.lastSeq++
	q.index(j)
	q.records.put(j.seq, new(j.record))
	return j, nil
}

// accept needs q.mu. It lets a job that is on the disk be seen, and run.
func (q *Queue) accept(j *Job) {
	j.accepted = true
	q.announce(j)
	if q.stopped {
		q.finish(j, api.JobLost, lostReason(api.JobQueued))
		return
	}
	for _, other := range j.work.after {
		if other.work != nil {
			other.work.dependants[j] = true
			j.work.awaited++
		} else if other.record.State != api.JobSucceeded {
			q.finish(j, api.JobSkipped, skipReason(other))
			return
		}
	}
	if j.work.awaited == 0 {
		q.enqueue(j)
	}
}
