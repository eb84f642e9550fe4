//go:build integration

package jobs_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// ownedProject returns a project that its jobs can write to on any engine, and their ids on
// the host. Under user namespace remapping those are the configured ones, shifted.
func ownedProject(t *testing.T) (p project, uid, gid int) {
	p = newProject(t)
	maps := rig.Docker(t, "run", "--rm", "--network=none", "sandboxd/base", "awk", "{print $2}", "/proc/self/uid_map", "/proc/self/gid_map")
	_, err := fmt.Sscan(maps, &uid, &gid)
	rig.Check(t, err)
	uid += p.uid
	gid += p.gid
	rig.Check(t, os.Chown(p.dir, uid, gid))
	return p, uid, gid
}

func TestAPipelineWritesItsProjectAsTheConfiguredUser(t *testing.T) {
	t.Parallel()
	p, uid, gid := ownedProject(t)
	p.write(t, "raw.txt", "raw")
	p.write(t, "step.py", `import json, os, sys
source, target = sys.argv[2:]
os.makedirs(os.path.dirname(target), exist_ok=True)
open(target, "w").write(open(source).read() + json.load(open(sys.argv[1]))["add"])`)
	d, q := start(t, rig.Options{Config: strings.Replace(config(
		"step: command: [python3, step.py, '{input}'], positionals: [path, path], concurrency: 3, timeout: 3d, "+p.keys(true),
		"reader: "+shell+", "+p.keys(false),
	), "pool: 0", "pool: 1", 1)})
	d.AwaitPool(1)

	var after []string
	for i, paths := range [][]string{{"raw.txt", "out/1"}, {"out/1", "/project/out/2"}, {"./out/2", "out/é 3"}} {
		after = []string{q.submit(api.JobSpec{Kind: "step", Args: paths, After: after, Input: json.RawMessage(fmt.Sprintf(`{"add": " %d"}`, i+1))})}
	}

	last := q.want(after[0], api.JobSucceeded)
	if got := p.read("out/é 3"); got != "raw 1 2 3" {
		t.Errorf("the last file holds %q", got)
	}
	for _, name := range []string{"out", "out/1", "out/2", "out/é 3"} {
		info, err := os.Stat(filepath.Join(p.dir, name))
		rig.Check(t, err)
		if stat := info.Sys().(*syscall.Stat_t); int(stat.Uid) != uid || int(stat.Gid) != gid {
			t.Errorf("%s belongs to %d:%d", name, stat.Uid, stat.Gid)
		}
	}
	attestation, err := d.Attestation(t.Context(), last.SandboxID)
	if rig.Check(t, err); !attestation.Passed || *attestation.Policy.Project != (api.Project{Path: p.dir, Writable: true}) || attestation.PolicyHash != last.Result.PolicyHash {
		t.Errorf("attestation = %+v", attestation)
	}
	reader := q.want(q.script("reader", "whoami; touch ~/a /tmp/a /workspace/a && cat out/1; touch new"), api.JobFailed, "exited with 1")
	if rig.WantText(t, reader.Result.Stdout, "sandbox\nraw 1", "Read-only file system"); reader.Result.PolicyHash == last.Result.PolicyHash {
		t.Error("a read-only project has the policy hash of a writable one")
	}
}

// Raw calls, so that no library chooses another for us. 0o4755 and 0o2755 must both fail on each.
const setIDProbe = `import ctypes, os, platform, struct
libc = ctypes.CDLL(None, use_errno=True)
CWD, MAKE, REG = -100, os.O_CREAT | os.O_WRONLY, 0o100000
fd = os.open("plain", MAKE, 0o644)
def calls(mode):
    new = lambda name: b"%s-%o" % (name, mode)
    x86 = platform.machine() == "x86_64"
    yield "fchmod", 91 if x86 else 52, fd, mode
    yield "fchmodat", 268 if x86 else 53, CWD, b"plain", mode
    yield "openat", 257 if x86 else 56, CWD, new(b"openat"), MAKE, mode
    yield "tmpfile", 257 if x86 else 56, CWD, b".", os.O_TMPFILE | os.O_WRONLY, mode
    yield "mknodat", 259 if x86 else 33, CWD, new(b"mknodat"), REG | mode, 0
    if x86:
        yield "chmod", 90, b"plain", mode
        yield "creat", 85, new(b"creat"), mode
        yield "open", 2, new(b"open"), MAKE, mode
        yield "mknod", 133, new(b"mknod"), REG | mode, 0
    if mode > 0o777:
        yield "fchmodat2", 452, CWD, b"plain", mode, 0
        yield "openat2", 437, CWD, new(b"openat2"), struct.pack("QQQ", MAKE, mode, 0), 24
for mode in 0o755, 0o4755, 0o2755:
    for name, *args in calls(mode):
        ctypes.set_errno(0)
        worked = libc.syscall(*[ctypes.c_long(a) if isinstance(a, int) else a for a in args]) >= 0
        lacking = name == "tmpfile" and ctypes.get_errno() == 95  # as gVisor is
        assert worked == (mode == 0o755 and not lacking), (name, oct(mode), ctypes.get_errno())
os.mkdir("dir", 0o6755)
`

