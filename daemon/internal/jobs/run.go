package jobs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// killPatience is the agent's time to report a kill, before its whole sandbox is ended.
const killPatience = 750 * time.Millisecond

// Why an attempt was interrupted.
var (
	errCancelled = errors.New("cancelled")
	errStopped   = errors.New("the daemon is stopping")
)

// attempt is a job's one sandbox, and what is to run in it.
type attempt struct {
	*sandboxes.Starting
	interrupt  context.CancelCauseFunc
	kind       *kinds.Kind
	invocation *kinds.Invocation
	input      []byte
}

// run takes a job from its admission to its end.
func (q *Queue) run(ctx context.Context, j *Job, a *attempt) {
	var result api.Result
	var cause, logErr error
	letOthersStart := func() {}
	err := a.Run(ctx, func(lease *sandboxes.Lease) (err error) {
		log := q.logs.writer(j, a.kind.MaxLogBytes)
		result, err = q.execute(ctx, j, a, lease, log)
		cause = context.Cause(ctx) // now: a cancel that comes after the program's end has changed nothing
		logErr = log.close()
		if err == nil {
			letOthersStart = q.holdDispatch()
		}
		return err
	})
	a.input = nil // the attempt may outlive the job, which pays for this
	dead := a.AwaitExit()
	if !dead {
		// The rest of the queue need not wait for this one, but those that are to run after it must.
		letOthersStart()
		dead = a.AwaitDeath(ctx)
	}
	defer letOthersStart()

	q.mu.Lock()
	defer q.mu.Unlock()
	j.attempt = nil
	if dead {
		q.freeSlot(a.kind.Name)
	} else {
		go q.freeSlotAfterDeath(a)
	}
	if err == nil {
		if logErr != nil {
			result.Message = strings.TrimPrefix(result.Message+"; its log is incomplete, because the daemon could not write to its disk", "; ")
			q.logFor(j).WithError(logErr).Error("cannot write a job's log")
		}
		q.conclude(j, result, cause)
		return
	}
	cause = context.Cause(ctx)
	switch {
	case errors.Is(cause, errCancelled):
		q.finish(j, api.JobCancelled, cancelledEarly)
	case cause != nil:
		q.finish(j, api.JobLost, lostReason(j.record.State))
	case temporary(err) && j.record.State == api.JobQueued:
		q.postpone(j, q.explain(j, err))
	default:
		q.failToStart(j, q.explain(j, err))
	}
}

// holdDispatch starts no job until release is called, which can be repeated.
func (q *Queue) holdDispatch() (release func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.ending++
	return sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.ending--
		q.wake()
	})
}

// freeSlot needs q.mu. Nothing of the job that had the slot may still run, or it could write to the project beside the next.
func (q *Queue) freeSlot(kind string) {
	q.active[kind]--
	q.roomMade = true
	q.wake()
}

// freeSlotAfterDeath returns at the latest when the sandboxes' manager stops.
func (q *Queue) freeSlotAfterDeath(a *attempt) {
	if a.AwaitDeath(context.Background()) {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.freeSlot(a.kind.Name)
	}
}

// temporary says whether a start failed for a fault of the host that would fail every job behind it too.
func temporary(err error) bool {
	return containers.Temporary(err) || api.CodeOf(err) == api.CodeStoreUnavailable
}

