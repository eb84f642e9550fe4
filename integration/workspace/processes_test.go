//go:build integration

package workspace_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestBackgroundProcesses(t *testing.T) {
	t.Parallel()
	newBench(t, api.Spec{}).each(
		outputIsFollowedFromAnOffset, outputIsBounded, signalsReachTheProcess, everyEndingGivesAResult,
		tetherDropsNothing, tetherEndsWithItsFollower, terminalResizesInterruptsAndExits, terminalSpeaksPlainWebSocket,
		inputOutlivesADetach, tetherEndsThoughInputIsBackedUp, runningProcessesAreCapped, lateResultOutlivesEarlierOnes,
		followersLearnOfTheSandboxsEnd)
}

func shell(script string) api.ProcessSpec {
	return api.ProcessSpec{Command: api.Command{Shell: script}}
}

func (b bench) start(spec api.ProcessSpec) string {
	b.t.Helper()
	process, err := b.StartProcess(b.ctx, b.box.ID, spec)
	rig.Check(b.t, err)
	return process.ID
}

// await returns a process's result, without following its output.
func (b bench) await(id string) api.Result {
	b.t.Helper()
	var process api.Process
	rig.Eventually(b.t, "the process has ended", func() bool {
		var err error
		process, err = b.Process(b.ctx, b.box.ID, id)
		rig.Check(b.t, err)
		return process.State == api.ProcessEnded
	})
	return *process.Result
}

// output returns what is kept from offset on, and where that starts.
func (b bench) output(id string, offset int64) (text string, start int64) {
	b.t.Helper()
	for line, err := range b.Output(b.ctx, b.box.ID, id, offset, false) {
		if rig.Check(b.t, err); text == "" && line.Offset != nil {
			start = *line.Offset
		}
		text += string(line.Base64)
	}
	return text, start
}

func (b bench) awaitOutput(id, wanted string) {
	b.t.Helper()
	rig.Eventually(b.t, "the process has printed "+wanted, func() bool {
		text, _ := b.output(id, 0)
		return text == wanted
	})
}

func outputIsFollowedFromAnOffset(t *testing.T, b bench) {
	id := b.start(shell("echo one; read x; echo $x >&2; cat >rest; exit 4"))
	b.awaitOutput(id, "one\n")
	b.wantRaw("GET", b.route("/processes/"+id), "", 200, `"state":"running"`, `"result":null`)
	b.wantRaw("POST", b.route("/processes/"+id+"/stdin"), `{"stdin": "two\n"}`, 200)
	b.awaitOutput(id, "one\ntwo\n")
	rig.Check(t, b.WriteStdin(b.ctx, b.box.ID, id, api.Input{StdinBase64: []byte(noiseText(1 << 20)), Close: true}))
	b.wantRaw("GET", b.route("/processes/"+id+"/output?offset=2"), "", 200,
		`{"stream":"stdout","base64":"ZQo=","offset":2}`+"\n"+`{"stream":"stderr","base64":"dHdvCg==","offset":4}`+"\n"+`{"result":{"outcome":"exited","exit_code":4`)
	result := b.await(id)
	want(t, "the output", []string{result.Stdout, result.Stderr}, []string{"one\n", "two\n"})
	want(t, "the input", b.get("rest"), noiseText(1<<20))
	rig.WantError(t, b.WriteStdin(b.ctx, b.box.ID, id, api.Input{Stdin: "late"}), api.CodeConflict)
	b.wantRaw("GET", b.route("/processes/999"), "", 404, "not_found")
}

func outputIsBounded(t *testing.T, b bench) {
	id := b.start(shell("head -c 120000000 /dev/zero; printf END"))
	result := b.await(id)
	want(t, "the result", []any{result.StdoutBytes, len(result.Stdout), result.StdoutTruncated}, []any{int64(120_000_003), 1 << 20, true})
	text, start := b.output(id, 0)
	if !strings.HasSuffix(text, "END") || len(text) > 2<<20 || start+int64(len(text)) != result.StdoutBytes {
		t.Errorf("%d bytes are kept from offset %d, want about the last MiB", len(text), start)
	}
	b.daemon.WantSmall()
}