func TestNoJobLeavesASetuidOrSetgidFile(t *testing.T) {
	t.Parallel()
	p, _, _ := ownedProject(t)
	p.write(t, "probe.py", setIDProbe)
	_, q := start(t, rig.Options{Config: config("sh: " + shell + ", " + p.keys(true))})

	q.want(q.script("sh", "python3 probe.py && cp -p /bin/true copy && tar cf t.tar copy && tar xpf t.tar && ./copy"), api.JobSucceeded)

	rig.Check(t, filepath.Walk(p.dir, func(name string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
			t.Errorf("%s has the mode %s", name, info.Mode())
		}
		return err
	}))
}

func TestAProjectComesWithoutItsSubmounts(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	p := newProject(t)
	p.write(t, "sub/beneath", "")
	sub := filepath.Join(p.dir, "sub")
	rig.Check(t, syscall.Mount("tmpfs", sub, "tmpfs", 0, "size=64k"))
	t.Cleanup(func() { rig.Check(t, syscall.Unmount(sub, syscall.MNT_DETACH)) })
	p.write(t, "sub/mounted", "")
	_, q := start(t, rig.Options{Config: config("sh: " + shell + ", " + p.keys(false))})

	id := q.script("sh", "ls sub")

	// The kernel lets no user namespace uncover what a mount hides, so there the project cannot be mounted at all.
	if rig.GVisor() || strings.Contains(rig.Docker(t, "info", "--format", "{{.SecurityOptions}}"), "name=userns") {
		if job := q.want(id, api.JobFailed); job.StartedAt != nil || !strings.Contains(job.Reason, p.dir) {
			t.Errorf("job = %+v, want one that never started and names its project", job)
		}
		return
	}
	if job := q.want(id, api.JobSucceeded); job.Result.Stdout != "beneath\n" {
		t.Errorf("the job saw %q", job.Result.Stdout)
	}
}

func TestAProjectThatHoldsDockersSocketOrTheDaemonsStateIsRefused(t *testing.T) {
	t.Parallel()
	proxy, state := rig.NewDockerProxy(t), newProject(t)
	beside := state
	beside.dir = filepath.Dir(strings.TrimPrefix(proxy.Host, "unix://"))
	_, q := start(t, rig.Options{DockerHost: proxy.Host, StateDir: state.dir + "/state", Config: config(
		"docker: command: [true], "+beside.keys(false), "state: command: [true], "+state.keys(false),
	)})

	for _, kind := range []string{"docker", "state"} {
		_, err := q.SubmitJob(t.Context(), api.JobSpec{Kind: kind})
		rig.WantError(t, err, api.CodeUnenforceable, "no job may see")
	}
}

