package config

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

func TestALikelySlipGivesOneWarning(t *testing.T) {
	network := func(text string) string { return "profiles:\n  a:\n    network: {" + text + "}" }
	for text, want := range map[string]string{
		"profiles:\n  Default: {}": "line 2: profiles.Default: a request that names no profile",
		"profiles:\n  DEFAULT: {}": "line 2: profiles.DEFAULT: a request that names no profile",

		network("allow: [a.test], hosts: {a.test: 127.0.0.1}"):             "line 3: profiles.a.network.hosts.a.test: 127.0.0.1 is not a public address",
		network("allow: [a.test, 0.0.0.0/0], hosts: {a.test: 10.1.0.7}"):   "add 10.1.0.7/32 to network.allow",
		network("allow: [a.test, 10.2.0.0/16], hosts: {a.test: 10.1.0.7}"): "add 10.1.0.7/32 to network.allow",
		network("allow_open: true, hosts: {a.test: '::1'}"):                "add ::1/128 to network.allow",

		"quotas:\n  memory: 512MiB":                            `line 2: quotas.memory: the profile "default" gives a sandbox 1GiB`,
		"quotas:\n  memory_per_user: 512MiB":                   "above quotas.memory_per_user",
		"quotas:\n  memory_per_tenant: 512MiB":                 "above quotas.memory_per_tenant",
		"profiles:\n  a: {limits: {memory: 65GiB}}":            "line 2: profiles.a.limits.memory: ",
		"quotas: {job_logs: 1MiB}\nkinds: {k: {command: [x]}}": `below the max_log of the kind "k"`,
	} {
		if warnings := mustLoad(t, text).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], want) {
			t.Errorf("%q: warnings = %q, want %q", text, warnings, want)
		}
	}
	for _, text := range []string{
		"profiles: {default: {}, defaults: {}}", "quotas: {memory: 1GiB}",
		network("allow: [a.test], hosts: {a.test: 1.2.3.4}"),
		network("allow: [a.test, 127.0.0.0/8], hosts: {a.test: '::ffff:127.0.0.1'}"),
		network("allow: [a.test, '10.1.0.7:8080'], hosts: {a.test: 10.1.0.7}"),
	} {
		if warnings := mustLoad(t, text).Warnings; len(warnings) != 0 {
			t.Errorf("%q: warnings = %q", text, warnings)
		}
	}
}

func TestAFileWithoutTheCapsOnDiskIsHeldToNone(t *testing.T) {
	quotas := mustLoad(t, "quotas: {snapshots_per_user: 1TiB}").Quotas

	if quotas.Snapshots != (fair.Limits{User: 1 << 40, Tenant: 1 << 40}) || quotas.JobLogBytes != 0 {
		t.Errorf("quotas = %+v", quotas)
	}
}
