package jobs

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/kinds"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func check(t interface{ Fatal(...any) }, errs ...error) {
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func kindIn(dir string) *kinds.Kind {
	return &kinds.Kind{Command: []string{"x"}, Project: &kinds.Project{Project: policy.Project{Project: api.Project{Path: dir}}}, Arguments: kinds.Arguments{UndeclaredArePaths: true}}
}

func admits(kind *kinds.Kind, module string, args ...string) error {
	invocation, err := kind.Invoke(module, args)
	if err != nil {
		return err
	}
	return invocation.CheckFiles(hostLookup(kind.Project))
}

// The kernel is the judge: each accepted path is written to, and nothing may appear outside.
func TestNoAcceptedPathLeavesTheProject(t *testing.T) {
	check(t, flag.Set("rapid.seed", "7"), flag.Set("rapid.nofailfile", "true"))
	paths := func(most int, parts ...string) *rapid.Generator[string] {
		return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(parts), 1, most), func(parts []string) string { return strings.Join(parts, "/") })
	}
	var accepted, refused int
	rapid.Check(t, func(r *rapid.T) {
		// Deep enough that no chain of links climbs out of the test's own directory.
		top := config.RealPath(t.TempDir())
		parent := top + strings.Repeat("/up", 24)
		project := parent + "/project"
		check(r, os.MkdirAll(project+"/a/a", 0o755), os.Mkdir(parent+"/a", 0o755))
		for _, link := range []string{"x", "y", "a/x", "a/a/y"} {
			target := paths(3, "a", "x", "y", "..", "..", ".", "new", "project").Draw(r, link)
			check(r, os.Symlink(rapid.SampledFrom([]string{"", "", "", parent + "/"}).Draw(r, "start")+target, project+"/"+link))
		}
		for _, value := range rapid.SliceOfN(paths(4, "a", "a", "x", "y", "new", ".", "..", "", "~", "/project"), 20, 20).Draw(r, "values") {
			if admits(kindIn(project), "", "--out="+value) != nil {
				refused++
				continue
			}
			onHost, inside := strings.CutPrefix(filepath.Clean(policy.Absolute(api.ProjectDir, value)), api.ProjectDir)
			if accepted++; !inside {
				r.Fatalf("%q was accepted", value)
			}
			_ = os.MkdirAll(filepath.Dir(project+onHost), 0o755)
			_ = os.WriteFile(project+onHost, nil, 0o644)
			if where, err := filepath.EvalSymlinks(project + onHost); err == nil && !policy.Within(project, where) {
				r.Fatalf("%q was accepted, and leads to %s", value, where)
			}
		}
	})
	if accepted < 200 || refused < 200 {
		t.Errorf("%d were accepted and %d refused, which shows too little", accepted, refused)
	}
}

func TestLinksAreFollowedAsTheSandboxWouldFollowThem(t *testing.T) {
	dir := t.TempDir()
	check(t, os.MkdirAll(dir+"/tools/sub/dir.py", 0o755), os.WriteFile(dir+"/tools/sub/real.py", nil, 0o644), os.WriteFile(dir+"/other.py", nil, 0o644))
	for link, target := range map[string]string{
		"in": "tools/sub", "absolute": "/project/tools", "dangling": "not/yet", "tools/same.py": "sub/real.py", "tools/out.py": "../other.py",
		"host": dir, "top": "/", "loop": "loop", "later": "not/../../yet", "bytes": "\xff",
	} {
		check(t, os.Symlink(target, dir+"/"+link))
	}
	kind := kindIn(dir)
	for value, want := range map[string]bool{
		"in/new/deep": true, "absolute/sub": true, "dangling": true, "/project": true, "other.py": true,
		"host/x": false, "top": false, "loop": false, "later": false, "bytes": false, "other.py/x": false,
	} {
		if err := admits(kind, "", value); (err == nil) != want {
			t.Errorf("%s: error = %v", value, err)
		}
	}
	kind.Modules = &kinds.Modules{Package: "tools", Dir: "/project/tools"}
	for module, want := range map[string]bool{"tools.sub.real": true, "tools.same": true, "tools.out": false, "tools.sub": false, "tools.sub.dir": false} {
		if err := admits(kind, module); (err == nil) != want {
			t.Errorf("%s: error = %v", module, err)
		}
	}
}

func TestWhatCannotBeReadPassesAtSubmitAndNeverAtTheStart(t *testing.T) {
	kind := kindIn(t.TempDir() + "/unseen")
	invocation, err := kind.Invoke("", []string{"--hunter2=a"})
	check(t, err, invocation.PreviewFiles(hostLookup(kind.Project)))

	if err := invocation.CheckFiles(hostLookup(kind.Project)); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("error = %v, want one that quotes nothing", err)
	}
	broken := errors.New("the link broke")
	if err := invocation.CheckFiles(func(string) (api.Entry, error) { return api.Entry{}, broken }); !errors.Is(err, broken) {
		t.Errorf("error = %v, want the lookup's", err)
	}
}

func TestNoPathNamesWhatALaterJobWouldRun(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(dir+"/tools", 0o755), os.Mkdir(dir+"/out", 0o755), os.WriteFile(dir+"/helper", nil, 0o755), os.WriteFile(dir+"/old.csv", nil, 0o644))
	for link, target := range map[string]string{
		"alias": "tools", "later": "json/__init__.py", "csv.py": "old.csv", "tools/report.py": "../real", "out/up": "..", "results": "out",
	} {
		check(t, os.Symlink(target, dir+"/"+link))
	}
	loaded, err := config.Parse(fmt.Sprintf(`kinds:
  report: &base {users: [], undeclared: path, command: [python3, -m, tools.report, "{input}"], project: {path: %[1]s, writable: true, user: "5:5"}}
  inner: {<<: *base, command: [x], project: {path: %[1]s-2/in, writable: true, user: "5:5"}}
  outer: {<<: *base, command: [awk, -f, in/sum], project: {path: %[1]s-2}}
  reader: {<<: *base, command: [bash, steps/run, --rules=rules.txt, out], project: {path: %[1]s}}
  picker: {<<: *base, command: [python3, -m, "{module}"], modules: {prefix: lib.*}, project: {path: %[1]s}}`, dir))
	check(t, err, os.MkdirAll(dir+"-2/in", 0o755))

	for name, paths := range map[string]struct{ accepted, refused string }{
		"report": {
			"report.pdf old.csv out out/a/b.nii.gz model.pth toolshed/a steps/log python3 . ./out//x",
			"argparse.py ./argparse.py/ argparse.pyc A.PY json/__init__.py __pycache__/a _json.abi3.so libz.so.1 a.dist-info/entry_points.txt " +
				"venv/lib/site-packages/a.pth node_modules/a Makefile a.sh .git/hooks/pre-push .Rprofile helper later csv.py " +
				"tools tools/report.py /project/tools/page.html alias/page.html real steps/run rules.txt lib/page.html",
		},
		"inner":  {"a tools/a", "sum"},
		"reader": {"argparse.py tools/report.py helper", ""},
	} {
		for want, values := range map[bool]string{true: paths.accepted, false: paths.refused} {
			for value := range strings.FieldsSeq(values) {
				if err := admits(loaded.Kinds[name], "", "--out", value); (err == nil) != want {
					t.Errorf("%s --out %s: error = %v", name, value, err)
				}
			}
		}
	}
}
