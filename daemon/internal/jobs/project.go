package jobs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// checkProject refuses a project through which a job could reach the engine or the daemon.
func (q *Queue) checkProject(kind *kinds.Kind) error {
	if kind.Project == nil {
		return nil
	}
	if err := q.Sandboxes.Supports(api.FeatureProject); err != nil {
		return err
	}
	project := config.RealPath(kind.Project.Path)
	for _, private := range slices.Concat(q.Private, q.Sandboxes.Engine.PrivatePaths()) {
		absolute, err := filepath.Abs(private)
		if err != nil {
			return err
		}
		// With and without a link at its end, which a job could replace.
		for _, place := range []string{config.RealPath(absolute), filepath.Join(config.RealPath(filepath.Dir(absolute)), filepath.Base(absolute))} {
			if policy.Within(project, place) || policy.Within(place, project) {
				return api.Errorf(api.CodeUnenforceable, "kind: the project of %q overlaps %s, which no job may see; tell an admin", kind.Name, private)
			}
		}
	}
	return nil
}

// hostLookup sees the project as the daemon's user does, which may be not at
// all: it has no privileges, and systemd gives it a /tmp of its own.
func hostLookup(project *kinds.Project) kinds.Lookup {
	return func(name string) (entry api.Entry, err error) {
		if project == nil || !policy.Within(api.ProjectDir, name) {
			return entry, kinds.ErrUnreadable
		}
		onHost := project.Path + strings.TrimPrefix(name, api.ProjectDir)
		info, err := os.Lstat(onHost)
		switch {
		case name == api.ProjectDir && (err != nil || !info.IsDir()):
			return entry, kinds.ErrUnreadable
		case errors.Is(err, fs.ErrNotExist):
			return entry, nil
		case err != nil:
		case info.IsDir():
			entry.Type = api.EntryDirectory
		case info.Mode().IsRegular():
			entry.Type, entry.Mode = api.EntryFile, fmt.Sprintf("%04o", info.Mode().Perm())
		case info.Mode().Type() == fs.ModeSymlink:
			entry.Type = api.EntrySymlink
			entry.Target, err = os.Readlink(onHost)
		default:
			entry.Type = api.EntryOther
		}
		if err != nil {
			return entry, kinds.ErrUnreadable
		}
		return entry, nil
	}
}

// sandboxLookup sees what the program will, as its user, through an agent beside which nothing has run.
func sandboxLookup(ctx context.Context, agent *link.Client) kinds.Lookup {
	return func(name string) (api.Entry, error) {
		entry, err := agent.Stat(ctx, name)
		switch api.CodeOf(err) {
		case "":
			return entry, err
		case api.CodeFileNotFound:
			return api.Entry{}, nil
		}
		return entry, kinds.ErrUnreadable // the agent's own words quote the path
	}
}
