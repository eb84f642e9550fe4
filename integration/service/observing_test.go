//go:build integration

package service_test

import (
	"context"
	"encoding/base64"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestASecretReachesNoLogEventErrorMetricOrStateFile(t *testing.T) {
	t.Parallel()
	const secret = "marker9f3b2c71d"
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, env: {OPERATORS: " + secret + "}}}"})
	box := d.Box(api.Spec{Owner: secret, Env: map[string]string{"SANDBOX": secret}})
	command := api.Command{Shell: "echo $OPERATORS $SANDBOX $COMMAND $(cat) " + secret + "; echo $COMMAND >&2; exit 1", Stdin: secret, Env: map[string]string{"COMMAND": secret}}
	if result := box.Exec(command); strings.Count(result.Stdout, secret) != 5 {
		t.Fatalf("the command did not get every secret: %+v", result)
	}
	rig.WantOutcome(t, box.Exec(api.Command{Argv: []string{secret}}), api.OutcomeStartFailed)
	rig.WantOutcome(t, box.Exec(api.Command{Shell: "sleep 600 # " + secret, TimeoutSeconds: 0.05}), api.OutcomeTimedOut)
	_, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: command})
	rig.Check(t, err)
	_, err = d.Run(t.Context(), api.Run{Command: command, Files: []api.File{{Path: "key", Content: secret}}})
	rig.Check(t, err)

	seen := map[string]string{"Docker's record": rig.Docker(t, "inspect", box.ContainerID)}
	for _, body := range []string{
		`{"shell": "S", "argv": ["S"]}`, `{"shell": "S`, `{"shell": S}`, `{"shell": ["S"]}`, `{"argv": "S"}`, `"S"`,
		`{"argv": ["S\u0000"]}`, `{"shell": "S\u0000"}`, `{"shell": "true", "stdin": {"a": "S"}}`, `{"shell": "true", "stdin_base64": "!S"}`,
		`{"shell": "true", "env": {"A=S": ""}}`, `{"shell": "true", "env": {"A": "S\u0000"}}`, `{"shell": "true", "env": ["A=S"]}`,
		`{"shell": "true", "env": {"A": ["S"]}}`, `{"shell": "S", "keep": "none"}`, `{"shell": "true", "typo": "S"}`,
		`{"shell": "true", "env": {"A": "S` + strings.Repeat("x", 128<<10) + `"}}`,
	} {
		for _, target := range []string{"/v1/run", "/v1/sandboxes/" + box.ID + "/exec", "/v1/sandboxes/" + box.ID + "/processes"} {
			status, reply := d.Raw("POST", target, strings.ReplaceAll(body, "S", secret))
			if seen["the error for "+target+body[:min(len(body), 60)]] = reply; status < 400 {
				t.Errorf("%s took %.60s", target, body)
			}
		}
	}
	for _, env := range []string{"{A: [S]}", "[A=S]", "{A=S: x}", "{A: \"S}", "S"} {
		if d.Reload("profiles: {default: {env: " + strings.ReplaceAll(env, "S", secret) + "}}") {
			t.Errorf("the daemon took env: %s", env)
		}
	}
	for _, target := range []string{"/v1/events", "/metrics", "/v1/sandboxes?all=true", "/v1/info", "/v1/health", "/v1/sandboxes/" + box.ID + "/attestation"} {
		_, seen[target] = d.Raw("GET", target, "")
	}
	rig.WantText(t, seen["/v1/events"], "command.ended", "start_failed")
	d.Stop()
	seen["the log"] = d.Log()
	rig.Check(t, filepath.WalkDir(d.StateDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		seen[path] = path + string(content)
		return err
	}))
	rig.WantText(t, seen[filepath.Join(d.StateDir, "registry.db")], box.ID)

	for where, text := range seen {
		if strings.Contains(text, secret) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(secret))) {
			t.Errorf("%s holds the secret: %.300q", where, text[max(strings.Index(text, secret)-150, 0):])
		}
	}
}

func readEvents(t *testing.T, d *rig.Daemon, options client.EventOptions) (events []api.Event, types []api.EventType) {
	t.Helper()
	for event, err := range d.Events(t.Context(), options) {
		rig.Check(t, err)
		events, types = append(events, event), append(types, event.Type)
	}
	return events, types
}

