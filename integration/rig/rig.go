// Package rig starts real daemons on real Docker for the tests and benchmarks.
// It is not a public API.
//
// Run them through make, or after eval "$(scripts/dev-env base toolchains data)".
package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Patience bounds a wait for something that must happen. It is generous, since
// a busy machine must not fail a test.
const Patience = 60 * time.Second

// binVariable names a directory that holds the built programs.
const binVariable = "SANDBOXD_TEST_BIN"

// Main runs a package's tests, having built the programs unless $SANDBOXD_TEST_BIN has them.
func Main(m *testing.M) int {
	if os.Getenv(binVariable) != "" {
		return m.Run()
	}
	dir, err := os.MkdirTemp("", "sandboxd-bin-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-o", dir+"/", "github.com/sandboxd/sandboxd/cmd/...")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	if build.Run() != nil || os.Chmod(dir, 0o755) != nil || os.Setenv(binVariable, dir) != nil {
		return 1
	}
	return m.Run()
}

// Program returns the path of sandboxd, sandboxctl or sandbox-agent.
func Program(name string) string { return filepath.Join(os.Getenv(binVariable), name) }

// Dir returns a new directory that every user can enter, with a path short enough for a socket.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "sbx")
	Check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	Check(t, os.Chmod(dir, 0o755))
	return dir
}

// Check ends the test if err is set.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until met says so, and ends the test if it never does.
func Eventually(t testing.TB, what string, met func() bool) {
	t.Helper()
	for deadline, pause := time.Now().Add(Patience), time.Millisecond; !met(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// NeedRoot skips a test that only root can set up.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
}

// NeedTool skips a test unless the host has the programs.
func NeedTool(t testing.TB, names ...string) {
	t.Helper()
	for _, name := range names {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("needs %s", name)
		}
	}
}

// Output runs a host program that must succeed, and returns its standard output, trimmed.
func Output(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", command, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// DockerCommand returns the docker command for the real engine. It never pulls: in a public
// registry, the name of an image that is missing here could be anybody's.
func DockerCommand(args ...string) *exec.Cmd {
	verb := 0
	if args[0] == "container" {
		verb = 1
	}
	if args[verb] == "run" || args[verb] == "create" {
		args = slices.Insert(slices.Clone(args), verb+1, "--pull=never")
	}
	return exec.Command("docker", args...)
}

// Docker runs a [DockerCommand] that must succeed.
func Docker(t testing.TB, args ...string) string {
	t.Helper()
	return Output(t, DockerCommand(args...))
}

// Background starts a host program that is killed when the test ends.
func Background(t testing.TB, command *exec.Cmd) {
	t.Helper()
	dieWithUs(command)
	Check(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
}