func signalsReachTheProcess(t *testing.T, b bench) {
	id := b.start(shell("trap 'echo usr1' USR1; echo up; while :; do read -t 0.05; done"))
	b.awaitOutput(id, "up\n")
	rig.WantError(t, b.Signal(b.ctx, b.box.ID, id, "SIGNOPE"), api.CodeInvalidRequest)
	rig.Check(t, b.Signal(b.ctx, b.box.ID, id, "usr1"))
	b.awaitOutput(id, "up\nusr1\n")
	rig.Check(t, b.Signal(b.ctx, b.box.ID, id, "SIGTERM"))
	want(t, "the signal", b.await(id).Signal, new("SIGTERM"))
	rig.WantError(t, b.Signal(b.ctx, b.box.ID, id, "SIGTERM"), api.CodeConflict)

	id = b.start(shell("setsid sleep 611 & echo up; wait"))
	b.awaitOutput(id, "up\n")
	rig.Check(t, b.Signal(b.ctx, b.box.ID, id, "SIGKILL"))
	result := b.await(id)
	want(t, "the ending", []any{result.Outcome, result.Signal}, []any{api.OutcomeSignaled, new("SIGKILL")})
	b.box.Want("pgrep -fx 'sleep 611' || echo none", "none")
}

func everyEndingGivesAResult(t *testing.T, b bench) {
	b.wantRaw("POST", b.route("/processes"), `{"argv": ["no-such-tool"]}`, 201, `"state":"ended"`, `"outcome":"start_failed"`)
	rig.WantOutcome(t, b.await(b.start(api.ProcessSpec{Command: api.Command{Shell: "sleep 600", TimeoutSeconds: 0.05}})), api.OutcomeTimedOut)
	want(t, "the output", b.await(b.start(api.ProcessSpec{Command: api.Command{Shell: "cat", Stdin: "all"}})).Stdout, "all")
	b.wantRaw("DELETE", b.route("/processes/"+b.start(shell("sleep 600"))), "", 200, `"outcome":"cancelled"`)
}

func tetherDropsNothing(t *testing.T, b bench) {
	id := b.start(api.ProcessSpec{Tether: true, Command: api.Command{Shell: "seq 1000000", MaxOutputBytes: 1000}})
	digest := sha256.New()
	result, err := b.Follow(b.ctx, b.box.ID, id, digest, io.Discard)
	rig.Check(t, err)
	rig.WantExit(t, result, 0)
	b.box.Want("seq 1000000 | sha256sum", fmt.Sprintf("%x  -", digest.Sum(nil)))
}

func tetherEndsWithItsFollower(t *testing.T, b bench) {
	free, tied := b.start(shell("echo up; cat")), b.start(api.ProcessSpec{Tether: true, Command: api.Command{Shell: "echo up; cat"}})
	for _, id := range []string{free, tied} {
		for _, err := range b.Output(b.ctx, b.box.ID, id, 0, true) {
			rig.Check(t, err)
			break
		}
	}
	rig.WantOutcome(t, b.await(tied), api.OutcomeCancelled)
	rig.Check(t, b.WriteStdin(b.ctx, b.box.ID, free, api.Input{Close: true}))
	rig.WantExit(t, b.await(free), 0)
}

func runningProcessesAreCapped(t *testing.T, b bench) {
	var ids []string
	for range 64 {
		ids = append(ids, b.start(shell("read")))
	}
	_, err := b.StartProcess(b.ctx, b.box.ID, shell("read"))
	rig.WantError(t, err, api.CodeQuotaExceeded, "64")
	cancel := func(id string) {
		_, err := b.CancelProcess(b.ctx, b.box.ID, id)
		rig.Check(t, err)
	}
	cancel(ids[0])
	ids[0] = b.start(shell("read"))
	for _, id := range ids {
		cancel(id)
	}
}

func lateResultOutlivesEarlierOnes(t *testing.T, b bench) {
	server, first := b.start(shell("read; exit 7")), b.start(shell("true"))
	b.await(first)
	for range 256 {
		b.await(b.start(shell("true")))
	}
	rig.Check(t, b.WriteStdin(b.ctx, b.box.ID, server, api.Input{Close: true}))
	rig.WantExit(t, b.await(server), 7)
	rig.Eventually(t, "256 results are kept", func() bool {
		all, err := b.Processes(b.ctx, b.box.ID)
		return err == nil && len(all) == 256 && all[0].ID == server
	})
	b.wantRaw("GET", b.route("/processes/"+first), "", 404)
	b.wantRaw("GET", b.route("/processes?limit=1"), "", 200, "next_cursor")
}

func followersLearnOfTheSandboxsEnd(t *testing.T, b bench) {
	var last api.Line
	for line, err := range b.Output(b.ctx, b.box.ID, b.start(shell("echo up; cat")), 0, true) {
		rig.Check(t, err)
		_, err = b.Delete(b.ctx, b.box.ID)
		rig.Check(t, err)
		last = line
	}
	if last.Result == nil || last.Result.Outcome != api.OutcomeSandboxLost {
		t.Errorf("the last line = %+v, want sandbox_lost", last)
	}
	b.wantRaw("GET", b.route("/processes"), "", 410, "sandbox_gone")
	b.wantRaw("GET", b.route("/files?path=rest"), "", 410, "sandbox_gone")
}