func TestBadArgumentsAreRefusedByNameAndNothingIsMade(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(t, "tools/hello.py", "import sys; print(sys.argv[1:])")
	rig.Check(t, os.Symlink(rig.Dir(t), p.dir+"/away"))
	d, q := start(t, rig.Options{Config: config(
		"report: command: [printf, '%s|'], options: {--out: path, -o: path, --node: name}, positionals: [path], "+p.keys(true),
		"tools: command: [python3, -B, -m, '{module}'], modules: {prefix: tools.*, rules: {tools.hello: {options: {-n: int}}}}, "+p.keys(false),
		"closed: command: [true], users: []",
	)})
	files := func() (names []string) {
		for _, dir := range []string{p.dir, d.StateDir} {
			rig.Check(t, filepath.WalkDir(dir, func(name string, _ fs.DirEntry, err error) error {
				names = append(names, name)
				return err
			}))
		}
		return names
	}
	before := files()
	refused := func(spec api.JobSpec, code api.Code, words string) {
		t.Helper()
		_, err := q.SubmitJob(t.Context(), spec)
		rig.WantError(t, err, code, words)
	}

	for _, test := range [][]string{
		{"--out", "--out", "/etc/x"}, {"--out", "--out=../x"}, {"--out", "--out", "~/x"}, {"args[0]", "~/x"}, {"-o ", "-o/etc/x"},
		{"--out", "--out", "away/x"}, {"--node", "--node", "a b"}, {"--node", "--node", "a\n"}, {"--other", "--other=a"},
	} {
		refused(api.JobSpec{Kind: "report", Args: test[1:]}, api.CodeInvalidRequest, test[0])
	}
	for _, module := range []string{"", "http.server", "pip", "tools..x", "tools", "tools.absent", "tools.__init__"} {
		refused(api.JobSpec{Kind: "tools", Module: module}, api.CodeInvalidRequest, "module")
	}
	refused(api.JobSpec{Kind: "nope"}, api.CodeInvalidRequest, "you may submit: report, tools")
	refused(api.JobSpec{Kind: "closed"}, api.CodeForbidden, "not open")
	refused(api.JobSpec{Kind: "report", Input: json.RawMessage("1")}, api.CodeInvalidRequest, "input")
	refused(api.JobSpec{Kind: "report", After: []string{"nobody"}}, api.CodeInvalidRequest, "after[0]")

	if after := files(); !slices.Equal(after, before) || len(d.Containers())+len(q.all())+len(d.Logged(api.EventSandboxCreated)) > 0 {
		t.Errorf("something was made; the files were %v and are %v", before, after)
	}
	text := q.submit(api.JobSpec{Kind: "report", Args: []string{"--out", "$(touch a)", "b; touch c"}})
	module := q.submit(api.JobSpec{Kind: "tools", Module: "tools.hello", Args: []string{"-n", "-3"}})
	for id, want := range map[string]string{text: "--out|$(touch a)|b; touch c|", module: "['-n', '-3']\n"} {
		if got := q.want(id, api.JobSucceeded).Result.Stdout; got != want {
			t.Errorf("the program got %q, want %q", got, want)
		}
	}
}

func TestALinkMadeWhileAJobWaitsIsFoundBeforeItsProgramStarts(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	_, q := start(t, rig.Options{Config: config(
		"sh: "+shell+", "+p.keys(true), "touch: command: [touch, ran], options: {--reference: path}, "+p.keys(true),
	)})
	first := q.script("sh", "until test -e go; do sleep 0.05; done; ln -s /tmp result")
	second := q.submit(api.JobSpec{Kind: "touch", Args: []string{"--reference", "result"}, After: []string{first}})

	p.write(t, "go", "")

	rig.WantOutcome(t, *q.want(second, api.JobFailed, "--reference", "symbolic link").Result, api.OutcomeStartFailed)
	if _, err := os.Stat(p.dir + "/ran"); err == nil {
		t.Error("the program ran")
	}
}

func TestACallerCannotHaveAJobWriteWhatTheNextOneRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.write(t, "tools/report.py", `import argparse, json, sys
open(sys.argv[3], "w").write(json.load(open(sys.argv[1])))`)
	_, q := start(t, rig.Options{Config: config(
		"report: command: [python3, -m, tools.report, '{input}'], options: {--out: path}, "+p.keys(true), "sh: "+shell+", "+p.keys(true),
	)})
	report := func(out string, after ...string) api.JobSpec {
		return api.JobSpec{Kind: "report", Args: []string{"--out", out}, Input: json.RawMessage(`"print(1)"`), After: after}
	}

	for _, out := range []string{"argparse.py", "tools/report.py"} {
		_, err := q.SubmitJob(t.Context(), report(out))
		rig.WantError(t, err, api.CodeInvalidRequest, "--out")
	}
	first := q.script("sh", "until test -e go; do sleep 0.05; done; ln -s argparse.py link; cp /bin/true helper")
	linked, program, plain := q.submit(report("link", first)), q.submit(report("helper", first)), q.submit(report("report.txt", first))
	p.write(t, "go", "")

	q.want(linked, api.JobFailed, "--out", "code")
	q.want(program, api.JobFailed, "--out", "code")
	if q.want(plain, api.JobSucceeded); p.read("report.txt") != "print(1)" || p.read("argparse.py") != "" {
		t.Errorf("the report holds %q, and argparse.py %q", p.read("report.txt"), p.read("argparse.py"))
	}
}
