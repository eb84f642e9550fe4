//go:build integration

// Package manual_test holds the manual to the product.
package manual_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/client/places"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// examples returns a page's code blocks in one language.
func examples(t *testing.T, page, language string) (texts []string) {
	for _, block := range blocksOf(readPage(t, page)) {
		if block.language == language {
			texts = append(texts, block.text)
		}
	}
	return texts
}

// project is the directory of the reader whom the examples have in mind.
const project = `
mkdir -p src data out build
printf 'all:\n\tmkdir -p dist && echo built >dist/app\ntest:\n\t@echo tests passed\n' | tee Makefile >src/Makefile
echo 'echo ran' >run.sh
echo log >build/log
echo {} >settings.json
echo 'open("summary.csv", "w").write("n")' >load.py
echo '{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [{"cell_type": "code", "metadata": {}, "source": "1+1", "outputs": []}]}' >report.ipynb
git init -q && git add . && git -c user.name=a -c user.email=a@b.test commit -qm first
curl() { command curl --fail-with-body "$@"; }
`

// The pages that are left out install or run the service, which the guest's tests do, or have tests of their own.
func TestShellExamplesRun(t *testing.T) {
	rig.NeedTool(t, "curl", "git", "redis-server")
	for _, c := range []struct {
		page  string
		skip  int            // blocks at the top
		after map[int]string // what the reader has done meanwhile, by the block before
		want  []string
	}{
		{page: "README.md", skip: 1, want: []string{"42\n", `"stdout":"hello\n"`}},
		{page: "docs/api.md", want: []string{`"stdout":"hello\n"`, `"stdout":"42\n"`, `"container_removed"`}},
		{page: "docs/cli.md", after: map[int]string{0: "cat results/dist/app; sandboxctl create --name build; sandboxctl cp src/. build:"},
			want: []string{"42\n", "tests passed\n", "built\n"}},
		{page: "docs/workspaces.md", after: map[int]string{0: "sandboxctl exec dev -- touch out.csv"},
			want: []string{`"mode":"0755"`, `"content_base64":"YQpiCg=="`, "Ran 0 tests"}},
		{page: "docs/templates.md", want: []string{`"stdout":"prepared\n"`, `"stdout":"yesterday\n"`}},
		{page: "docs/cells.md", after: map[int]string{1: "cat done.ipynb summary.csv"}, want: []string{`"result":["2"]`, "42\n", "execute_result"}},
		{page: "docs/jobs.md", want: []string{"/tmp/input.json --node n1 --out out/n1.pdf"}},
	} {
		t.Run(c.page, func(t *testing.T) {
			t.Parallel()
			redis := filepath.Join(rig.Dir(t), "redis")
			rig.Background(t, exec.Command("redis-server", "--port", "0", "--unixsocket", redis, "--save", ""))
			d := rig.Start(t, rig.Options{Config: "{snapshots: {redis: 'unix://" + redis + "'}, " +
				fmt.Sprintf("kinds: {report: {command: [echo, '{input}'], users: [%d], project: {path: %s}, options: {--node: name, --out: path}}}, ", os.Getuid(), rig.Dir(t)) +
				"profiles: {default: {pool: 0, image: sandboxd/toolchains, images: [sandboxd/data], network: {allow: [mirror.example.com]}}}}"})
			rig.Eventually(t, "Redis listens", func() bool {
				_, err := os.Stat(redis)
				return err == nil
			})
			script := project
			for i, block := range examples(t, c.page, "sh")[c.skip:] {
				script += strings.ReplaceAll(block, places.SystemSocket, d.SocketPath) + c.after[i] + "\n"
			}

			shell := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", patiently(script))
			shell.Dir = t.TempDir()
			shell.Env = append(d.Ctl().Env, "PATH="+filepath.Dir(rig.Program("sandboxctl"))+":"+os.Getenv("PATH"))

			rig.WantText(t, rig.Output(t, shell), c.want...)
		})
	}
}

func TestConfigurationExamplesAreValid(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob("../../docs/*.md")
	rig.Check(t, err)
	listener := rig.NewListener(t, t.TempDir())
	ownFiles := strings.NewReplacer("/etc/sandboxd/tls.crt", listener.CAFile, "/etc/sandboxd/tls.key", listener.CAFile+".key")
	checked := 0
	for _, page := range pages {
		for _, block := range examples(t, "docs/"+filepath.Base(page), "yaml") {
			if strings.HasPrefix(block, "network:") { // a part of a profile
				block = "profiles:\n example:\n  " + strings.ReplaceAll(block, "\n", "\n  ")
			}
			file := filepath.Join(t.TempDir(), filepath.Base(page)+".yaml")
			rig.Check(t, os.WriteFile(file, []byte(ownFiles.Replace(block)), 0o600))
			rig.WantText(t, rig.Output(t, exec.Command(rig.Program("sandboxd"), "check-config", file)), "valid")
			checked++
		}
	}
	if checked == 0 {
		t.Error("no example was found")
	}
}
