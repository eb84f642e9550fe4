//go:build integration

package cli_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestChangingASandbox(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: `
profiles:
  default: {pool: 0, network: {allow: [a.test, b.test]}}
  small: {pool: 0, limits: {memory: 128MiB}}
`})
	say := func(line string) ending {
		t.Helper()
		return ctl(t, d.Caller, strings.Fields(line)...)
	}
	now := func(name string) api.Sandbox { return decode[api.Sandbox](say("inspect " + name).wants(0)) }
	say("create --name box --ttl 5m --label a=1 --label b=2 --owner pipeline").wants(0)

	changed := decode[api.Sandbox](say("update box --ttl 30m --label b=3 --label c --json").wants(0))
	if !maps.Equal(changed.Labels, map[string]string{"a": "1", "b": "3", "c": ""}) || changed.ExpiresAt.Sub(changed.CreatedAt) < 30*time.Minute {
		t.Errorf("after a change of its lifetime and labels, the sandbox is %+v", changed)
	}
	say("update box --remove-label a --remove-label b --remove-label c").prints("")
	if got := now("box"); len(got.Labels) > 0 || !got.ExpiresAt.Equal(changed.ExpiresAt) {
		t.Errorf("after the removal of its labels, the sandbox is %+v", got)
	}

	// The sandbox's own resolver answers for a listed name, and asks nobody.
	say("exec box getent hosts a.test").wants(2)
	say("update box --network open").wants(125, "forbidden")
	say("update box --allow a.test").prints("")
	say("exec box getent hosts a.test").wants(0)
	say("update box --lock").prints("")
	if got := now("box").Network; !got.Locked || !slices.Equal(got.Allow, []string{"a.test"}) {
		t.Errorf("--lock alone left the network %+v", got)
	}
	say("update box --allow b.test").wants(125, "conflict")

	say("claim --owner other box one").wants(125, "forbidden")
	say("claim --owner pipeline box one").prints("")
	say("claim --owner pipeline box two").wants(125, "conflict")
	say("release box one").prints("")
	say("claim --owner pipeline box two").prints("")

	say("create --name locked --lock").wants(0)
	say("update locked --allow a.test").wants(125, "conflict")
	say("run --expect-policy " + now("locked").PolicyHash + " true").prints("")
	say("run --memory 64m --expect-policy "+now("locked").PolicyHash+" true").wants(125, "policy")

	idle := strings.TrimSpace(say("create --idle 0.2s").wants(0).stdout)
	rig.Eventually(t, "the sandbox ends as idle", func() bool { // to read the sandbox itself would be to use it
		return strings.Contains(say("events --type sandbox.cleanup").wants(0).stdout, idle+"  end_reason=idle")
	})

	profiles := strings.Split(say("profiles").wants(0).stdout, "\n")
	rig.WantText(t, profiles[1], "default ", "none,allowlist")
	rig.WantText(t, profiles[2], "small ", "128MiB")
	if listed := decode[api.Info](say("profiles --json").wants(0)).Profiles; len(listed) != 2 {
		t.Errorf("profiles --json has %+v", listed)
	}
}
