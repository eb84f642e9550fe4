//go:build integration

package mcp_test

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestTheModelIsToldWhenItsCodeWantedANetwork(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, network: {allow: [pkg.test]}}}"})
	s := connect(t, d, "mcp", "--image", "sandboxd/data")
	const advice = "the sandbox has no network, but the profile \"default\" permits one; " +
		"only the user can add one, by starting `sandboxctl mcp` with --network allowlist to reach pkg.test]"

	s.fails("run_command", args{"command": "curl -s http://pkg.test/"}, "[exit code 6; "+advice)
	s.fails("run_cell", args{"code": "import socket; socket.gethostbyname('pkg.test')"}, "gaierror", "["+advice)

	for _, quiet := range []reply{
		s.fails("run_command", args{"command": "false"}),
		s.fails("run_cell", args{"code": "1 / 0"}),
		s.works("run_cell", args{"code": "print('Could not resolve host')"}),
	} {
		if strings.Contains(quiet.text, "network") {
			t.Errorf("needless advice: %s", quiet.text)
		}
	}
}
