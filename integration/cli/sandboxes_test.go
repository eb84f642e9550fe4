//go:build integration

package cli_test

import (
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// remove repeats rm while a busy Docker leaves the cleanup pending.
func remove(t *testing.T, c *rig.Caller, id string) {
	t.Helper()
	var got ending
	rig.Eventually(t, "the removal is settled", func() bool {
		got = ctl(t, c, "rm", id)
		return !strings.Contains(got.stderr, "cleanup pending")
	})
	got.prints(id + "\n")
}

func TestASandboxFromCreateToRm(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: `profiles: {default: {pool: 0}, net: {pool: 0, network: {allow: [a.test, b.test, c.test]}}}`})
	c := d.Caller
	const hostile = "\x1b]0;x\a\nsb-fake\t\u009b2J\u202e"
	created := ctl(t, c, "create", "--name", "web", "--profile", "net", "--image", "sandboxd/base", "--label", "job=4,2", "--label", "note="+hostile,
		"--memory", "256MB", "--cpus", "0.5", "--pids", "50", "--ttl", "10m", "--allow", "a.test,b.test", "--workdir", "/tmp").wants(0)
	id := strings.TrimSuffix(created.stdout, "\n")

	inspected := ctl(t, c, "inspect", "web").wants(0)
	got := decode[api.Sandbox](inspected)
	if got.ID != id || got.Workdir != "/tmp" || got.Limits.MemoryBytes != 256<<20 || got.Limits.CPUs != 0.5 || got.Limits.Pids != 50 ||
		got.ExpiresAt.Sub(got.CreatedAt).Round(5*time.Minute) != 10*time.Minute || got.Network.Mode != api.NetworkAllowlist || len(got.Network.Allow) != 2 ||
		!reflect.DeepEqual(got.Labels, map[string]string{"job": "4,2", "note": hostile}) {
		t.Errorf("create printed %q, and made %+v", created.stdout, got)
	}

	var table string
	rig.Eventually(t, "ls shows live CPU and memory", func() bool {
		table = ctl(t, c, "ls").wants(0).stdout
		return regexp.MustCompile(id + ` +web +running .* \d+\.\d\ds +[\d.]+[KM]iB/256MiB `).MatchString(table)
	})
	if strings.Count(table, "\n") != 2 || strings.ContainsAny(table+inspected.stdout, "\x1b\a\t\u009b\u202e") {
		t.Errorf("a label got through to the terminal:\n%q\n%q", table, inspected.stdout)
	}
	for flags, want := range map[string]int{"--label=job=4,2": 1, "--label=job=5": 0, "--user=54321": 0, "--tenant=other": 0} {
		if list := decode[api.SandboxList](ctl(t, c, "ls", "--json", flags).wants(0)); len(list.Sandboxes) != want {
			t.Errorf("ls %s lists %d, want %d", flags, len(list.Sandboxes), want)
		}
	}
	rig.WantText(t, ctl(t, c, "__complete", "exec", "").wants(0).stdout, id+"\n", "web\n")
	ctl(t, c, "exec", "web", "getent", "hosts", "c.test").wants(2, "network refused c.test")

	following := start(t, d.Ctl("events", "--follow", "web"))
	rig.WantText(t, following.line(), id)
	remove(t, c, id)
	for !strings.Contains(following.line(), "sandbox.cleanup") {
		continue
	}
	d.AwaitNoContainers()
	if listed := ctl(t, c, "ls").wants(0).stdout; strings.Contains(listed, id) {
		t.Errorf("ls still lists the sandbox:\n%s", listed)
	}
	rig.WantText(t, ctl(t, c, "ls", "--all").wants(0).stdout, "gone:deleted")

	attestation := decode[api.Attestation](ctl(t, c, "attest", "--json", "web").wants(0))
	checks := ctl(t, c, "attest", id).wants(0).stdout
	if rig.WantText(t, checks, "EXPECTED", "OBSERVED", got.PolicyHash); len(attestation.Checks) == 0 {
		t.Error("the attestation has no checks")
	}
	for _, check := range attestation.Checks {
		rig.WantText(t, checks, "\n"+check.Name+" ")
	}

	all := strings.SplitAfter(ctl(t, c, "events", "--json").wants(0).stdout, "\n")
	rig.WantText(t, all[0], `{"seq":1,`)
	ctl(t, c, "events", "--json", "--since", "1").prints(strings.Join(all[1:], ""))
}

func TestRmTakesOnlyWhatWasSelectedAndTellsWhatIsConfirmed(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	d := rig.Start(t, rig.Options{DockerHost: proxy.Host})
	chosen, other := d.Box(api.Spec{Labels: map[string]string{"job": "1"}}), d.Box(api.Spec{})

	ctl(t, d.Caller, "rm").wants(125, "either")
	ctl(t, d.Caller, "rm", "--user", "").wants(125, "--user is empty")
	ctl(t, d.Caller, "rm", "--label", "").prints("")
	ctl(t, d.Caller, "rm", "--tenant", "other", other.ID).wants(125, "not_found")

	resume := proxy.Stall()
	if got := ctl(t, d.Caller, "rm", "--label", "job=1").wants(125, chosen.ID, "cleanup pending", "confirmed"); got.stdout != "" {
		t.Errorf("rm printed %q as removed, with Docker not answering", got.stdout)
	}
	resume()
	chosen.AwaitGone(api.EndDeleted)
	other.Want("echo alive", "alive")

	if got := ctl(t, d.Caller, "rm", "absent", chosen.ID).wants(125, "absent: "); got.stdout != chosen.ID+"\n" {
		t.Errorf("rm printed %q, want the one that is gone", got.stdout)
	}
}
