//go:build integration

package mcp_test

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestTheModelIsToldTrulyWhoItIs(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: `
quotas: {disk_floor: 16MiB}
profiles:
  default: {pool: 0, max_limits: {disk: 1GiB}, disk_quota: policed, allow_root: true, allow_debug: true}
  dev: {pool: 0, limits: {disk: 128MiB}, disk_quota: policed, allow_root: true, user: root}
`})
	for _, c := range []struct {
		line   string
		root   bool
		told   []string
		refuse string
	}{
		{"mcp", false, []string{"You are not root"}, "--as root --disk SIZE]"},
		{"mcp --disk=64m --as=root --debug", true, []string{"You are root", "room for 64MiB; past that", "Debuggers"}, ""},
		{"mcp --profile=dev", true, []string{"You are root", "room for 128MiB"}, ""},
		{"mcp --profile=dev --as=sandbox", false, []string{"You are not root", "room for 128MiB"}, "Permission denied"},
	} {
		s := connect(t, d, strings.Fields(c.line)...)
		rig.WantText(t, s.InitializeResult().Instructions, c.told...)
		for tool, err := range s.Tools(t.Context(), nil) {
			rig.Check(t, err)
			if tool.Name == "run_command" {
				rig.WantText(t, tool.Description, c.told...)
			}
		}
		// gVisor complains of a directory's mode before its mount, so on a read-only root it takes one that is open to all.
		s.call(!c.root, "run_command", args{"command": "touch " + rig.ByRuntime("", "/var/tmp/a ") + "/etc/a"}, c.refuse)
		s.call(!c.root, "write_file", args{"path": "/etc/b", "content": "b"})
	}
}
