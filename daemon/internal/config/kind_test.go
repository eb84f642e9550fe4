package config

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func TestAKindReadsAsItWasWritten(t *testing.T) {
	kinds := mustLoad(t, `
kinds:
  plain: {command: [true]}
  report:
    users: [1000]
    command: [python3, -m, "{module}", "{input}"]
    project: {path: /srv/project/, writable: true, user: "1200:1300"}
    options: {--node: name, -v: flag, --mode: [fast, 1.10], --tag: {pattern: 'v\d+'}}
    positionals: [path]
    modules: {prefix: tools.*, rules: {tools.tidy: {undeclared: path}}}
    timeout: 3d
    concurrency: 2
`).Kinds

	want := api.Kind{
		Name: "report", Profile: "default", Project: "writable", Input: true, TimeoutSeconds: 3 * 86400, GraceSeconds: 10, Concurrency: 2,
		Arguments: api.Arguments{Undeclared: "refuse", Positionals: []api.ArgumentRule{{Rule: "path"}}, Options: map[string]api.ArgumentRule{
			"--node": {Rule: "name"}, "-v": {Rule: "flag"}, "--mode": {Rule: "choice", Choices: []string{"fast", "1.10"}}, "--tag": {Rule: "pattern", Pattern: `v\d+`},
		}},
		Modules: &api.Modules{Prefix: "tools.*", Rules: map[string]api.Arguments{
			"tools.tidy": {Undeclared: "path", Options: map[string]api.ArgumentRule{}, Positionals: []api.ArgumentRule{}},
		}},
	}
	report, plain := kinds["report"], kinds["plain"]
	if got := report.Describe(); !reflect.DeepEqual(got, want) {
		t.Errorf("report = %+v, want %+v", got, want)
	}
	if project := *report.Project; project.Path != "/srv/project" || project.UID != 1200 || project.GID != 1300 || report.Modules.Dir != "/project/tools" {
		t.Errorf("project = %+v and modules = %+v", project, report.Modules)
	}
	if plan := report.Plan(policy.User(0)); plan.TTL < 72*time.Hour || plan.Workdir != "/project" || plan.Reach.Mode != api.NetworkNone {
		t.Errorf("plan = %+v", plan)
	}
	if plain.Command[0] != "true" || plain.Timeout != time.Hour || plain.Concurrency != 1 {
		t.Errorf("plain = %+v", plain)
	}
}

func TestEachFaultOfAKindIsNamed(t *testing.T) {
	const profiles = "profiles: {tight: {filesystem: {read_only: [/usr]}}, covered: {tmpfs: {/project/a: 1m}}}\n"
	const run, mine = "command: [x], ", "command: [x], users: [], "
	for text, want := range map[string]string{
		"command: make test":       "command: takes a list",
		"timeout: 1h":              "command: must list a program",
		"command: ['{input}']":     "command: the caller must not choose",
		"command: [x, '{module}']": `command: must hold "{module}"`,
		"command: [x, '{module}'], modules: {prefix: tools.*}":      "modules.dir: must give",
		"command: [x, '{module}'], modules: {prefix: '*', dir: /a}": "modules.prefix: must be a package",
		"command: [x, '{input}'], profile: tight":                   "profile: its filesystem.read_write must list /tmp",
		run + "profile: nope":                                       "profile: there is no such profile; there are: covered, default, tight",
		run + "network: open":                                       "network: the profile \"default\" does not permit it",
		run + "network: host":                                       "network: must be none",
		run + "grace: 1h":                                           "grace: must be at most",
		run + "max_log: 1k":                                         "max_log: must be from",
		run + "options: {out: path}":                                "options.out: is not an option's name",
		run + "options: {--out: file}":                              "options.--out: must be name, names",
		run + "options: {--out: []}":                                "options.--out: lists no choice",
		run + "options: {--out: {pattern: 'a)|(b'}}":                "options.--out.pattern: error parsing regexp",
		run + "options: {--out: {regexp: a}}":                       "options.--out.regexp: unknown key",
		run + "positionals: [flag]":                                 "positionals: only an option",
		run + "undeclared: allow":                                   "undeclared: must be refuse or path",
		run + "project: {path: /srv/p}":                             "must list its users or groups",
		mine + "project: {path: srv}":                               `project.path: "srv" is not an absolute path`,
		mine + "project: {path: /}":                                 "project.path: would show a job",
		mine + "project: {path: /var}":                              "project.path: would show a job",
		mine + "project: {path: /etc/ssh}":                          "project.path: would show a job",
		mine + "project: {path: /srv/p, writable: true}":            "project.user: a writable project must name",
		mine + "project: {path: /srv/p, user: root}":                "project.user: must not be root",
		mine + "project: {path: /srv/p, user: '1200:0'}":            "project.user: must not be root",
		mine + "project: {path: /srv/p, user: '4294967295:1'}":      "is not a user of this host",
		mine + "project: {path: /srv/p, user: no-such-account}":     "is not a user of this host",
		mine + "project: {path: /srv/p}, profile: covered":          "profile: has a tmpfs in /project",
		mine + "project: {path: /srv/p}, profile: tight":            "must list /project",
		run + "modules: {prefix: a.*, dir: /a, rules: {b.c: {}}}":   "modules.rules.b.c: is not a module under a.*",
	} {
		_, err := Parse(profiles + "kinds: {a: {" + text + "}}")
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "line 2: kinds.a") {
			t.Errorf("%s: error = %v, want %q", text, err, want)
		}
	}
}

func TestNoProjectLiesWhereAJobCouldRedirectIt(t *testing.T) {
	dir := t.TempDir()
	for _, err := range []error{os.MkdirAll(dir+"/w/sub", 0o755), os.Symlink("w/sub", dir+"/in"), os.Symlink("..", dir+"/w/out"), os.Symlink("w", dir+"/same")} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for inner, refused := range map[string]bool{"w/sub": true, "w/new/deep": true, "in": true, "w/out": true, "same/out": true, "w": false, "same": false, "w2": false} {
		_, err := Parse(fmt.Sprintf(`kinds:
  outer: {command: [x], users: [], project: {path: %[1]s/w, writable: true, user: "5:5"}}
  inner: {command: [x], users: [], project: {path: %[1]s/%[2]s}}`, dir, inner))
		if (err != nil) != refused || refused && !strings.Contains(err.Error(), `writable project of the kind "outer"`) {
			t.Errorf("%s: error = %v", inner, err)
		}
	}
}

func TestAProfileForJobsOnlyServesOnlyItsKindsAndItsUsers(t *testing.T) {
	config := mustLoad(t, "profiles: {p: {jobs_only: true, users: [1, 2]}}\nkinds: {k: {profile: p, command: [x], users: [2, 3]}}")

	for uid := range uint32(4) {
		caller := policy.User(uid).AsAdmin()
		if _, err := policy.NewPlan(config.Profiles, caller, api.Spec{Profile: "p"}); api.CodeOf(err) != api.CodeForbidden {
			t.Errorf("uid %d: a sandbox gave %v", uid, err)
		}
		if open := config.Kinds["k"].OpenTo(caller); open != (uid == 2) {
			t.Errorf("uid %d: the kind is open = %v", uid, open)
		}
	}
}
