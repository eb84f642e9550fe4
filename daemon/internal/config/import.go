package config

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
type unread struct{ place }

func (u *unread) fillFrom(at place) { u.place = at }

// set says whether the value asks for anything.
func (u unread) set() bool {
	return u.node != nil && !slices.Contains([]string{"", "null", "~", "false", "False", "[]", "{}", `""`}, strings.TrimSpace(u.node.String()))
}

// importer builds a profile from a policy.
type importer struct {
	ignore  []string
	ignored map[string]bool
	lines   []string
	allow   []string
	rules   map[string]*hostRule // by host and port
}

// ImportPolicy turns an OpenShell policy into a configuration with one profile.
// A clause that cannot be enforced is an error, unless ignore names it.
func ImportPolicy(file, name string, ignore []string) (string, error) {
	if !policy.ValidName(name) {
		return "", fmt.Errorf("a profile's name is %s", policy.NameRule)
	}
	for _, clause := range ignore {
		if _, known := clauses()[clause]; !known {
			return "", fmt.Errorf("%q is not a clause that can be ignored; those are: %s", clause, strings.Join(slices.Sorted(maps.Keys(clauses())), ", "))
		}
	}
	text, err := readText(file, maxFileBytes)
	if err == nil {
		text, err = (&importer{ignore: ignore, ignored: map[string]bool{}, rules: map[string]*hostRule{}}).convert(text, name)
	}
	if err != nil {
		return "", inFile(file, err)
	}
	return text, nil
}

func (im *importer) convert(text, name string) (string, error) {
	var written openShell
	doc, err := decode(text, &written)
	if err != nil {
		return "", err
	}
	if written.Version != "1" {
		doc.at("version").fail("must be 1")
	}
	if err := doc.notes.err(); err != nil {
		return "", err
	}
	for key, account := range map[string]string{"run_as_user": written.Process.User, "run_as_group": written.Process.Group} {
		if !slices.Contains([]string{"", containers.User, strconv.Itoa(containers.UID)}, account) {
			im.refuse(doc.at("process").at(key), key)
		}
	}
	if written.Middlewares.set() {
		im.refuse(doc.at("network_middlewares"), "network_middlewares")
	}
	im.filesystem(written, doc)
	im.network(written, doc.at("network_policies"))
	if err := doc.notes.err(); err != nil {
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
	if _, err := Parse(out.String()); err != nil {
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
func (im *importer) refuse(at place, clause string) {
	if slices.Contains(im.ignore, clause) {
		im.ignored[clause] = true
	} else {
		at.fail("cannot be enforced: %s; with --ignore %s, %s", clauses()[clause].why, clause, clauses()[clause].otherwise)
	}
}

func (im *importer) filesystem(written openShell, doc place) {
	at, mode := doc.at("filesystem_policy"), cmp.Or(written.Landlock.Compatibility, api.LandlockBestEffort)
	if mode != api.LandlockRequired && mode != api.LandlockBestEffort {
		doc.at("landlock").at("compatibility").fail("must be hard_requirement or best_effort")
	}
	var readOnly, readWrite, tmpfs []string
	for i, name := range written.Filesystem.ReadOnly {
		readOnly = append(readOnly, cleanPath(at.at("read_only").item(i), name))
	}
	for i, name := range written.Filesystem.ReadWrite {
		at := at.at("read_write").item(i)
		name = cleanPath(at, name)
		under := func(dirs ...string) bool {
			return slices.ContainsFunc(dirs, func(dir string) bool { return policy.Within(dir, name) })
		}
		switch {
		case name == "/":
			at.fail("/ may not be writable")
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
