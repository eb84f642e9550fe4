//go:build integration

package python_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestTheClientPassesItsOwnTestsWhichUseEveryRoute(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: config, Listen: true})
	suite := python(t, d, "-m", "pytest", "--quiet", "--tb=short", "--basetemp", rig.Dir(t), inCheckout(t, "client/python/tests"))
	suite.Env = append(suite.Env, d.Listener.TestVariables()...)
	suite.Env = append(suite.Env, rig.RuntimeVariables()...)
	d.WantEveryRouteUsed(func() { t.Log(rig.Output(t, suite)) })
	d.Reload(rig.NoPool) // the profile for reuse needs a pool, which keeps a container
	d.AwaitNoContainers()
}

func TestTheWheelRunsACommandOutsideTheCheckout(t *testing.T) {
	t.Parallel()
	d, dir := rig.Start(t, rig.Options{}), rig.Dir(t)
	run := func(program string, args ...string) string {
		cmd := command(t, d, program, args...)
		cmd.Dir = dir
		return rig.Output(t, cmd)
	}
	// The system's packages stand in for an index: they have flit, pip and httpx.
	run(inCheckout(t, "scripts/python"), "-m", "venv", "--without-pip", "--system-site-packages", "venv")
	own := filepath.Join(dir, "venv/bin/python")
	run(own, "-m", "pip", "wheel", "--no-index", "--no-deps", "--no-build-isolation", inCheckout(t, "client/python"))
	run(own, "-m", "pip", "install", "--no-index", "--find-links", ".", "sandboxd")

	out := run(own, "-c", `
import importlib.metadata, importlib.resources, sandboxd
print(sandboxd.__file__)
print("typed:", importlib.resources.files(sandboxd).joinpath("py.typed").is_file())
print(importlib.metadata.entry_points(group="aiq.sandbox_providers")["sandboxd"].value)
with sandboxd.Sandbox() as sb:
    print(sb.exec("echo $((6 * 7)) as $(whoami)").stdout)`)

	rig.WantText(t, out, dir+"/venv/", "typed: True", "sandboxd.aiq:SandboxdProvider", "42 as sandbox")
}

func TestTheExamplesPrintWhatTheirCommentsSay(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: config})
	page, err := os.ReadFile(inCheckout(t, "docs/python.md"))
	rig.Check(t, err)
	examples := regexp.MustCompile("(?s)```python\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(examples) == 0 {
		t.Fatal("the page has no examples")
	}
	promise := regexp.MustCompile(`(?m)print\(.*\)  # (.*)$`)
	for _, example := range examples {
		var want []string
		for _, line := range promise.FindAllStringSubmatch(example[1], -1) {
			want = append(want, line[1])
		}
		cmd := python(t, d, "-c", example[1])
		cmd.Dir = rig.Dir(t)
		if got := rig.Output(t, cmd); got != strings.Join(want, "\n") {
			t.Errorf("%s\nprinted %q, want %q", example[1], got, want)
		}
	}
}

func TestARestartInMidCommandRaisesTheTerminalError(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Daemon){"stop": (*rig.Daemon).Stop, "kill": (*rig.Daemon).Kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := rig.Start(t, rig.Options{})
			var out bytes.Buffer
			script := python(t, d, "testdata/interrupted.py")
			script.Stdout, script.Stderr = &out, &out
			rig.Background(t, script)
			rig.Eventually(t, "all four commands run", func() bool {
				begun, _ := d.Glob(t.Context(), "busy", "begun.*")
				return len(begun) == 4
			})

			end(d)
			d.Launch()

			if err := script.Wait(); err != nil || out.String() != strings.Repeat("terminal\n", 4) {
				t.Errorf("the script ended with %v, and printed:\n%s", err, &out)
			}
		})
	}
}

func TestAIQLearnsOfARemovalThatDockerRefused(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	d.Box(api.Spec{}).Delete() // an image's first start removes a container too
	proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if r.Method == http.MethodDelete {
			http.Error(w, `{"message": "device or resource busy"}`, http.StatusInternalServerError)
		} else {
			engine.ServeHTTP(w, r)
		}
	})

	rig.WantText(t, rig.Output(t, python(t, d, "testdata/cleanup.py")), "session_close_failed")

	proxy.Use(nil)
	d.AwaitNoContainers()
}
