package kinds

import (
	"errors"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// codeName matches the names under which interpreters and build tools find code, or what says which code to load.
var codeName = regexp.MustCompile(`(?i)^\.` +
	`|\.(py[cowz]?|egg|whl|(egg|dist)-info|so(\.\d+)*|[cm]?[jt]s|node|wasm|(ba)?sh|rb|p[lm]|php|lua|r|jl|jar|class|mk)$` +
	`|^(__pycache__|(site|dist)-packages|pyvenv\.cfg|node_modules|package\.json|(gnumake|make|rake|gem|snake|just)file)$`)

var (
	errNamedCode = errors.New("leads to something that a kind's command runs or reads, which no job's argument may name")
	errLikeCode  = errors.New("leads to a file that could be run as code, or a hidden one; choose another name")
)

// Code is what kinds' commands name in a project, as paths in the sandbox. They need not exist.
type Code struct {
	Files    []string
	Packages []string // with all that is in them
}

// OwnCode is what the kind's command names in its project. Any word may be a file's name.
func (k *Kind) OwnCode() (code Code) {
	add := func(to *[]string, word string) {
		if name := path.Clean(policy.Absolute(api.ProjectDir, word)); name != api.ProjectDir && checkProjectPath(name) == nil {
			*to = append(*to, name)
		}
	}
	for i, word := range k.Command {
		switch _, value, joined := strings.Cut(word, "="); {
		case i == 0 && !strings.Contains(word, "/"): // found on the PATH
		case i > 0 && k.Command[i-1] == "-m" && moduleParts.MatchString(word):
			top, _, _ := strings.Cut(word, ".")
			add(&code.Packages, top)
			add(&code.Files, strings.ReplaceAll(word, ".", "/")+".py")
		case joined:
			add(&code.Files, value)
		case !strings.HasPrefix(word, "-"):
			add(&code.Files, word)
		}
	}
	if k.Modules != nil {
		add(&code.Packages, k.Modules.Dir)
	}
	return code
}

// argumentPath refuses a path that leaves the project, or through
// which a caller could have the program write what a later job runs.
func (w *walker) argumentPath(project *Project, value string) error {
	written := path.Clean(policy.Absolute(api.ProjectDir, value))
	at, found, err := w.resolve(api.ProjectDir, written)
	holds := func(dir string) bool { return policy.Within(w.whereIs(dir), at) }
	is := func(file string) bool { return found != api.EntryDirectory && w.whereIs(file) == at }
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(project.Code.Packages, holds), slices.ContainsFunc(project.Code.Files, is):
		return errNamedCode
	case project.Writable && (namedLikeCode(written) || namedLikeCode(at) || executable(w.seen[at])):
		return errLikeCode
	}
	return nil
}

// whereIs follows the links in one of the operator's paths, if they can be followed.
func (w *walker) whereIs(name string) string {
	if at, _, err := w.resolve(api.ProjectDir, name); err == nil {
		return at
	}
	return name
}

func namedLikeCode(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), codeName.MatchString)
}

func executable(entry api.Entry) bool {
	mode, _ := strconv.ParseUint(entry.Mode, 8, 32)
	return entry.Type == api.EntryFile && mode&0o111 != 0
}