// execute returns an error only if the program never started.
func (q *Queue) execute(ctx context.Context, j *Job, a *attempt, lease *sandboxes.Lease, log *logWriter) (api.Result, error) {
	// However stuck the agent is, and whatever it is asked.
	defer a.afterInterrupt(ctx, a.kind.Grace+killPatience, func() { a.End(api.EndDeleted) })()
	if err := q.furnish(ctx, a, lease.Agent); err != nil {
		return api.Result{}, err
	}
	if err := q.markRunning(ctx, j); err != nil {
		return api.Result{}, err
	}
	command := api.Command{Argv: a.invocation.Argv, TimeoutSeconds: a.kind.Timeout.Seconds(), MergeStderr: true}
	running, err := commands.Start(lease, command, commands.Options{})
	if err != nil {
		return api.Result{}, err
	}
	defer a.afterInterrupt(ctx, 0, func() { running.Control(link.Control{Signal: int(syscall.SIGTERM)}) })()
	defer a.afterInterrupt(ctx, a.kind.Grace, running.Cancel)()
	result := running.Wait(context.Background(), log.sink)
	if result.Outcome == api.OutcomeStartFailed {
		result.Message = fmt.Sprintf("the kind %q cannot start its program in the image %s: %s", a.kind.Name, lease.Plan.Image, result.Message)
	}
	result.PolicyHash = a.Describe().PolicyHash
	result.SandboxAlive = false
	result.StdoutTruncated = result.StdoutBytes > 0
	return result, nil
}

// afterInterrupt calls act a while after ctx has ended, unless the sandbox ends first.
func (a *attempt) afterInterrupt(ctx context.Context, delay time.Duration, act func()) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		select {
		case <-time.After(delay):
			act()
		case <-a.Context().Done():
		}
	})
}

// furnish checks the files as the program is about to see them, and writes its input.
func (q *Queue) furnish(ctx context.Context, a *attempt, agent *link.Client) error {
	if err := cmp.Or(q.checkProject(a.kind), a.invocation.CheckFiles(sandboxLookup(ctx, agent))); err != nil {
		return err
	}
	if !a.kind.Takes(kinds.InputPlaceholder) {
		return nil
	}
	input := a.input
	if len(input) == 0 {
		input = []byte("{}")
	}
	_, err := agent.WriteFile(ctx, kinds.InputFile, nil, bytes.NewReader(input))
	return err
}

// markRunning returns nil only once the disk says that the job may have run.
// Otherwise the job is queued again, and its program must not be started.
func (q *Queue) markRunning(ctx context.Context, j *Job) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	q.move(j, api.JobRunning, now())
	err := cmp.Or(q.records.flush(), ctx.Err())
	if err != nil {
		q.move(j, api.JobQueued, nil)
	}
	return err
}

// move takes a job from one unfinished state to the other.
func (q *Queue) move(j *Job, state api.JobState, startedAt *time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.count(j, -1)
	j.record.State = state
	j.record.StartedAt = startedAt
	q.count(j, 1)
	q.publish(j)
}

// conclude needs q.mu. It ends a job whose program was started.
func (q *Queue) conclude(j *Job, result api.Result, cause error) {
	j.record.Result = &result
	switch {
	case errors.Is(cause, errCancelled):
		q.finish(j, api.JobCancelled, "cancelled while it ran")
	case cause != nil && result.Outcome == api.OutcomeSandboxLost:
		q.finish(j, api.JobLost, lostReason(api.JobRunning))
	case result.Outcome != api.OutcomeExited:
		q.finish(j, api.JobFailed, result.Message)
	case *result.ExitCode != 0:
		q.finish(j, api.JobFailed, fmt.Sprintf("exited with %d", *result.ExitCode))
	default:
		q.finish(j, api.JobSucceeded, "")
	}
}

// failToStart needs q.mu.
func (q *Queue) failToStart(j *Job, reason string) {
	j.record.Result = &api.Result{
		Outcome: api.OutcomeStartFailed, Message: reason, SandboxID: j.record.SandboxID, LimitsHit: []string{}, DeniedEgress: []string{},
	}
	q.finish(j, api.JobFailed, reason)
}

// explain puts an error in words for the job's owner.
func (q *Queue) explain(j *Job, err error) string {
	if problem, ok := errors.AsType[*api.Error](err); ok {
		return problem.Detail
	}
	q.logFor(j).WithError(err).Error("cannot start a job")
	return "the daemon failed; its log has the cause"
}
