package kinds

import (
	"errors"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const maxLinkHops = 40 // as in the kernel

var (
	// ErrUnreadable is a Lookup's error for a path that it cannot describe.
	ErrUnreadable = errors.New("leads through something that cannot be read")

	errLeaves       = errors.New("must be a path inside the project, and a symbolic link leads it outside")
	errLoops        = errors.New("leads through too many symbolic links")
	errNotDirectory = errors.New("leads through something that is not a directory")
)

// Lookup describes an absolute path as a sandbox sees it, without following a
// link at its end. The zero Entry means that there is nothing there.
type Lookup func(name string) (api.Entry, error)

// PreviewFiles refuses, at submit, what CheckFiles would refuse now. It passes
// over what the daemon's own user cannot read.
func (i *Invocation) PreviewFiles(lookup Lookup) error { return i.checkFiles(lookup, true) }

// CheckFiles refuses a path that a link leads out of the project or that names code, and a module
// that is not a file in its package. Its errors hold nothing that the caller wrote.
func (i *Invocation) CheckFiles(lookup Lookup) error { return i.checkFiles(lookup, false) }

func (i *Invocation) checkFiles(lookup Lookup, preview bool) error {
	w := walker{lookup: lookup, seen: map[string]api.Entry{}}
	stands := func(fault error) bool { return fault != nil && (!preview || !errors.Is(fault, ErrUnreadable)) }
	if fault := w.module(i.moduleDir, i.moduleFile); w.failure == nil && stands(fault) {
		return api.Errorf(api.CodeInvalidRequest, "module: must be a file in %s", i.moduleDir)
	}
	for _, given := range i.paths {
		if fault := w.argumentPath(i.project, given.value); w.failure == nil && stands(fault) {
			if !preview && !given.declared {
				given.option = ""
			}
			return given.refuse(fault)
		}
	}
	return w.failure
}

// walker follows links as the kernel does, and asks about each path once.
type walker struct {
	lookup  Lookup
	seen    map[string]api.Entry
	failure error // of the lookup itself
}

func (w *walker) entry(name string) (api.Entry, error) {
	entry, found := w.seen[name]
	if found || w.failure != nil {
		return entry, w.failure
	}
	entry, err := w.lookup(name)
	switch {
	// A target that is not UTF-8 has been altered on its way out of the sandbox.
	case err == nil && entry.Type == api.EntrySymlink && (entry.Target == "" || strings.ContainsRune(entry.Target, utf8.RuneError)):
		err = ErrUnreadable
	case err == nil:
		w.seen[name] = entry
	case !errors.Is(err, ErrUnreadable):
		w.failure = err
	}
	return entry, err
}

// resolve returns where an absolute name leads and what is there, if anything.
// It refuses a way that so much as passes outside root.
func (w *walker) resolve(root, name string) (at string, found api.EntryType, err error) {
	at, found = "/", api.EntryDirectory
	for hops := 0; name != ""; {
		var part string
		part, name, _ = strings.Cut(name, "/")
		if part == "" || part == "." {
			continue
		}
		if found != api.EntryDirectory && (found != "" || part == "..") {
			return "", "", errNotDirectory
		}
		if found == "" { // nothing beneath can be a link
			at = path.Join(at, part)
			continue
		}
		at = path.Join(at, part)
		if !policy.Within(root, at) {
			return "", "", errLeaves
		}
		entry, err := w.entry(at)
		if err != nil {
			return "", "", err
		}
		found = entry.Type
		if found == api.EntrySymlink {
			hops++
			if hops > maxLinkHops {
				return "", "", errLoops
			}
			at = path.Dir(at)
			found = api.EntryDirectory
			name = entry.Target + "/" + name
			if path.IsAbs(entry.Target) {
				at = "/"
			}
		}
	}
	if !policy.Within(root, at) {
		return "", "", errLeaves
	}
	return at, found, nil
}

func (w *walker) module(dir, file string) error {
	if file == "" {
		return nil
	}
	root := "/"
	if policy.Within(api.ProjectDir, dir) {
		root = api.ProjectDir
	}
	dir, _, err := w.resolve(root, dir)
	if err != nil {
		return err
	}
	file, found, err := w.resolve(root, file)
	if err == nil && (found != api.EntryFile || !policy.Within(dir, file)) {
		return errLeaves
	}
	return err
}