func TestEventsCanBeFollowedResumedAndReadAfterAKill(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	next, stop := iter.Pull2(d.Events(ctx, client.EventOptions{Since: 1, Follow: true}))
	defer stop()
	if event, err, _ := next(); err != nil || event.Seq != 2 {
		t.Fatalf("the first event after 1 = %+v, %v", event, err)
	}
	box.Shell("exit 3")
	if event, err, _ := next(); err != nil || event.SandboxID != box.ID || !strings.Contains(string(event.Data), `"exit_code":3`) {
		t.Fatalf("the event that was followed = %+v, %v", event, err)
	}
	before, _ := readEvents(t, d, client.EventOptions{})

	d.Kill()
	d.Launch()

	box.AwaitGone(api.EndDaemonStopped)
	after, types := readEvents(t, d, client.EventOptions{SandboxID: box.ID})
	if want := []api.EventType{api.EventSandboxCreated, api.EventSandboxAttestation, api.EventCommandEnded, api.EventSandboxCleanup}; !slices.Equal(types, want) {
		t.Fatalf("events = %v, want %v", types, want)
	}
	if !reflect.DeepEqual(after[:3], before) || after[3].Seq != 4 {
		t.Errorf("events before the kill: %+v\nand after: %+v", before, after)
	}
	rig.WantText(t, rig.Output(t, d.Ctl("events")), "sandbox.cleanup", box.ID)

	next, stop = iter.Pull2(d.Events(ctx, client.EventOptions{Since: 3, Follow: true}))
	defer stop()
	_, err, _ := next()
	rig.Check(t, err)
	d.Stop()
	_, err, _ = next()
	rig.WantError(t, err, api.CodeDraining, "since")
}

func TestRetentionForgetsWhatHasEndedAndKeepsWhatLives(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	d.Stop()
	d.Configure(rig.NoPool + "\nretention: 1ms")

	d.Launch()
	live := d.Box(api.Spec{})

	rig.Eventually(t, "the record and its events are gone", func() bool {
		_, err := d.Get(t.Context(), box.ID)
		events, _ := readEvents(t, d, client.EventOptions{SandboxID: box.ID})
		return api.CodeOf(err) == api.CodeNotFound && len(events) == 0
	})
	live.Want("echo alive", "alive")
}

func TestMetricsAndListingsFollowWhatHappens(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	kept, deleted := d.Box(api.Spec{}), d.Box(api.Spec{})
	kept.Out("head -c 40M /dev/zero >big")
	kept.Shell("kill -9 $$")
	_, err := d.Delete(t.Context(), deleted.ID)
	rig.Check(t, err)
	deleted.AwaitGone(api.EndDeleted)
	d.Raw("GET", "/v1/sandboxes/missing", "")

	for _, line := range []string{
		`sandboxes{state="live"} 1`, `sandboxes{state="stopping"} 0`, `sandboxes{state="pooled"} 0`,
		"memory_reserved_bytes " + rig.ByRuntime("1.073741824e+09", "1.207959552e+09"),
		`commands_total{outcome="exited"} 1`, `commands_total{outcome="signaled"} 1`, `attestations_total{passed="true"} 2`,
		`cleanups_total{end_reason="deleted",status="succeeded"} 1`, `sandbox_start_seconds_count{profile="default",warm="false"} 2`,
		`requests_total{route="get_sandbox",status="404"} 1`, `request_seconds_count{route="exec"} 2`, `events_dropped_total 0`,
	} {
		rig.Eventually(t, "the metrics hold "+line, func() bool {
			_, metrics := d.Raw("GET", "/metrics", "")
			return strings.Contains(metrics, "\nsandboxd_"+line+"\n")
		})
	}
	rig.Eventually(t, "the listing has live figures", func() bool {
		all, err := d.List(t.Context(), client.ListOptions{})
		return err == nil && all[0].Usage != nil && all[0].Usage.MemoryBytes > 40<<20 && all[0].Usage.CPUSeconds > 0
	})
}
