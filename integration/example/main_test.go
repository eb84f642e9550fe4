//go:build integration

// Package example_test covers docs/go.md: its program, and the web backend in client/example.
package example_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// documented returns what the pattern's group matches on the page.
func documented(t *testing.T, pattern string) string {
	page, err := os.ReadFile("../../docs/go.md")
	rig.Check(t, err)
	match := regexp.MustCompile(pattern).FindSubmatch(page)
	if match == nil {
		t.Fatalf("the page has nothing like %s", pattern)
	}
	return string(match[1])
}

func build(t *testing.T, source string) string {
	program := filepath.Join(rig.Dir(t), "program")
	command := exec.Command("go", "build", "-o", program, source)
	command.Env = append(os.Environ(), "CGO_ENABLED=0") // as the rig builds, so that its cache serves
	rig.Output(t, command)
	return program
}

func TestDocumentedProgramRuns(t *testing.T) {
	t.Parallel()
	d, source := rig.Start(t, rig.Options{}), filepath.Join(rig.Dir(t), "main.go")
	rig.Check(t, os.WriteFile(source, []byte(documented(t, "(?s)```go\n(.*?)```")), 0o644))
	program := exec.Command(build(t, source))
	program.Env = []string{"SANDBOXD_SOCKET=" + d.SocketPath}
	if got, want := rig.Output(t, program), documented(t, "// => (.*)"); got != want {
		t.Errorf("it printed %q, want %q", got, want)
	}
	d.AwaitNoContainers()
}
