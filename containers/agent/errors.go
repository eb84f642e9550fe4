package agent

import (
	"errors"
	"io/fs"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/link"
)

// explain is [classify] for a request.
func (a *agent) explain(request link.Request, err error) *api.Error {
	changes := []link.Op{link.OpWrite, link.OpMkdir, link.OpUnpack, link.OpRemove}
	if errors.Is(err, unix.EACCES) && slices.Contains(changes, request.Op) {
		a.threads.gate.do(func() { err = a.kernel.trueCause(request.Path, err) })
	}
	return classify(request.Path, err)
}

// classify turns the failure of an operation on path into the caller's error.
func classify(path string, err error) *api.Error {
	if problem, ok := errors.AsType[*api.Error](err); ok {
		return problem
	}
	if errors.Is(err, tree.ErrInvalid) {
		return api.Errorf(api.CodeInvalidArchive, "%v", err)
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok && inner.Op == tree.EntryOp {
		path += "/" + inner.Path
	}
	if errors.Is(err, tree.ErrChanged) {
		return api.Errorf(api.CodeConflict, "%q changed while it was being read; try again", path)
	}
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.ENOENT:
		return api.Errorf(api.CodeFileNotFound, "%q does not exist", path)
	case unix.EISDIR:
		return api.Errorf(api.CodeIsDirectory, "%q is a directory", path)
	case unix.ENOTEMPTY:
		return api.Errorf(api.CodeIsDirectory, "%q is a directory that is not empty", path)
	case unix.EROFS:
		return api.Errorf(api.CodePermissionDenied, "%q is on a read-only filesystem; write under /workspace or /tmp", path)
	case unix.EACCES, unix.EPERM, unix.EBUSY:
		return api.Errorf(api.CodePermissionDenied, "%q: %v", path, errno)
	case unix.ENOSPC, unix.EDQUOT, unix.EFBIG, unix.ENOMEM:
		return api.Errorf(api.CodeNoSpace, "no space is left for %q; delete files, or create the sandbox with higher limits", path)
	case unix.ENOTDIR, unix.ELOOP, unix.ENAMETOOLONG, unix.EINVAL, unix.EEXIST, unix.EXDEV:
		return api.Errorf(api.CodeInvalidPath, "%q: %v", path, errno)
	case unix.EIO, unix.EAGAIN, unix.ENXIO:
		return api.Errorf(api.CodeNotRegularFile, "%q cannot be read as a file: %v", path, errno)
	}
	return api.Errorf(api.CodeInternal, "in the sandbox: %v", err)
}
