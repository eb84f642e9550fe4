//go:build integration

package cli_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAFailureForWantOfANetworkSaysHowToAskForOne(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: `
profiles:
  default: {pool: 0, network: {allow: [pkg.test]}}
  closed: {pool: 0}
kinds:
  fetch: {command: [curl, -sS, "http://pkg.test/"]}
`})
	d.Box(api.Spec{Name: "box", Image: "sandboxd/data"})
	d.Box(api.Spec{Name: "online", Network: api.Network{Mode: api.NetworkAllowlist}})
	const (
		permitted = `the sandbox has no network, but the profile "default" permits one; `
		again     = permitted + "run it again with --network allowlist to reach pkg.test"
		create    = permitted + "create one with --network allowlist to reach pkg.test"
		lookUp    = "import socket; socket.gethostbyname('pkg.test')"
	)
	dir := hostTree(t, map[string]string{
		"cell.py":    lookUp,
		"book.ipynb": `{"nbformat": 4, "cells": [{"cell_type": "code", "source": "` + lookUp + `"}]}`,
	})
	cell := filepath.Join(dir, "cell.py")

	for _, c := range []struct {
		line   string
		status int
		advice string // none if empty
	}{
		{"run|curl|-s|http://pkg.test/", 6, again},
		{"run|python3|-c|" + lookUp, 1, again},
		{"run|--profile=closed|--json|-i|python3|-c|" + lookUp, 1, `the sandbox has no network, and the profile "closed" permits none`},
		{"exec|box|python3|-c|" + lookUp, 1, create},
		{"exec|-i|box|python3|-c|" + lookUp, 1, create},
		{"exec|-t|box|python3|-c|" + lookUp, 1, create},
		{"exec|--json|box|python3|-c|" + lookUp, 1, create},
		{"cell|" + cell, 1, again},
		{"cell|--in=box|" + cell, 1, create},
		{"notebook|run|--in=box|-o-|" + filepath.Join(dir, "book.ipynb"), 1, create},
		{"job|submit|--wait|fetch", 6, permitted + "an admin can give the job's kind `network: allowlist`"},

		{"exec|box|false", 1, ""},
		{"exec|box|sh|-c|curl -sS http://pkg.test/; true", 0, ""},
		{"exec|box|curl|-sS|http://localhost:9/", 7, ""},
		{"exec|online|sh|-c|echo Could not resolve host; exit 6", 6, ""},
		{"run|--network=allowlist|sh|-c|echo Could not resolve host; exit 6", 6, ""},
	} {
		ended := ctl(t, d.Caller, strings.Split(c.line, "|")...).wants(c.status, c.advice)
		if strings.Contains(ended.stdout, "no network") || c.advice == "" && strings.Contains(ended.stderr, "sandboxctl:") {
			t.Errorf("%s printed %q, and on stderr %q", c.line, ended.stdout, ended.stderr)
		}
	}

	// The advice works: with that flag, the listed name resolves.
	ctl(t, d.Caller, "run", "--network", "allowlist", "python3", "-c", lookUp).prints("")
}
