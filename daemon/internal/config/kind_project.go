package config

import (
	"maps"
	"math"
	"os/user"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/document"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

type project struct {
	Path     string `yaml:"path"`
	Writable bool   `yaml:"writable"`
	User     string `yaml:"user"`
}

// RealPath resolves the links in as much of an absolute path as the daemon can see.
func RealPath(name string) string {
	if resolved, err := filepath.EvalSymlinks(name); err == nil {
		return resolved
	} else if path.Dir(name) == name {
		return name
	}
	return path.Join(RealPath(path.Dir(name)), path.Base(name))
}

func (p *project) resolve(at document.Place) *kinds.Project {
	if p == nil {
		return nil
	}
	out := &kinds.Project{Project: policy.Project{
		Project: api.Project{Path: RealPath(CleanPath(at.At("path"), p.Path)), Writable: p.Writable},
		UID:     containers.UID, GID: containers.UID,
	}}
	if system := systemPlaceAt(out.Path); system != "" {
		at.At("path").Fail("would show a job the host's %s; choose a directory of its own", system)
	}
	if p.User != "" {
		out.UID, out.GID = owner(at.At("user"), p.User)
	} else if p.Writable {
		at.At("user").Fail(`a writable project must name who writes, such as "1200:1200"`)
	}
	return out
}

// systemPlaceAt returns a directory of the host's own that a project would overlap, if there is one.
// These are the usual places. The engine is asked for its real ones when a job comes.
func systemPlaceAt(project string) string {
	for _, system := range []string{
		"/proc", "/sys", "/dev", "/etc",
		"/var/lib/docker", "/var/lib/containerd", "/var/snap/docker",
		"/run/docker", "/run/containerd", "/run/credentials", "/run/systemd", "/run/dbus",
	} {
		// An admin may have moved it, and left a link.
		for _, place := range []string{system, RealPath(system)} {
			if policy.Within(project, place) || policy.Within(place, project) {
				return system
			}
		}
	}
	return ""
}

// owner reads USER:GROUP, or a USER whose group is in /etc/passwd.
func owner(at document.Place, text string) (uid, gid uint32) {
	name, group, both := strings.Cut(text, ":")
	if !both {
		account, err := user.Lookup(name)
		if err != nil {
			account, err = user.LookupId(name)
		}
		if err == nil {
			group = account.Gid
		}
	}
	uid, userErr := UserID(name)
	gid, groupErr := groupID(group)
	docker, dockerErr := groupID("docker")
	switch {
	case userErr != nil || groupErr != nil || max(uid, gid) > math.MaxInt32:
		at.Fail(`%.64q is not a user of this host, nor two numbers such as "1200:1200"`, text)
	case uid == 0 || gid == 0 || dockerErr == nil && gid == docker:
		at.Fail("must not be root, nor have root's or Docker's group")
	}
	return uid, gid
}

// checkProjectNesting refuses a project under one that is writable. A job could swap it
// for a link, which Docker would follow as root.
func checkProjectNesting(written map[string]kind, all map[string]*kinds.Kind, at document.Place) {
	writable := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if project := all[name].Project; project != nil && project.Writable {
			writable[project.Path] = name
		}
	}
	for name, kind := range all {
		if kind.Project == nil {
			continue
		}
		for _, dir := range []string{kind.Project.Path, path.Clean(written[name].Project.Path)} {
			for ; path.Dir(dir) != dir; dir = path.Dir(dir) {
				if other, found := writable[RealPath(path.Dir(dir))]; found {
					at.At(name).At("project").At("path").Fail("lies in the writable project of the kind %q, whose jobs could make it lead anywhere", other)
				}
			}
		}
	}
}

// markCode tells each writable project what any kind's command names in it: one kind's job could replace another's program.
func markCode(all map[string]*kinds.Kind) {
	for _, name := range slices.Sorted(maps.Keys(all)) { // so that one file always gives one configuration
		runner := all[name]
		if runner.Project == nil {
			continue
		}
		code := runner.OwnCode()
		for _, writer := range all {
			if project := writer.Project; project != nil && project.Writable {
				project.Code.Files = append(project.Code.Files, seenFrom(project, runner.Project, code.Files)...)
				project.Code.Packages = append(project.Code.Packages, seenFrom(project, runner.Project, code.Packages)...)
			}
		}
	}
}

// seenFrom gives paths in one project as a job of another sees them, without those that it cannot see.
func seenFrom(viewer, home *kinds.Project, names []string) (seen []string) {
	for _, name := range names {
		if onHost := home.Path + strings.TrimPrefix(name, api.ProjectDir); policy.Within(viewer.Path, onHost) {
			seen = append(seen, api.ProjectDir+strings.TrimPrefix(onHost, viewer.Path))
		}
	}
	return seen
}
