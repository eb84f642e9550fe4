//go:build integration

package core_test

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestRunWorksFromCurlWithAnEmptyConfiguration(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "# nothing"})

	status, reply := d.Raw("POST", "/v1/run", `{"shell": "echo hello; exit 3"}`, "Content-Type", "application/x-www-form-urlencoded")

	var result api.Result
	rig.Check(t, json.Unmarshal([]byte(reply), &result))
	if rig.WantExit(t, result, 3); status != http.StatusOK || result.Stdout != "hello\n" || result.SandboxAlive || result.Cleanup == nil {
		t.Errorf("reply = %d %s", status, reply)
	}
	rig.Eventually(t, "the run's sandbox is gone", func() bool {
		sandbox, err := d.Get(t.Context(), result.SandboxID)
		rig.Check(t, err)
		return sandbox.State == api.StateGone && sandbox.EndReason == api.EndFinished && !slices.Contains(d.Containers(), sandbox.ContainerID)
	})
}

func TestSandboxesAreNamedListedAndPatched(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	ctx := t.Context()
	first := d.Box(api.Spec{Name: "build", Labels: map[string]string{"job": `{"a": "b=c"}`}})
	second := d.Box(api.Spec{Labels: map[string]string{"job": "2"}})
	wantListed := func(options client.ListOptions, want ...string) {
		t.Helper()
		listed, err := d.List(ctx, options)
		if rig.Check(t, err); !slices.EqualFunc(listed, want, func(s api.Sandbox, id string) bool { return s.ID == id }) {
			t.Errorf("List(%+v) = %+v, want %v", options, listed, want)
		}
	}

	_, err := d.Create(ctx, api.Spec{Name: "build"})
	rig.WantError(t, err, api.CodeConflict, first.ID)
	wantListed(client.ListOptions{Labels: []string{"job"}}, first.ID, second.ID)
	wantListed(client.ListOptions{Labels: []string{`job={"a": "b=c"}`}}, first.ID)
	var page api.SandboxList
	for _, want := range []string{first.ID, second.ID} {
		_, reply := d.Raw("GET", "/v1/sandboxes?limit=1&cursor="+page.NextCursor, "")
		page = api.SandboxList{}
		if rig.Check(t, json.Unmarshal([]byte(reply), &page)); len(page.Sandboxes) != 1 || page.Sandboxes[0].ID != want || (page.NextCursor == "") != (want == second.ID) {
			t.Fatalf("page = %s, want %s alone", reply, want)
		}
	}

	patched, err := d.Patch(ctx, "build", api.Patch{Labels: map[string]string{"new": "1"}, TTLSeconds: 7200})
	if rig.Check(t, err); len(patched.Labels) != 1 || patched.Labels["new"] != "1" || !patched.ExpiresAt.After(first.ExpiresAt) {
		t.Errorf("patched = %+v, want the new label alone and a later expiry", patched)
	}
	_, err = d.Patch(ctx, "build", api.Patch{TTLSeconds: 24 * 3600})
	rig.WantError(t, err, api.CodeForbidden, "max_ttl")

	_, err = d.Delete(ctx, "build")
	rig.Check(t, err)
	_, err = d.Exec(ctx, "build", api.Command{Shell: "true"})
	if gone := rig.WantError(t, err, api.CodeSandboxGone); gone.EndReason != api.EndDeleted {
		t.Errorf("end reason = %s, want deleted", gone.EndReason)
	}
	third := d.Box(api.Spec{Name: "build"})
	wantListed(client.ListOptions{}, second.ID, third.ID)
	wantListed(client.ListOptions{All: true}, first.ID, second.ID, third.ID)
}

func TestRequestPastItsProfileIsRefusedByName(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: `profiles:
  default: {pool: 0}
  small: {pool: 0, env: {TZ: UTC}, limits: {memory: 64MiB}, max_limits: {memory: 128MiB, cpus: 1, pids: 32}, max_ttl: 5m}`})

	for field, spec := range map[string]api.Spec{
		"limits.memory_bytes": {Limits: api.Limits{MemoryBytes: 129 << 20}},
		"limits.cpus":         {Limits: api.Limits{CPUs: 1.5}},
		"limits.pids":         {Limits: api.Limits{Pids: 33}},
		"ttl_seconds":         {TTLSeconds: 301},
		"image":               {Image: "sandboxd/toolchains"},
		"network":             {Network: api.Network{Mode: api.NetworkOpen}},
	} {
		spec.Profile = "small"
		_, err := d.Create(t.Context(), spec)
		rig.WantError(t, err, api.CodeForbidden, field, `"small"`)
	}
	if made := d.Containers(); len(made) > 0 {
		t.Errorf("refused requests made containers: %v", made)
	}
	d.Box(api.Spec{Profile: "small"}).Want(`echo $TZ $(df -k --output=size /workspace | tail -n1)`, "UTC 32768")
}

func TestSandboxEndsWithItsLifetimeEvenWhileBusy(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	wait := begin(t.Context(), t, d.Caller, box, "echo ready; sleep 600")

	_, err := d.Patch(t.Context(), box.ID, api.Patch{TTLSeconds: 0.2})
	rig.Check(t, err)

	result, err := wait()
	rig.Check(t, err)
	rig.WantOutcome(t, result, api.OutcomeSandboxLost)
	rig.WantText(t, result.Message, "lifetime")
	box.AwaitGone(api.EndExpired)
	d.Box(api.Spec{TTLSeconds: 0.1}).AwaitGone(api.EndExpired)
}

func TestQuietCommandIsActivity(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{}).Box(api.Spec{IdleSeconds: 3})

	box.Want("sleep 4; echo finished", "finished")

	box.AwaitGone(api.EndIdle)
}

func TestSandboxEndsWithItsTether(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	tether, err := d.CreateTethered(t.Context(), api.Spec{})
	rig.Check(t, err)
	result, err := d.Exec(t.Context(), tether.ID, api.Command{Shell: "true"})
	rig.Check(t, err)
	rig.WantExit(t, result, 0)

	rig.Check(t, tether.Close())

	d.AwaitNoContainers()
	if ended, err := d.Get(t.Context(), tether.ID); err != nil || ended.EndReason != api.EndUntethered {
		t.Errorf("Get() = %+v, %v, want it untethered", ended, err)
	}
}

func TestConcurrentDeletesAllReportTheTruth(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	box.Out(`mkdir -p c/d e; touch c/d/f e/g; chmod -R a-w c; chmod 000 e`)

	var deletes sync.WaitGroup
	for range 10 {
		deletes.Go(func() {
			cleanup, err := d.Delete(t.Context(), box.ID)
			for err == nil && cleanup.Status == api.CleanupPending { // a busy engine
				cleanup, err = d.Delete(t.Context(), box.ID)
			}
			if want := (api.Cleanup{Status: api.CleanupSucceeded, ProcessesEnded: true, ContainerRemoved: true}); err != nil || cleanup != want {
				t.Errorf("Delete() = %+v, %v, want %+v", cleanup, err, want)
			}
		})
	}
	deletes.Wait()

	wantNothingLeft(t, d)
	if cleanups := d.Logged(api.EventSandboxCleanup); len(cleanups) != 1 {
		t.Errorf("%d cleanups were logged, want one", len(cleanups))
	}
}
