// Package workspace reads and writes a sandbox's files, with the rights of the
// sandbox's user. A relative path starts at its working directory.
package workspace

import (
	"cmp"
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// maxBraces bounds a pattern's alternatives, which multiply.
const maxBraces = 6

// Workspace is the files of one leased sandbox. If that ends under an operation, the error is sandbox_gone.
type Workspace struct {
	lease *sandboxes.Lease
	// reserve pays for listings and artifacts. The link's own buffers are the lease holder's to pay for.
	reserve fair.Reserve
	user    *link.User // nil for the sandbox's own user
}

// Of is valid until the lease is released.
func Of(lease *sandboxes.Lease, reserve fair.Reserve) Workspace {
	return Workspace{lease: lease, reserve: reserve}
}

// As returns the same files with the rights of a user that a request names.
func (w Workspace) As(ctx context.Context, name string) (_ Workspace, err error) {
	w.user, err = w.lease.User(ctx, name)
	return w, err
}

// as is the context for a call to the agent.
func (w Workspace) as(ctx context.Context) context.Context { return link.As(ctx, w.user) }

// at runs an operation on a caller's path, once that is checked and absolute.
func at[T any](ctx context.Context, w Workspace, name string, operate func(absolute string) (T, error)) (value T, err error) {
	if err := policy.CheckPath("path", name); err != nil {
		return value, err
	}
	value, err = operate(policy.Absolute(w.lease.Plan.Workdir, name))
	return value, w.lease.ExplainTo(ctx, err)
}

// Download is a file or an archive on its way out of a sandbox. The caller must close it.
type Download struct {
	*link.Download
	explain func(error) error
}

func (d Download) Read(p []byte) (int, error) {
	n, err := d.Download.Read(p)
	return n, d.explain(err)
}

func (w Workspace) download(ctx context.Context, name string, open func(absolute string) (*link.Download, error)) (Download, error) {
	opened, err := at(ctx, w, name, open)
	return Download{opened, func(err error) error { return w.lease.ExplainTo(ctx, err) }}, err
}

func (w Workspace) listing(after []byte, limit int) link.Listing {
	return link.Listing{After: after, Limit: limit, Reserve: w.reserve}
}

// ParseMode reads an octal mode. It returns nil for none.
func ParseMode(field, text string) (*uint32, error) {
	if text == "" {
		return nil, nil
	}
	mode, err := strconv.ParseUint(text, 8, 32)
	if err != nil || mode > 0o777 {
		return nil, api.Errorf(api.CodeInvalidRequest, `%s: must be octal, from "0000" to "0777"`, field)
	}
	return new(uint32(mode)), nil
}

// Read opens a regular file. If beneath is set, the file's real location must be in that directory.
func (w Workspace) Read(ctx context.Context, name, beneath string, maxBytes *int64) (Download, error) {
	if beneath != "" {
		if err := policy.CheckPath("beneath", beneath); err != nil {
			return Download{}, err
		}
		beneath = policy.Absolute(w.lease.Plan.Workdir, beneath)
	}
	return w.download(ctx, name, func(name string) (*link.Download, error) {
		return w.lease.Agent.ReadFile(w.as(ctx), name, beneath, maxBytes)
	})
}

// Write replaces a file atomically, and makes its parents.
func (w Workspace) Write(ctx context.Context, name, mode string, content io.Reader) (api.Entry, error) {
	permissions, err := ParseMode("mode", mode)
	if err != nil {
		return api.Entry{}, err
	}
	return at(ctx, w, name, func(name string) (api.Entry, error) {
		return w.lease.Agent.WriteFile(w.as(ctx), name, permissions, content)
	})
}

// Remove deletes a path.
func (w Workspace) Remove(ctx context.Context, name string, recursive bool) error {
	_, err := at(ctx, w, name, func(name string) (any, error) { return nil, w.lease.Agent.Remove(w.as(ctx), name, recursive) })
	return err
}

// Move gives a path another name.
func (w Workspace) Move(ctx context.Context, from, to string) (api.Entry, error) {
	if err := cmp.Or(policy.CheckPath("from", from), policy.CheckPath("to", to)); err != nil {
		return api.Entry{}, err
	}
	return at(ctx, w, from, func(from string) (api.Entry, error) {
		return w.lease.Agent.Move(w.as(ctx), from, policy.Absolute(w.lease.Plan.Workdir, to))
	})
}

// Mkdir makes sure that a directory and its parents exist.
func (w Workspace) Mkdir(ctx context.Context, name, mode string) (api.Entry, error) {
	permissions, err := ParseMode("mode", mode)
	if err != nil {
		return api.Entry{}, err
	}
	return at(ctx, w, name, func(name string) (api.Entry, error) { return w.lease.Agent.Mkdir(w.as(ctx), name, permissions) })
}

// Watch passes a directory's changes to visit, until it has gone.
func (w Workspace) Watch(ctx context.Context, name string, recursive bool, visit func(api.Change) error) error {
	_, err := at(ctx, w, name, func(name string) (any, error) { return nil, w.lease.Agent.Watch(w.as(ctx), name, recursive, visit) })
	return err
}

// Stat describes a path.
func (w Workspace) Stat(ctx context.Context, name string) (api.Entry, error) {
	return at(ctx, w, name, func(name string) (api.Entry, error) { return w.lease.Agent.Stat(w.as(ctx), name) })
}

// List returns a page of a directory.
func (w Workspace) List(ctx context.Context, name string, after []byte, limit int) (link.Page, error) {
	return at(ctx, w, name, func(name string) (link.Page, error) {
		return w.lease.Agent.List(w.as(ctx), name, w.listing(after, limit))
	})
}

// CheckPattern refuses what is not a glob.
func CheckPattern(field, pattern string) error {
	if err := policy.CheckPath(field, pattern); err != nil {
		return err
	}
	if !doublestar.ValidatePattern(pattern) || strings.Count(pattern, "{") > maxBraces {
		return api.Errorf(api.CodeInvalidRequest, "%s: %.200q has an unclosed [ or {, or more than %d pairs of braces", field, pattern, maxBraces)
	}
	// Matching cleans the pattern, which is only right for a .. that comes before every wildcard.
	if _, wild := doublestar.SplitPattern(pattern); strings.Contains("/"+wild+"/", "/../") {
		return api.Errorf(api.CodeInvalidRequest, "%s: .. cannot follow a wildcard", field)
	}
	return nil
}

// Glob returns a page of a pattern's matches. ** spans directories, and follows no link.
func (w Workspace) Glob(ctx context.Context, pattern string, after []byte, limit int) (link.Page, error) {
	if err := CheckPattern("pattern", pattern); err != nil {
		return link.Page{}, err
	}
	page, err := w.lease.Agent.Glob(w.as(ctx), w.lease.Plan.Workdir, pattern, false, w.listing(after, limit))
	return page, w.lease.ExplainTo(ctx, err)
}

// Pack streams a directory's contents as tar.
func (w Workspace) Pack(ctx context.Context, name string) (Download, error) {
	return w.download(ctx, name, func(name string) (*link.Download, error) { return w.lease.Agent.Pack(w.as(ctx), name, false) })
}

// Unpack unpacks an uploaded archive into a directory, which it makes if need be.
func (w Workspace) Unpack(ctx context.Context, name string, upload io.Reader) (api.Unpacked, error) {
	return at(ctx, w, name, func(name string) (api.Unpacked, error) {
		archive, err := Tar(upload)
		if err != nil {
			return api.Unpacked{}, err
		}
		return w.lease.Agent.Unpack(w.as(ctx), name, archive)
	})
}
