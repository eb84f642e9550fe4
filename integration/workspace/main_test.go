//go:build integration

// Package workspace_test covers files, snapshots, processes, ports and claims, on real Docker.
package workspace_test

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// bench is a daemon and one of its sandboxes.
type bench struct {
	*rig.Caller
	daemon *rig.Daemon
	box    rig.Box
	t      *testing.T
	ctx    context.Context
}

func newBench(t *testing.T, spec api.Spec) bench {
	t.Helper()
	d := rig.Start(t, rig.Options{})
	return bench{daemon: d, box: d.Box(spec)}.in(t)
}

func (b bench) in(t *testing.T) bench {
	ctx, cancel := context.WithTimeout(t.Context(), 3*rig.Patience)
	t.Cleanup(cancel)
	return bench{b.daemon.In(t), b.daemon, b.box.In(t), t, ctx}
}

// each runs checks in turn on the one sandbox, each under its function's name.
func (b bench) each(checks ...func(*testing.T, bench)) {
	for _, check := range checks {
		name := runtime.FuncForPC(reflect.ValueOf(check).Pointer()).Name()
		b.t.Run(name[strings.LastIndexByte(name, '.')+1:], func(t *testing.T) { check(t, b.in(t)) })
	}
}

func (b bench) route(rest string) string { return "/v1/sandboxes/" + b.box.ID + rest }

func (b bench) tryPut(name, content string) error {
	_, err := b.WriteFile(b.ctx, b.box.ID, name, "", strings.NewReader(content))
	return err
}

func (b bench) put(name, content string) {
	b.t.Helper()
	rig.Check(b.t, b.tryPut(name, content))
}

func (b bench) tryGet(name string, options client.ReadOptions) (string, error) {
	file, err := b.ReadFile(b.ctx, b.box.ID, name, options)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content), err
}

func (b bench) get(name string) string {
	b.t.Helper()
	content, err := b.tryGet(name, client.ReadOptions{})
	rig.Check(b.t, err)
	return content
}

// wantRaw sends a request as curl would, and checks the status and words of the reply.
func (b bench) wantRaw(method, target, body string, status int, words ...string) string {
	b.t.Helper()
	got, reply := b.Raw(method, target, body)
	if got != status {
		b.t.Errorf("%s %s = %d %.300s, want %d", method, target, got, reply, status)
	}
	rig.WantText(b.t, reply, words...)
	return reply
}

func want[T any](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if !reflect.DeepEqual(got, wanted) {
		t.Errorf("%s = %.1000s, want %.1000s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", wanted))
	}
}

// noise is the same incompressible bytes at each call.
func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func noiseText(size int64) string {
	text, _ := io.ReadAll(noise(size))
	return string(text)
}

// onHost runs a script in dir, and returns its exact output.
func onHost(t *testing.T, dir, script string) string {
	t.Helper()
	var stderr bytes.Buffer
	command := exec.Command("sh", "-ec", "umask 022; "+script)
	command.Dir, command.Stderr = dir, &stderr
	command.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_SYSTEM=/dev/null")
	out, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &stderr)
	}
	return string(out)
}

// repository makes a git repository with tests, links, a script and awkward names.
func repository(t *testing.T) string {
	t.Helper()
	rig.NeedTool(t, "git")
	dir := t.TempDir()
	onHost(t, dir, `
		long=$(printf 'long%.0s' $(seq 40))
		mkdir v2 "$long"; echo hello >README; echo 2 >v2/n; echo é >"$long/naïve file.txt"
		ln -s v2 cur; ln -s nowhere dangling
		printf '#!/bin/sh\necho ran\n' >run.sh; chmod 755 run.sh
		echo __pycache__ >.gitignore
		printf 'import unittest\nclass T(unittest.TestCase):\n  def test_n(self): self.assertEqual(open("cur/n").read(), "2\\n")\n' >test_n.py
		git init -q .; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm first`)
	return dir
}

// survey prints a tree's names, types, link targets, execute bits and contents.
const survey = `export LC_ALL=C
	find . -mindepth 1 -name .git -prune -o -printf '%p %y %l\n' | sort
	find . -name .git -prune -o -type f -perm -100 -print | sort
	find . -name .git -prune -o -type f -exec sha256sum {} + | sort`

// tarOf makes an archive of regular files, from names and contents in turn.
func tarOf(t *testing.T, pairs ...string) string {
	t.Helper()
	var archive strings.Builder
	out := tar.NewWriter(&archive)
	for pair := range slices.Chunk(pairs, 2) {
		rig.Check(t, out.WriteHeader(&tar.Header{Name: pair[0], Size: int64(len(pair[1])), Mode: 0o644}))
		_, err := io.WriteString(out, pair[1])
		rig.Check(t, err)
	}
	rig.Check(t, out.Close())
	return archive.String()
}

// halfSent starts an upload, and returns once the first half of content has been
// taken. hangUp cuts it there, and returns the upload's error.
func halfSent(t *testing.T, content string, upload func(io.Reader) error) (hangUp func() error) {
	t.Helper()
	reader, writer := io.Pipe()
	outcome := make(chan error, 1)
	go func() {
		outcome <- upload(reader)
		_ = reader.Close()
	}()
	_, err := io.WriteString(writer, content[:len(content)/2])
	rig.Check(t, err)
	return func() error {
		writer.CloseWithError(errors.New("hung up"))
		return <-outcome
	}
}
