// Package runs does whole pieces of work: create, fill, run, collect, destroy.
package runs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/snapshots"
	"github.com/sandboxd/sandboxd/daemon/internal/workspace"
)

// Service makes sandboxes from specs, with their snapshots restored.
type Service struct {
	Sandboxes *sandboxes.Manager
	Snapshots *snapshots.Store
}

// Create makes a sandbox. It fills in the request's Plan and Fill itself.
func (s Service) Create(ctx context.Context, request sandboxes.Request) (_ *sandboxes.Sandbox, err error) {
	if request.Plan, err = s.Sandboxes.Plan(request.Caller, request.Spec); err != nil {
		return nil, err
	}
	if pointer, plan := request.Spec.Snapshot, request.Plan; pointer != "" {
		// First, so that a bad pointer costs no container.
		archive, err := s.Snapshots.Read(ctx, request.Caller, pointer)
		if err != nil {
			return nil, err
		}
		defer archive.Close()
		if room := plan.Limits.WorkspaceBytes; archive.ContentBytes > room && strings.HasPrefix(plan.Workdir+"/", policy.Workspace+"/") {
			return nil, api.TooLarge("the snapshot, for limits.workspace_bytes,", archive.ContentBytes, room)
		}
		request.Fill = func(ctx context.Context, agent *link.Client) error {
			_, err := agent.Unpack(ctx, plan.Workdir, archive)
			return err
		}
	}
	return s.Sandboxes.Create(ctx, request)
}

func check(run api.Run) error {
	err := commands.Check(run.Command)
	for i, file := range run.Files {
		_, modeErr := workspace.ParseMode(fmt.Sprintf("files[%d].mode", i), file.Mode)
		err = cmp.Or(err, policy.CheckPath(fmt.Sprintf("files[%d].path", i), file.Path), modeErr)
		if file.Content != "" && len(file.ContentBase64) > 0 {
			err = cmp.Or(err, error(api.Errorf(api.CodeInvalidRequest, "files[%d]: give content or content_base64, not both", i)))
		}
	}
	for i, pattern := range run.Collect {
		err = cmp.Or(err, workspace.CheckPattern(fmt.Sprintf("collect[%d]", i), pattern))
	}
	return err
}

// Run runs one command in a new sandbox, and ends that whatever happens.
func (s Service) Run(ctx context.Context, caller policy.Principal, run api.Run, live *commands.Live) (api.Result, error) {
	if err := check(run); err != nil {
		return api.Result{}, err
	}
	sandbox, err := s.Create(ctx, sandboxes.Request{Caller: caller, Spec: run.Sandbox, Brief: true})
	if err != nil {
		return api.Result{}, err
	}
	result, err := work(ctx, sandbox, run, live)
	if err != nil {
		err = sandbox.Explain(err)
		sandbox.End(api.EndFailed)
		sandbox.AwaitCleanup(ctx)
		return api.Result{}, err
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		sandbox.End(api.EndUntethered)
	}
	sandbox.End(api.EndFinished)
	ended := sandbox.Describe()
	result.PolicyHash, result.Cleanup, result.SandboxAlive = ended.PolicyHash, ended.Cleanup, false
	return result, nil
}

func work(ctx context.Context, sandbox *sandboxes.Sandbox, run api.Run, live *commands.Live) (api.Result, error) {
	lease, err := sandbox.Use()
	if err != nil {
		return api.Result{}, err
	}
	defer lease.Release()
	files := workspace.Of(lease)
	for _, file := range run.Files {
		content := io.MultiReader(strings.NewReader(file.Content), bytes.NewReader(file.ContentBase64))
		if _, err := files.Write(ctx, file.Path, file.Mode, content); err != nil {
			return api.Result{}, err
		}
	}
	result, err := commands.Run(ctx, sandbox, run.Command, live)
	if err == nil {
		result.Artifacts = files.Collect(ctx, run.Collect)
	}
	return result, err
}
