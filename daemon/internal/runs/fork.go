package runs

import (
	"cmp"
	"context"
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

const maxForks = 256

// Fork saves a sandbox once, and returns new ones of the caller's that have its files: all that were asked for, or none.
func (r Runner) Fork(ctx context.Context, caller policy.Principal, parent *sandboxes.Sandbox, fork api.Fork) ([]*sandboxes.Sandbox, error) {
	count := cmp.Or(fork.Count, 1)
	if err := cmp.Or(checkFork(count, fork.Sandbox), parent.Awake()); err != nil {
		return nil, err
	}
	spec := overlay(parent.Spec(), fork.Sandbox)
	spec.Image = parent.Describe().Image
	// First, so that a bad spec costs no save.
	if _, err := r.Sandboxes.Plan(caller, spec); err != nil {
		return nil, err
	}
	files, err := parent.Copy(ctx, caller.Owner())
	if err != nil {
		return nil, err
	}
	defer files.Close()

	group, ctx := errgroup.WithContext(ctx)
	children := make([]*sandboxes.Sandbox, count)
	for i := range children {
		group.Go(func() (err error) {
			children[i], err = r.startChild(ctx, caller, spec, files)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		for _, child := range children {
			if child != nil {
				child.End(api.EndFailed)
			}
		}
		return nil, err
	}
	return children, nil
}

func (r Runner) startChild(ctx context.Context, caller policy.Principal, spec api.Spec, files *templates.Source) (*sandboxes.Sandbox, error) {
	request, err := r.Sandboxes.Prepare(ctx, caller, spec, files)
	if err != nil {
		return nil, err
	}
	starting, err := r.Sandboxes.Start(ctx, request)
	if err != nil {
		return nil, err
	}
	return starting.Sandbox, starting.Await(ctx)
}

func checkFork(count int, spec api.Spec) error {
	switch {
	case count < 1 || count > maxForks:
		return api.Errorf(api.CodeInvalidRequest, "count: must be from 1 to %d", maxForks)
	case spec.Image != "" || spec.Template != "" || spec.Snapshot != "":
		return api.Errorf(api.CodeInvalidRequest, "sandbox: a fork has its parent's files, so it takes no image, template or snapshot")
	case count > 1 && (spec.Name != "" || spec.Persist != ""):
		return api.Errorf(api.CodeInvalidRequest, "sandbox: a name or a persist is for one sandbox, so count must be 1")
	}
	return nil
}

// overlay returns the parent's spec with the fields that over has set. Variables, labels and limits are laid over one by one.
func overlay(parent, over api.Spec) api.Spec {
	spec := over
	spec.Profile = cmp.Or(over.Profile, parent.Profile)
	spec.Env = merged(parent.Env, over.Env)
	spec.Labels = merged(parent.Labels, over.Labels)
	spec.Workdir = cmp.Or(over.Workdir, parent.Workdir)
	spec.Owner = cmp.Or(over.Owner, parent.Owner)
	spec.TTLSeconds = cmp.Or(over.TTLSeconds, parent.TTLSeconds)
	spec.IdleSeconds = cmp.Or(over.IdleSeconds, parent.IdleSeconds)
	spec.User = cmp.Or(over.User, parent.User)
	spec.Debug = over.Debug || parent.Debug
	spec.Limits = api.Limits{
		MemoryBytes:    cmp.Or(over.Limits.MemoryBytes, parent.Limits.MemoryBytes),
		CPUs:           cmp.Or(over.Limits.CPUs, parent.Limits.CPUs),
		Pids:           cmp.Or(over.Limits.Pids, parent.Limits.Pids),
		WorkspaceBytes: cmp.Or(over.Limits.WorkspaceBytes, parent.Limits.WorkspaceBytes),
		TmpBytes:       cmp.Or(over.Limits.TmpBytes, parent.Limits.TmpBytes),
		DiskBytes:      cmp.Or(over.Limits.DiskBytes, parent.Limits.DiskBytes),
	}
	if over.Network.Mode == "" && over.Network.Allow == nil {
		spec.Network = parent.Network
		spec.Network.Locked = parent.Network.Locked || over.Network.Locked
	}
	return spec
}

func merged(under, over map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, under)
	maps.Copy(all, over)
	return all
}
