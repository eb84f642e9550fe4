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
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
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
func (r Runner) start(ctx context.Context, caller policy.Principal, spec api.Spec, brief bool) (_ *sandboxes.Starting, done func(), err error) {
	request, err := r.Sandboxes.Prepare(ctx, caller, spec, nil)
	if err != nil {
		return nil, nil, err
	}
	request.Brief = brief
	done = func() {}
	if request.Spec.Snapshot != "" {
		// First, so that a bad pointer costs no container.
		archive, err := r.openSnapshot(ctx, request.Plan, request.Spec.Snapshot)
		if err != nil {
			request.Abandon()
			return nil, nil, err
		}
		done = sync.OnceFunc(func() { _ = archive.Close() })
		request.Fill = func(ctx context.Context, agent *link.Client) error {
			defer done()
			_, err := agent.Unpack(ctx, request.Plan.Workdir, archive)
			return err
		}
	}
	starting, err := r.Sandboxes.Start(ctx, request)
	if err != nil {
		done()
	}
	return starting, done, err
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
	starting, done, err := r.start(ctx, caller, spec, false)
	if err != nil {
		return nil, err
	}
	defer done()
	if err := starting.Await(ctx); err != nil {
		return nil, err
	}
	return starting.Sandbox, nil
}

// Once does a piece of work in a new sandbox, ends that whatever happens, and returns its record.
func (r Runner) Once(ctx context.Context, caller policy.Principal, spec api.Spec, work func(*sandboxes.Lease) error) (api.Sandbox, error) {
	starting, done, err := r.start(ctx, caller, spec, true)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer done()
	err = starting.Run(ctx, work)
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

// Run does a run that has passed Check. reserve pays for its artifacts.
func (r Runner) Run(ctx context.Context, caller policy.Principal, run api.Run, live *commands.Live, reserve fair.Reserve) (result api.Result, err error) {
	ended, err := r.Once(ctx, caller, run.Sandbox, func(lease *sandboxes.Lease) error {
		files := workspace.Of(lease, reserve)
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
	})
	if err != nil {
		return api.Result{}, err
	}
	result.PolicyHash = ended.PolicyHash
	result.Cleanup = ended.Cleanup
	result.SandboxAlive = false
	return result, nil
}
