package config

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	defaultPool = 4
	maxPool     = 256
)

type profile struct {
	Image      string            `yaml:"image"`
	Images     []string          `yaml:"images"`
	Limits     limits            `yaml:"limits"`
	MaxLimits  limits            `yaml:"max_limits"`
	TTL        duration          `yaml:"ttl"`
	MaxTTL     duration          `yaml:"max_ttl"`
	Pool       *int              `yaml:"pool"`
	Reuse      api.Reuse         `yaml:"reuse"`
	Python     python            `yaml:"python"`
	Users      []string          `yaml:"users"`
	Groups     []string          `yaml:"groups"`
	Keys       []string          `yaml:"keys"`
	JobsOnly   bool              `yaml:"jobs_only"`
	Env        map[string]string `yaml:"env"`
	Tmpfs      map[string]size   `yaml:"tmpfs"`
	Network    network           `yaml:"network"`
	DiskQuota  api.DiskQuota     `yaml:"disk_quota"`
	User       string            `yaml:"user"`
	AllowRoot  bool              `yaml:"allow_root"`
	AllowDebug bool              `yaml:"allow_debug"`
	Runtime    string            `yaml:"runtime"`
	Filesystem *struct {
		ReadOnly  []string         `yaml:"read_only"`
		ReadWrite []string         `yaml:"read_write"`
		Landlock  api.LandlockMode `yaml:"landlock"`
	} `yaml:"filesystem"`
}

func (p profile) resolve(name string, at document.Place) *policy.Profile {
	if !policy.ValidName(name) {
		at.Fail("a profile's name is %s", policy.NameRule)
	}
	out := &policy.Profile{
		Name: name, Image: cmp.Or(p.Image, "sandboxd/base"), Images: p.Images, Pool: defaultPool, Env: map[string]string{}, JobsOnly: p.JobsOnly,
		Audience: audience(at, p.Users, p.Groups, p.Keys),
	}
	if p.Image == "" && p.Images == nil {
		out.Images = []string{"sandboxd/data"}
	}
	checkImage(at.At("image"), out.Image)
	out.ImagePatterns = resolveImages(at.At("images"), p.Images)
	if p.Pool != nil {
		if out.Pool = *p.Pool; out.Pool < 0 || out.Pool > maxPool {
			at.At("pool").Fail("must be from 0 to %d", maxPool)
		}
	}
	maps.Copy(out.Env, p.Env)
	checkEnv(at.At("env"), out.Env)
	out.Python = p.Python.resolve(at.At("python"), out.Pool)
	p.resolveLimits(out, at)
	p.resolveMachine(out, at)
	p.resolveReuse(out, at.At("reuse"))
	p.Network.resolve(out, at.At("network"))
	p.resolveTmpfs(out, at.At("tmpfs"))
	p.resolveFilesystem(out, at.At("filesystem"))
	p.resolveRuntime(out, at)
	return out
}

func (p profile) resolveReuse(out *policy.Profile, at document.Place) {
	out.Reuse = p.Reuse == api.ReuseOwner
	switch {
	case p.Reuse != "" && p.Reuse != api.ReuseNever && !out.Reuse:
		at.Fail("must be never or owner")
	case out.Reuse && out.Pool == 0:
		at.Fail("needs a pool above 0 to keep containers in")
	case out.Reuse && out.Limits.DiskBytes > 0:
		at.Warn("has no effect, since every sandbox of this profile has a disk")
	}
}

// checkEnv gives a bad variable's line but not its name, which may be a whole NAME=secret.
func checkEnv(at document.Place, env map[string]string) {
	passes := func(at document.Place, env map[string]string) bool {
		problem, bad := errors.AsType[*api.Error](policy.CheckEnv(env))
		if bad {
			at.Fail("%s", strings.TrimPrefix(problem.Detail, "env: "))
		}
		return !bad
	}
	each := true
	for name, value := range env {
		each = passes(at.Unnamed(name), map[string]string{name: value}) && each
	}
	if each {
		passes(at, env)
	}
}

func checkImage(at document.Place, name string) {
	if err := containers.CheckImageName(name); err != nil {
		at.Fail("%q is not an image's name: %v", name, err)
	}
}

// CleanPath returns a path in its one spelling, and records a fault unless it is absolute.
func CleanPath(at document.Place, name string) string {
	if !path.IsAbs(name) || policy.CheckPath("", name) != nil || slices.Contains(strings.Split(name, "/"), "..") {
		at.Fail("%q is not an absolute path without ..", name)
	}
	return path.Clean(name)
}

func (p profile) resolveTmpfs(out *policy.Profile, at document.Place) {
	for _, name := range slices.Sorted(maps.Keys(p.Tmpfs)) {
		where, bytes := CleanPath(at.At(name), name), int64(p.Tmpfs[name])
		top, _, _ := strings.Cut(strings.TrimPrefix(where, "/"), "/")
		switch {
		case slices.Contains([]string{"/", "/etc", "/home", "/tmp", policy.Workspace, containers.Home}, where),
			slices.Contains([]string{"proc", "sys", "dev", ".sandboxd"}, top):
			at.At(name).Fail("the sandbox has its own mounts there; choose another place")
		case slices.ContainsFunc(out.Tmpfs, func(other api.Tmpfs) bool { return other.Path == where }):
			at.At(name).Fail("this place is listed twice")
		case bytes < policy.MinTmpfsBytes:
			at.At(name).Fail("must be at least 64KiB")
		}
		out.Tmpfs = append(out.Tmpfs, api.Tmpfs{Path: where, SizeBytes: bytes})
	}
}

func (p profile) resolveFilesystem(out *policy.Profile, at document.Place) {
	if p.Filesystem == nil {
		return
	}
	paths := func(key string, names []string) []string {
		cleaned := make([]string, len(names))
		for i, name := range names {
			cleaned[i] = CleanPath(at.At(key).Item(i), name)
		}
		slices.Sort(cleaned)
		return slices.Compact(cleaned)
	}
	out.Filesystem = &api.Filesystem{
		ReadOnly: paths("read_only", p.Filesystem.ReadOnly), ReadWrite: paths("read_write", p.Filesystem.ReadWrite),
		Landlock: cmp.Or(p.Filesystem.Landlock, api.LandlockRequired),
	}
	if mode := out.Filesystem.Landlock; mode != api.LandlockRequired && mode != api.LandlockBestEffort {
		at.At("landlock").Fail("must be hard_requirement or best_effort")
	}
	if len(p.Filesystem.ReadOnly)+len(p.Filesystem.ReadWrite) == 0 {
		at.Fail("lists no path, so nothing could run")
	}
}
