// Package openshell turns an OpenShell policy into a profile.
package openshell

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// openShell is an OpenShell policy as it is written.
type openShell struct {
	Version    string `yaml:"version"`
	Filesystem struct {
		IncludeWorkdir bool     `yaml:"include_workdir"`
		ReadOnly       []string `yaml:"read_only"`
		ReadWrite      []string `yaml:"read_write"`
	} `yaml:"filesystem_policy"`
	Landlock struct {
		Compatibility api.LandlockMode `yaml:"compatibility"`
	} `yaml:"landlock"`
	Process struct {
		User  string `yaml:"run_as_user"`
		Group string `yaml:"run_as_group"`
	} `yaml:"process"`
	Network map[string]struct {
		Name      string     `yaml:"name"`
		Endpoints []endpoint `yaml:"endpoints"`
		Binaries  unread     `yaml:"binaries"`
	} `yaml:"network_policies"`
	Middlewares unread `yaml:"network_middlewares"`
}

// unread is a value of any shape, which is read later or never.
type unread struct{ document.Place }

func (u *unread) FillFrom(at document.Place) { u.Place = at }

// set says whether the value asks for anything.
func (u unread) set() bool {
	return u.Written() && !slices.Contains([]string{"", "null", "~", "false", "False", "[]", "{}", `""`}, u.Source())
}

// importer builds a profile from a policy.
type importer struct {
	ignore  []string
	ignored map[string]bool
	lines   []string
	allow   []string
	rules   map[string]*hostRule // by host and port
}

// Import turns an OpenShell policy into a configuration with one profile.
// A clause that cannot be enforced is an error, unless ignore names it.
func Import(file, name string, ignore []string) (string, error) {
	if !policy.ValidName(name) {
		return "", fmt.Errorf("a profile's name is %s", policy.NameRule)
	}
	for _, clause := range ignore {
		if _, known := clauses()[clause]; !known {
			return "", fmt.Errorf("%q is not a clause that can be ignored; those are: %s", clause, strings.Join(slices.Sorted(maps.Keys(clauses())), ", "))
		}
	}
	text, err := document.ReadText(file, document.MaxFileBytes)
	if err == nil {
		im := &importer{ignore: ignore, ignored: map[string]bool{}, rules: map[string]*hostRule{}}
		text, err = im.convert(text, name)
	}
	if err != nil {
		return "", document.InFile(file, err)
	}
	return text, nil
}

func (im *importer) convert(text, name string) (string, error) {
	var written openShell
	doc, err := document.Decode(text, &written)
	if err != nil {
		return "", err
	}
	if written.Version != "1" {
		doc.At("version").Fail("must be 1")
	}
	if err := doc.Err(); err != nil {
		return "", err
	}
	for key, account := range map[string]string{"run_as_user": written.Process.User, "run_as_group": written.Process.Group} {
		if !slices.Contains([]string{"", containers.User, strconv.Itoa(containers.UID)}, account) {
			im.refuse(doc.At("process").At(key), key)
		}
	}
	if written.Middlewares.set() {
		im.refuse(doc.At("network_middlewares"), "network_middlewares")
	}
	im.filesystem(written, doc)
	im.network(written, doc.At("network_policies"))
	if err := doc.Err(); err != nil {
		return "", err
	}

	var out strings.Builder
	out.WriteString("# Imported from an OpenShell policy.\n")
	for _, clause := range slices.Sorted(maps.Keys(im.ignored)) {
		fmt.Fprintf(&out, "# Ignored %s, so %s.\n", clause, clauses()[clause].otherwise)
	}
	fmt.Fprintf(&out, "profiles:\n  %s:\n", flow(name))
	for _, line := range im.lines {
		out.WriteString("    " + line + "\n")
	}
	if _, err := config.Parse(out.String()); err != nil {
		return "", fmt.Errorf("it gives a profile that is not valid:\n%w", err)
	}
	return out.String(), nil
}

func (im *importer) printf(format string, args ...any) {
	im.lines = append(im.lines, fmt.Sprintf(format, args...))
}

// flow writes texts in a form that YAML reads back exactly.
func flow(texts ...string) string {
	quoted := make([]string, len(texts))
	for i, text := range texts {
		encoded, _ := json.Marshal(text) // never fails for a string
		quoted[i] = string(encoded)
	}
	return strings.Join(quoted, ", ")
}

// refuse fails on a clause, or notes that it was ignored. The caller goes on as if it was.
func (im *importer) refuse(at document.Place, clause string) {
	if slices.Contains(im.ignore, clause) {
		im.ignored[clause] = true
	} else {
		at.Fail("cannot be enforced: %s; with --ignore %s, %s", clauses()[clause].why, clause, clauses()[clause].otherwise)
	}
}

func (im *importer) filesystem(written openShell, doc document.Place) {
	at := doc.At("filesystem_policy")
	mode := cmp.Or(written.Landlock.Compatibility, api.LandlockBestEffort)
	if mode != api.LandlockRequired && mode != api.LandlockBestEffort {
		doc.At("landlock").At("compatibility").Fail("must be hard_requirement or best_effort")
	}
	var readOnly, readWrite, tmpfs []string
	for i, name := range written.Filesystem.ReadOnly {
		readOnly = append(readOnly, config.CleanPath(at.At("read_only").Item(i), name))
	}
	for i, name := range written.Filesystem.ReadWrite {
		at := at.At("read_write").Item(i)
		name = config.CleanPath(at, name)
		under := func(dirs ...string) bool {
			return slices.ContainsFunc(dirs, func(dir string) bool { return policy.Within(dir, name) })
		}
		switch {
		case name == "/":
			at.Fail("/ may not be writable")
		case under("/dev", "/proc") || slices.Contains([]string{"/tmp", policy.Workspace, containers.Home, path.Dir(containers.Home)}, name):
		case under("/etc", "/usr", "/bin", "/sbin", "/lib", "/lib64", "/sys", "/.sandboxd"):
			im.refuse(at, "read_write")
		case !slices.Contains(readWrite, name):
			tmpfs = append(tmpfs, flow(name)+": 64MiB")
		}
		readWrite = append(readWrite, name)
	}
	if written.Filesystem.IncludeWorkdir && !slices.Contains(readWrite, policy.Workspace) {
		readWrite = append(readWrite, policy.Workspace)
	}
	if len(readOnly) == 0 {
		im.refuse(at, "filesystem_policy")
		return
	}
	if len(tmpfs) > 0 {
		im.printf("tmpfs: {%s} # each starts empty", strings.Join(tmpfs, ", "))
	}
	im.printf("filesystem:")
	im.printf("  read_only: [%s]", flow(readOnly...))
	im.printf("  read_write: [%s]", flow(readWrite...))
	im.printf("  landlock: %s", mode)
}
