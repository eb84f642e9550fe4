//go:build integration

// Package cli_test covers sandboxctl, against real daemons on real Docker.
package cli_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// ending is how one call of sandboxctl ended.
type ending struct {
	t              *testing.T
	args           []string
	status         int
	stdout, stderr string
}

func ctl(t *testing.T, caller *rig.Caller, args ...string) ending {
	t.Helper()
	return finish(t, caller.Ctl(args...))
}

func finish(t *testing.T, command *exec.Cmd) ending {
	t.Helper()
	var stdout, stderr strings.Builder
	command.Stdout, command.Stderr = &stdout, &stderr
	rig.Check(t, command.Start())
	await(t, command)
	return ending{t, command.Args[1:], command.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// await waits for a started command, and ends the test if it hangs.
func await(t *testing.T, command *exec.Cmd) syscall.WaitStatus {
	t.Helper()
	watchdog := time.AfterFunc(2*rig.Patience, func() { _ = command.Process.Kill() })
	err := command.Wait()
	if !watchdog.Stop() {
		t.Fatalf("%s never ended", command)
	}
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		rig.Check(t, err)
	}
	return command.ProcessState.Sys().(syscall.WaitStatus)
}

// wants ends the test on another status, and fails it unless stderr holds each of the words.
func (e ending) wants(status int, words ...string) ending {
	e.t.Helper()
	if e.status != status {
		e.t.Fatalf("sandboxctl %q exited with %d, want %d\nstdout: %.2000s\nstderr: %.2000s", e.args, e.status, status, e.stdout, e.stderr)
	}
	rig.WantText(e.t, e.stderr, words...)
	return e
}

// prints fails the test unless the call succeeded with exactly this output, and nothing on stderr.
func (e ending) prints(stdout string) {
	e.t.Helper()
	if e.wants(0); e.stdout != stdout || e.stderr != "" {
		e.t.Errorf("sandboxctl %q printed %.2000q and on stderr %.2000q, want %.2000q alone", e.args, e.stdout, e.stderr, stdout)
	}
}

func decode[T any](e ending) (value T) {
	e.t.Helper()
	rig.Check(e.t, json.Unmarshal([]byte(e.stdout), &value))
	return value
}

// live is a sandboxctl that is still running.
type live struct {
	*exec.Cmd
	t      *testing.T
	stdout *os.File
	lines  *bufio.Reader
	stderr *strings.Builder // read it only after await
}

func start(t *testing.T, command *exec.Cmd) live {
	t.Helper()
	reader, writer, err := os.Pipe()
	rig.Check(t, err)
	defer writer.Close()
	t.Cleanup(func() { _ = reader.Close() })
	l := live{command, t, reader, bufio.NewReader(reader), new(strings.Builder)}
	command.Stdout, command.Stderr = writer, l.stderr
	rig.Background(t, command)
	return l
}

func (l live) line() string {
	l.t.Helper()
	rig.Check(l.t, l.stdout.SetReadDeadline(time.Now().Add(rig.Patience)))
	line, err := l.lines.ReadString('\n')
	if err != nil {
		_ = l.Process.Kill()
		await(l.t, l.Cmd)
		l.t.Fatalf("%s gave no line: %v\n%s", l.Cmd, err, l.stderr)
	}
	return strings.TrimSpace(line)
}

// idlePipe is a standard input that stays open and never has anything to read.
func idlePipe(t *testing.T) *os.File {
	t.Helper()
	reader, writer, err := os.Pipe()
	rig.Check(t, err)
	t.Cleanup(func() { _, _ = reader.Close(), writer.Close() })
	return reader
}

// hostTree makes a directory that holds the files.
func hostTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		rig.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		rig.Check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func wantFile(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("%s holds %.200q (%v), want %.200q", path, got, err, want)
	}
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 {
		t.Errorf("%s holds %v (%v), want nothing", dir, entries, err)
	}
}

// sharing starts one daemon and one sandbox, and returns what runs a subtest on them.
func sharing(t *testing.T) func(name string, test func(*testing.T, *rig.Caller, rig.Box)) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{Name: "box"})
	return func(name string, test func(*testing.T, *rig.Caller, rig.Box)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, d.In(t), box.In(t))
		})
	}
}
