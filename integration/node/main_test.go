//go:build integration

// Package node_test covers the Node client against the real daemon.
package node_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

const source = "../../client/node"

const config = `
quotas: {sandboxes_per_tenant: 1, disk_floor: 16MiB}
profiles:
  default: {pool: 0, images: [sandboxd/data]}
  reused: {pool: 1, reuse: owner}
  dev: {pool: 0, max_limits: {disk: 2GiB}, disk_quota: policed, allow_root: true, allow_debug: true}
kinds:
  report: {command: [cat, "{input}"]}
  sleep: {command: [sleep, "600"]}
`

// app is a folder outside the checkout that holds nothing but the installed tarball.
var app string

func TestMain(m *testing.M) {
	var err error
	if app, err = os.MkdirTemp("", "sandboxd-node-"); err != nil {
		panic(err)
	}
	status := rig.Main(m)
	_ = os.RemoveAll(app)
	os.Exit(status)
}

// install builds the package too. It is offline, so a dependency that crept in would fail it.
var install = sync.OnceValue(func() error {
	script := exec.Command("sh", "-ec", `
		../../scripts/node-deps
		npm pack --silent --pack-destination "$0"
		cd "$0"
		chmod 755 .
		echo '{"type": "module"}' >package.json
		npm install --offline --no-audit --no-fund --cache "$0/cache" ./sandboxd-*.tgz
		chmod -R a+rX node_modules package.json`, app)
	script.Dir = source
	if out, err := script.CombinedOutput(); err != nil {
		return fmt.Errorf("install the package: %w\n%s", err, out)
	}
	return nil
})

func prepare(t *testing.T) {
	t.Parallel()
	rig.NeedTool(t, "node", "npm")
	if rig.Output(t, exec.Command("node", "-p", "parseInt(process.versions.node) < 20")) == "true" {
		t.Skip("needs Node 20 or later")
	}
	rig.Check(t, install())
}

// node returns Node in the app's folder, with only those variables. It is killed if it hangs.
func node(t *testing.T, variables []string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), 4*rig.Patience)
	t.Cleanup(cancel)
	command := exec.CommandContext(ctx, "node", args...)
	// Whatever the developer has set, the agent sends no traces anywhere.
	command.Dir, command.Env = app, append([]string{}, variables...)
	return command
}

// script is node for a module that has Client, and the rest of the package as sandboxd.
func script(t *testing.T, variables []string, code string) *exec.Cmd {
	return node(t, variables, "--input-type=module", "--eval", `import * as sandboxd from "sandboxd"; const { Client } = sandboxd;`+code)
}

func TestClientKeepsItsPromisesOnEveryRoute(t *testing.T) {
	prepare(t)
	d := rig.Start(t, rig.Options{Config: config, Listen: true})
	suite, err := filepath.Abs(source + "/test/all.js")
	rig.Check(t, err)
	variables := slices.Concat(d.Listener.TestVariables(), d.Variables, rig.RuntimeVariables())
	d.WantEveryRouteUsed(func() {
		rig.WantText(t, rig.Output(t, node(t, variables, "--test-reporter=tap", suite)), "\nok 1 ", "# fail 0", "# cancelled 0", "# skipped 0")
	})
}
