package config

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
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
	Keys        []string        `yaml:"keys"`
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

func resolveKinds(written map[string]kind, profiles map[string]*policy.Profile, at document.Place) map[string]*kinds.Kind {
	all := map[string]*kinds.Kind{}
	for name, entry := range written {
		all[name] = entry.resolve(name, profiles, at.At(name))
	}
	checkProjectNesting(written, all, at)
	markCode(all)
	return all
}

func (k kind) resolve(name string, profiles map[string]*policy.Profile, at document.Place) *kinds.Kind {
	if !policy.ValidName(name) {
		at.Fail("a kind's name is %s", policy.NameRule)
	}
	profile := profiles[cmp.Or(k.Profile, policy.DefaultProfile)]
	if profile == nil {
		at.At("profile").Fail("there is no such profile; there are: %s", strings.Join(slices.Sorted(maps.Keys(profiles)), ", "))
		profile = profiles[policy.DefaultProfile]
	}
	out := &kinds.Kind{
		Name: name, Profile: profile, Command: k.Command, Project: k.Project.resolve(at.At("project")),
		Arguments: k.arguments.resolve(at, k.Project != nil), Modules: k.Modules.resolve(at.At("modules"), k.Project != nil),
		Timeout: k.Timeout.or(profile.TTL), Grace: k.Grace.or(defaultGrace),
		Concurrency: int(cmp.Or(k.Concurrency, 1)), MaxLogBytes: int64(cmp.Or(k.MaxLog, defaultLogBytes)),
		Audience: audience(at, k.Users, k.Groups, k.Keys),
	}
	if out.Project != nil && !out.Restricted {
		at.Fail("a kind with a project must list its users or groups, or its keys")
	}
	if out.Grace > longestGrace {
		at.At("grace").Fail("must be at most 10m")
	}
	if out.MaxLogBytes < minLogBytes || out.MaxLogBytes > maxLogBytes {
		at.At("max_log").Fail("must be from 128KiB to 1GiB")
	}
	var err error
	if !slices.Contains([]api.NetworkMode{"", api.NetworkNone, api.NetworkAllowlist, api.NetworkOpen}, k.Network) {
		at.At("network").Fail("must be none, allowlist or open")
	} else if out.Reach, err = profile.Reach(api.Network{Mode: k.Network}); err != nil {
		at.At("network").Fail("the profile %q does not permit it; see its network.allow and network.allow_open", profile.Name)
	}
	checkCommand(out, at.At("command"))
	checkPlaces(out, at.At("profile"))
	return out
}

func checkCommand(kind *kinds.Kind, at document.Place) {
	switch {
	case len(kind.Command) == 0 || kind.Command[0] == "":
		at.Fail("must list a program and its arguments, such as [python3, -m, tools.report]")
	case strings.Contains(kind.Command[0], kinds.InputPlaceholder) || strings.Contains(kind.Command[0], kinds.ModulePlaceholder):
		at.Fail("the caller must not choose the program, so the first entry cannot hold {input} or {module}")
	case strings.ContainsRune(strings.Join(kind.Command, ""), 0):
		at.Fail("holds a NUL byte")
	case kind.Takes(kinds.ModulePlaceholder) != (kind.Modules != nil):
		at.Fail(`must hold "{module}" if the kind has modules, and not otherwise`)
	}
}

// checkPlaces finds the profiles under which no job of the kind could work.
func checkPlaces(kind *kinds.Kind, at document.Place) {
	if kind.Project != nil && slices.ContainsFunc(kind.Profile.Tmpfs, func(t api.Tmpfs) bool { return policy.Within(api.ProjectDir, t.Path) }) {
		at.Fail("has a tmpfs in %s, where the project goes", api.ProjectDir)
	}
	if kind.Project != nil && kind.Profile.Limits.DiskBytes > 0 {
		at.Fail("has a disk, which root makes ready, and root never gets a directory of the host; choose a profile with no limits.disk")
	}
	filesystem := kind.Profile.Filesystem
	if filesystem == nil {
		return
	}
	need := func(dir, key string, listed ...[]string) {
		if !slices.ContainsFunc(slices.Concat(listed...), func(parent string) bool { return policy.Within(parent, dir) }) {
			at.Fail("its filesystem.%s must list %s for this kind", key, dir)
		}
	}
	if kind.Takes(kinds.InputPlaceholder) {
		need(path.Dir(kinds.InputFile), "read_write", filesystem.ReadWrite)
	}
	if kind.Project != nil {
		need(api.ProjectDir, "read_only or read_write", filesystem.ReadOnly, filesystem.ReadWrite)
	}
}

func (m *modules) resolve(at document.Place, hasProject bool) *kinds.Modules {
	if m == nil {
		return nil
	}
	name, starred := strings.CutSuffix(m.Prefix, ".*")
	if !starred || !modulePattern.MatchString(name) {
		at.At("prefix").Fail("must be a package and .*, such as tools.*")
	}
	out := &kinds.Modules{Package: name, Dir: path.Join(api.ProjectDir, strings.ReplaceAll(name, ".", "/")), Rules: map[string]kinds.Arguments{}}
	if m.Dir != "" {
		out.Dir = CleanPath(at.At("dir"), m.Dir)
	} else if !hasProject {
		at.At("dir").Fail("must give the package's directory in the image, since the kind has no project")
	}
	for module, rules := range m.Rules {
		if !strings.HasPrefix(module, name+".") || !modulePattern.MatchString(module) {
			at.At("rules").At(module).Fail("is not a module under %s", m.Prefix)
		}
		out.Rules[module] = rules.resolve(at.At("rules").At(module), hasProject)
	}
	return out
}
