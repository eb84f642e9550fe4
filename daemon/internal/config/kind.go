package config

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	defaultGrace    = 10 * time.Second
	longestGrace    = 10 * time.Minute
	defaultLogBytes = 16 << 20
	minLogBytes     = 128 << 10
	maxLogBytes     = 1 << 30
)

type kind struct {
	Profile     string          `yaml:"profile"`
	Users       []string        `yaml:"users"`
	Groups      []string        `yaml:"groups"`
	Command     []string        `yaml:"command"`
	Project     *project        `yaml:"project"`
	Network     api.NetworkMode `yaml:"network"`
	Modules     *modules        `yaml:"modules"`
	Timeout     duration        `yaml:"timeout"`
	Grace       duration        `yaml:"grace"`
	Concurrency count           `yaml:"concurrency"`
	MaxLog      size            `yaml:"max_log"`
	arguments
}

type modules struct {
	Prefix string               `yaml:"prefix"`
	Dir    string               `yaml:"dir"`
	Rules  map[string]arguments `yaml:"rules"`
}

func resolveKinds(written map[string]kind, profiles map[string]*policy.Profile, at place) map[string]*policy.Kind {
	kinds := map[string]*policy.Kind{}
	for name, entry := range written {
		kinds[name] = entry.resolve(name, profiles, at.at(name))
	}
	checkProjectNesting(written, kinds, at)
	markCode(kinds)
	return kinds
}

func (k kind) resolve(name string, profiles map[string]*policy.Profile, at place) *policy.Kind {
	if !policy.ValidName(name) {
		at.fail("a kind's name is %s", policy.NameRule)
	}
	profile := profiles[cmp.Or(k.Profile, policy.DefaultProfile)]
	if profile == nil {
		at.at("profile").fail("there is no such profile; there are: %s", strings.Join(slices.Sorted(maps.Keys(profiles)), ", "))
		profile = profiles[policy.DefaultProfile]
	}
	out := &policy.Kind{
		Name: name, Profile: profile, Command: k.Command, Project: k.Project.resolve(at.at("project")),
		Arguments: k.arguments.resolve(at, k.Project != nil), Modules: k.Modules.resolve(at.at("modules"), k.Project != nil),
		Timeout: k.Timeout.or(profile.TTL), Grace: k.Grace.or(defaultGrace),
		Concurrency: int(cmp.Or(k.Concurrency, 1)), MaxLogBytes: int64(cmp.Or(k.MaxLog, defaultLogBytes)),
		Restricted: k.Users != nil || k.Groups != nil,
		Users:      at.at("users").ids(k.Users, UserID), Groups: at.at("groups").ids(k.Groups, groupID),
	}
	if out.Project != nil && !out.Restricted {
		at.fail("a kind with a project must list its users or groups")
	}
	if out.Grace > longestGrace {
		at.at("grace").fail("must be at most 10m")
	}
	if out.MaxLogBytes < minLogBytes || out.MaxLogBytes > maxLogBytes {
		at.at("max_log").fail("must be from 128KiB to 1GiB")
	}
	var err error
	if !slices.Contains([]api.NetworkMode{"", api.NetworkNone, api.NetworkAllowlist, api.NetworkOpen}, k.Network) {
		at.at("network").fail("must be none, allowlist or open")
	} else if out.Reach, err = profile.Reach(api.Network{Mode: k.Network}); err != nil {
		at.at("network").fail("the profile %q does not permit it; see its network.allow and network.allow_open", profile.Name)
	}
	checkCommand(out, at.at("command"))
	checkPlaces(out, at.at("profile"))
	return out
}

func checkCommand(kind *policy.Kind, at place) {
	switch {
	case len(kind.Command) == 0 || kind.Command[0] == "":
		at.fail("must list a program and its arguments, such as [python3, -m, tools.report]")
	case strings.Contains(kind.Command[0], policy.InputPlaceholder) || strings.Contains(kind.Command[0], policy.ModulePlaceholder):
		at.fail("the caller must not choose the program, so the first entry cannot hold {input} or {module}")
	case strings.ContainsRune(strings.Join(kind.Command, ""), 0):
		at.fail("holds a NUL byte")
	case kind.Takes(policy.ModulePlaceholder) != (kind.Modules != nil):
		at.fail(`must hold "{module}" if the kind has modules, and not otherwise`)
	}
}

// checkPlaces finds the profiles under which no job of the kind could work.
func checkPlaces(kind *policy.Kind, at place) {
	if kind.Project != nil && slices.ContainsFunc(kind.Profile.Tmpfs, func(t api.Tmpfs) bool { return policy.Within(api.ProjectDir, t.Path) }) {
		at.fail("has a tmpfs in %s, where the project goes", api.ProjectDir)
	}
	filesystem := kind.Profile.Filesystem
	if filesystem == nil {
		return
	}
	need := func(dir, key string, listed ...[]string) {
		if !slices.ContainsFunc(slices.Concat(listed...), func(parent string) bool { return policy.Within(parent, dir) }) {
			at.fail("its filesystem.%s must list %s for this kind", key, dir)
		}
	}
	if kind.Takes(policy.InputPlaceholder) {
		need(path.Dir(policy.InputFile), "read_write", filesystem.ReadWrite)
	}
	if kind.Project != nil {
		need(api.ProjectDir, "read_only or read_write", filesystem.ReadOnly, filesystem.ReadWrite)
	}
}

func (m *modules) resolve(at place, hasProject bool) *policy.Modules {
	if m == nil {
		return nil
	}
	name, starred := strings.CutSuffix(m.Prefix, ".*")
	if !starred || !modulePattern.MatchString(name) {
		at.at("prefix").fail("must be a package and .*, such as tools.*")
	}
	out := &policy.Modules{Package: name, Dir: path.Join(api.ProjectDir, strings.ReplaceAll(name, ".", "/")), Rules: map[string]policy.Arguments{}}
	if m.Dir != "" {
		out.Dir = cleanPath(at.at("dir"), m.Dir)
	} else if !hasProject {
		at.at("dir").fail("must give the package's directory in the image, since the kind has no project")
	}
	for module, rules := range m.Rules {
		if !strings.HasPrefix(module, name+".") || !modulePattern.MatchString(module) {
			at.at("rules").at(module).fail("is not a module under %s", m.Prefix)
		}
		out.Rules[module] = rules.resolve(at.at("rules").at(module), hasProject)
	}
	return out
}
