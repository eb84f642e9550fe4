package jobs

import (
	"cmp"
	"container/heap"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

const (
	// outagePause is how long no job is started after Docker or a disk has failed one.
	outagePause   = 2 * time.Second
	pruneInterval = 10 * time.Second
)

// lane holds one owner's jobs of one kind that wait only for their turn, as a
// heap by age. What stops the oldest stops them all, so no other is looked at.
type lane struct {
	kind     string
	owner    owner
	jobs     []*Job
	obstacle string // the quota that last stopped it
}

func (l *lane) Len() int           { return len(l.jobs) }
func (l *lane) Less(a, b int) bool { return l.jobs[a].seq < l.jobs[b].seq }

func (l *lane) Swap(a, b int) {
	l.jobs[a], l.jobs[b] = l.jobs[b], l.jobs[a]
	l.jobs[a].work.place, l.jobs[b].work.place = a, b
}

func (l *lane) Push(job any) {
	j := job.(*Job)
	j.work.lane, j.work.place, l.jobs = l, len(l.jobs), append(l.jobs, j)
}

func (l *lane) Pop() any {
	last := len(l.jobs) - 1
	j := l.jobs[last]
	j.work.lane, l.jobs = nil, slices.Delete(l.jobs, last, last+1)
	return j
}

// schedule is guarded by the Queue's lock.
type schedule struct {
	lanes  map[string]map[owner]*lane // by kind; none is empty
	active map[string]int             // by kind, the jobs that have a sandbox
	// Until room is made somewhere, only the lanes that have grown are worth a look.
	grown    map[*lane]bool
	roomMade bool
	// ending counts the jobs that have given back their quota and not yet their
	// kind's slot. A job started meanwhile could overtake an older one.
	ending int
	// outage says why nothing is started before resume.
	outage string
	resume time.Time
}

func newSchedule() schedule {
	return schedule{lanes: map[string]map[owner]*lane{}, active: map[string]int{}, grown: map[*lane]bool{}}
}

func (q *Queue) enqueue(j *Job) {
	kind := j.record.Kind
	if q.lanes[kind] == nil {
		q.lanes[kind] = map[owner]*lane{}
	}
	l := q.lanes[kind][j.owner]
	if l == nil {
		l = &lane{kind: kind, owner: j.owner}
		q.lanes[kind][j.owner] = l
	}
	heap.Push(l, j)
	q.grown[l] = true
	q.wake()
}

func (q *Queue) dequeue(j *Job) {
	if l := j.work.lane; l != nil {
		if heap.Remove(l, j.work.place); l.Len() == 0 {
			delete(q.lanes[l.kind], l.owner)
			delete(q.grown, l)
		}
	}
}

func (q *Queue) wake() {
	select {
	case q.woken <- struct{}{}:
	default:
	}
}

// Reconsider has every waiting job looked at again, as after a reload.
func (q *Queue) Reconsider() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.roomMade = true
	q.wake()
}

// Maintain starts and prunes jobs until ctx ends.
func (q *Queue) Maintain(ctx context.Context) {
	var pruning sync.WaitGroup
	defer pruning.Wait()
	pruning.Go(func() {
		for ctx.Err() == nil {
			retention := q.Config().Retention
			q.prune(time.Now().Add(-retention))
			select {
			case <-ctx.Done():
			case <-time.After(min(max(retention, time.Second), pruneInterval)):
			}
		}
	})
	for {
		select {
		case <-ctx.Done():
			return
		case <-q.woken:
			q.dispatch(len(q.Sandboxes.Vacated()) > 0)
		case <-q.Sandboxes.Vacated():
			q.dispatch(true)
		}
	}
}

// full needs q.mu. A kind that a reload removed is not full, so that its jobs get their answer.
func (q *Queue) full(name string) bool {
	kind := q.Config().Kinds[name]
	return kind != nil && q.active[name] >= kind.Concurrency
}

// dispatch starts every job that can start, oldest first.
func (q *Queue) dispatch(vacated bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.roomMade = q.roomMade || vacated; q.stopped || q.ending > 0 || time.Now().Before(q.resume) {
		return
	}
	lanes := slices.Collect(maps.Keys(q.grown))
	if q.roomMade {
		lanes = lanes[:0]
		for kind, own := range q.lanes {
			if !q.full(kind) {
				lanes = slices.AppendSeq(lanes, maps.Values(own))
			}
		}
	}
	q.grown, q.roomMade, q.outage = map[*lane]bool{}, false, ""

	youngestFirst := func(a, b *lane) int { return cmp.Compare(b.jobs[0].seq, a.jobs[0].seq) }
	slices.SortFunc(lanes, youngestFirst)
	for len(lanes) > 0 {
		l := lanes[len(lanes)-1]
		if lanes = lanes[:len(lanes)-1]; !q.full(l.kind) && q.advance(l) && l.Len() > 0 {
			place, _ := slices.BinarySearchFunc(lanes, l, youngestFirst)
			lanes = slices.Insert(lanes, place, l)
		}
	}
}

// advance starts or fails the lane's oldest job, unless a quota stands in its way.
func (q *Queue) advance(l *lane) bool {
	j := l.jobs[0]
	w := j.work
	if err := w.prepare(q.Config()); err != nil {
		// The error itself may name an option as the caller wrote it, and must not be stored.
		q.failToStart(j, "the configuration changed while it waited, and now refuses it; submit it again to see why")
		return true
	}
	starting, err := q.Sandboxes.Begin(sandboxes.Request{
		Plan: w.kind.Plan(w.caller), Spec: api.Spec{Labels: map[string]string{"sandboxd.job": j.ID}},
	})
	if err != nil {
		l.obstacle = q.explain(j, err)
		return false
	}
	q.dequeue(j)
	ctx, interrupt := context.WithCancelCause(context.Background())
	a := &attempt{Starting: starting, interrupt: interrupt, kind: w.kind, invocation: w.invocation, input: w.spec.Input}
	j.attempt, j.record.SandboxID, l.obstacle = a, starting.ID, ""
	q.active[l.kind]++
	q.runners.Go(func() {
		defer interrupt(nil)
		q.run(ctx, j, a)
	})
	return true
}

// postpone needs q.mu. It puts back a job whose program could not be started for the time being.
func (q *Queue) postpone(j *Job, reason string) {
	j.record.SandboxID = ""
	q.enqueue(j)
	q.outage, q.resume = reason, time.Now().Add(outagePause)
	time.AfterFunc(outagePause, q.Reconsider)
}
