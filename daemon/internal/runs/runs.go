// Package runs does whole pieces of work: create, fill, run, collect, destroy.
package runs

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/snapshots"
	"github.com/sandboxd/sandboxd/daemon/internal/workspace"
)

// Runner makes sandboxes from specs, with their snapshots restored.
type Runner struct {
	Sandboxes *sandboxes.Manager
	Snapshots *snapshots.Store
}

// start admits a sandbox. The caller must call done once it has been awaited.
func (r Runner) start(ctx context.Context, request sandboxes.Request) (_ *sandboxes.Starting, done func(), err error) {
	done = func() {}
	if request.Spec.Snapshot != "" {
		request.Fill, done, err = r.restorer(ctx, request)
		if err != nil {
			request.Abandon()
			return nil, nil, err
		}
	}
	starting, err := r.Sandboxes.Start(ctx, request)
	if err != nil {
		done()
	}
	return starting, done, err
}

// restorer opens a request's snapshot at once, so that a bad pointer costs no container.
func (r Runner) restorer(ctx context.Context, request sandboxes.Request) (fill sandboxes.Fill, done func(), err error) {
	archive, err := r.openSnapshot(ctx, request.Plan, request.Spec.Snapshot)
	if err != nil {
		return nil, nil, err
	}
	done = sync.OnceFunc(func() { _ = archive.Close() })
	if request.Spec.WaitSeconds == 0 {
		return func(ctx context.Context, agent *link.Client) error {
			defer done()
			_, err := agent.Unpack(ctx, request.Plan.Workdir, archive)
			return err
		}, done, nil
	}
	// An open snapshot holds memory, so one that may wait is opened again in its turn.
	done()
	request.Spec.WaitSeconds = 0
	return func(ctx context.Context, agent *link.Client) error {
		fill, _, err := r.restorer(ctx, request)
		if err != nil {
			return err
		}
		return fill(ctx, agent)
	}, done, nil
}

func (r Runner) openSnapshot(ctx context.Context, plan *policy.Plan, pointer string) (*snapshots.Archive, error) {
	archive, err := r.Snapshots.Read(ctx, plan.Caller, pointer)
	if err != nil {
		return nil, err
	}
	room, limit := plan.Limits.WorkspaceBytes, "workspace_bytes"
	if room == 0 {
		room, limit = plan.Limits.DiskBytes, "disk_bytes"
	}
	if archive.ContentBytes <= room || !policy.Within(policy.Workspace, plan.Workdir) {
		return archive, nil
	}
	need, err := archive.DataBytes(ctx)
	if err == nil && need > room {
		err = api.TooLarge("the snapshot, for limits."+limit+",", need, room)
	}
	if err != nil {
		_ = archive.Close()
		return nil, err
	}
	return archive, nil
}

// Create returns a sandbox that is attested and ready.
func (r Runner) Create(ctx context.Context, caller policy.Principal, spec api.Spec) (*sandboxes.Sandbox, error) {
	request, err := r.Sandboxes.Prepare(ctx, caller, spec, nil)
	if err != nil {
		return nil, err
	}
	starting, done, err := r.start(ctx, request)
	if err != nil {
		return nil, err
	}
	defer done()
	if err := starting.Await(ctx); err != nil {
		return nil, err
	}
	return starting.Sandbox, nil
}

// Work is all that is done in one sandbox.
type Work struct {
	Spec api.Spec
	// Reserve pays for its memory.
	Reserve func() error
	// Python says that it is a one-off cell.
	Python bool
	Do     func(*sandboxes.Lease) error
}

// Once does a piece of work in a new sandbox, ends that whatever happens, and returns its record.
func (r Runner) Once(ctx context.Context, caller policy.Principal, work Work) (api.Sandbox, error) {
	// Work that cannot be paid for gets no container. But one that waits for its sandbox holds no more than its request meanwhile.
	mayWait := work.Spec.WaitSeconds > 0
	if !mayWait {
		if err := work.Reserve(); err != nil {
			return api.Sandbox{}, err
		}
	}
	request, err := r.Sandboxes.Prepare(ctx, caller, work.Spec, nil)
	if err != nil {
		return api.Sandbox{}, err
	}
	request.Brief = true
	request.Python = work.Python
	starting, done, err := r.start(ctx, request)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer done()
	err = starting.Run(ctx, func(lease *sandboxes.Lease) error {
		if mayWait {
			if err := work.Reserve(); err != nil {
				return err
			}
		}
		return work.Do(lease)
	})
	return starting.Describe(), err
}

// Check refuses a run that cannot be done, without quoting any of it.
func Check(run api.Run) error {
	if err := commands.Check(run.Command); err != nil {
		return err
	}
	for i, file := range run.Files {
		if err := checkFile(fmt.Sprintf("files[%d]", i), file); err != nil {
			return err
		}
	}
	for i, pattern := range run.Collect {
		if err := workspace.CheckPattern(fmt.Sprintf("collect[%d]", i), pattern); err != nil {
			return err
		}
	}
	return nil
}

func checkFile(field string, file api.File) error {
	if err := policy.CheckPath(field+".path", file.Path); err != nil {
		return err
	}
	if _, err := workspace.ParseMode(field+".mode", file.Mode); err != nil {
		return err
	}
	if file.Content != "" && len(file.ContentBase64) > 0 {
		return api.Errorf(api.CodeInvalidRequest, "%s: give content or content_base64, not both", field)
	}
	return nil
}

// Payer is who pays for the memory of a run.
type Payer interface {
	Reserve(bytes int64) error
	Hold(bytes int64) (release func(), err error)
}

func payFor(run api.Run, live *commands.Live, payer Payer) error {
	if err := payer.Reserve(link.StreamBytes + commands.RunBytes(run.Command, live)); err != nil || len(run.Collect) == 0 {
		return err
	}
	// Artifacts are paid for as they are read, since few runs collect much. But a run whose artifacts have no chance is not begun.
	release, err := payer.Hold(workspace.MaxArtifactBytes)
	if err == nil {
		release()
	}
	return err
}

// Run does a run that has passed Check.
func (r Runner) Run(ctx context.Context, caller policy.Principal, run api.Run, live *commands.Live, payer Payer) (result api.Result, err error) {
	work := Work{Spec: run.Sandbox, Reserve: func() error { return payFor(run, live, payer) }}
	work.Do = func(lease *sandboxes.Lease) error {
		files := workspace.Of(lease, payer.Reserve)
		for _, file := range run.Files {
			content := io.MultiReader(strings.NewReader(file.Content), bytes.NewReader(file.ContentBase64))
			if _, err := files.Write(ctx, file.Path, file.Mode, content); err != nil {
				return err
			}
		}
		result, err = commands.Run(ctx, lease, run.Command, live)
		if err != nil {
			return err
		}
		result.Artifacts = files.Collect(ctx, run.Collect)
		return nil
	}
	ended, err := r.Once(ctx, caller, work)
	if err != nil {
		return api.Result{}, err
	}
	result.PolicyHash = ended.PolicyHash
	result.Cleanup = ended.Cleanup
	result.SandboxAlive = false
	return result, nil
}
