// Package workspace reads and writes a sandbox's files, with the rights of the
// sandbox's user. A relative path starts at its working directory.
package workspace

import (
	"context"
	"io"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// maxBraces bounds a pattern's alternatives, which multiply.
const maxBraces = 6

// Workspace is the files of one leased sandbox. Errors of the link come out
// as they are: pass them through the sandbox's Explain.
type Workspace struct{ lease *sandboxes.Lease }

// Of is valid until the lease is released.
func Of(lease *sandboxes.Lease) Workspace { return Workspace{lease} }

// at runs an operation on a caller's path, once that is checked and absolute.
func at[T any](w Workspace, name string, operate func(absolute string) (T, error)) (none T, err error) {
	if err := policy.CheckPath("path", name); err != nil {
		return none, err
	}
	return operate(policy.Absolute(w.lease.Plan.Workdir, name))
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
func (w Workspace) Read(ctx context.Context, name, beneath string, maxBytes *int64) (*link.Download, error) {
	if beneath != "" {
		if err := policy.CheckPath("beneath", beneath); err != nil {
			return nil, err
		}
		beneath = policy.Absolute(w.lease.Plan.Workdir, beneath)
	}
	return at(w, name, func(name string) (*link.Download, error) { return w.lease.Agent.ReadFile(ctx, name, beneath, maxBytes) })
}

// Write replaces a file atomically, and makes its parents.
func (w Workspace) Write(ctx context.Context, name, mode string, content io.Reader) (api.Entry, error) {
	permissions, err := ParseMode("mode", mode)
	if err != nil {
		return api.Entry{}, err
	}
	return at(w, name, func(name string) (api.Entry, error) { return w.lease.Agent.WriteFile(ctx, name, permissions, content) })
}

// Remove deletes a path.
func (w Workspace) Remove(ctx context.Context, name string, recursive bool) error {
	_, err := at(w, name, func(name string) (any, error) { return nil, w.lease.Agent.Remove(ctx, name, recursive) })
	return err
}

// Stat describes a path.
func (w Workspace) Stat(ctx context.Context, name string) (api.Entry, error) {
	return at(w, name, func(name string) (api.Entry, error) { return w.lease.Agent.Stat(ctx, name) })
}

// List returns a page of a directory.
func (w Workspace) List(ctx context.Context, name string, after []byte, limit int) (link.Page, error) {
	return at(w, name, func(name string) (link.Page, error) {
		return w.lease.Agent.List(ctx, name, link.Listing{After: after, Limit: limit, Reserve: func(int64) error { return nil }})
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
	return w.lease.Agent.Glob(ctx, w.lease.Plan.Workdir, pattern, false, link.Listing{After: after, Limit: limit, Reserve: func(int64) error { return nil }})
}

// Pack streams a directory's contents as tar.
func (w Workspace) Pack(ctx context.Context, name string) (*link.Download, error) {
	return at(w, name, func(name string) (*link.Download, error) { return w.lease.Agent.Pack(ctx, name) })
}

// Unpack unpacks an uploaded archive into a directory, which it makes if need be.
func (w Workspace) Unpack(ctx context.Context, name string, upload io.Reader) (api.Unpacked, error) {
	return at(w, name, func(name string) (api.Unpacked, error) {
		archive, err := Tar(upload)
		if err != nil {
			return api.Unpacked{}, err
		}
		return w.lease.Agent.Unpack(ctx, name, archive)
	})
}
