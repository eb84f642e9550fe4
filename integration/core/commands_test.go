//go:build integration

package core_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// onOutput calls a function for each piece of a streamed output.
type onOutput func()

func (f onOutput) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

// begin streams a script, and returns once it has printed something. wait returns its result.
func begin(ctx context.Context, t *testing.T, caller *rig.Caller, box rig.Box, script string) (wait func() (api.Result, error)) {
	t.Helper()
	var (
		result         api.Result
		err            error
		printed, ended = make(chan struct{}), make(chan struct{})
	)
	go func() {
		defer close(ended)
		result, err = caller.ExecStream(ctx, box.ID, box.Command(script), onOutput(sync.OnceFunc(func() { close(printed) })), io.Discard)
	}()
	select {
	case <-printed:
	case <-ended:
		t.Fatalf("the script ended before it printed: %+v, %v", result, err)
	}
	return func() (api.Result, error) {
		<-ended
		return result, err
	}
}

func TestCommandEndsWithItsProcessAndItsChildrenLiveOn(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{}).Box(api.Spec{})

	// Each beat is more than a pipe holds, so the count grows only while the output is drained.
	result := box.Shell(`echo up; (while :; do head -c 100000 /dev/zero && echo . >>beat; sleep 0.02; done) &`)

	rig.WantExit(t, result, 0)
	rig.WantText(t, result.Stdout, "up\n")
	box.Want(`until [ "$(wc -l <beat)" -ge 10 ]; do sleep 0.02; done 2>/dev/null; echo beating`, "beating")
}

func TestEachCommandIsAFreshShell(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{}).Box(api.Spec{Env: map[string]string{"A": "sandbox", "B": "sandbox"}, Workdir: "sub/dir"})
	for _, c := range []struct {
		command        api.Command
		code           int
		stdout, stderr string
	}{
		{api.Command{Shell: `cat; read x; echo "rc=$?"`}, 0, "rc=1\n", ""},
		{api.Command{Shell: "cat >n.txt <<'END'\n$HOME \"q\"\nEND"}, 0, "", ""},
		{api.Command{Shell: `echo "open`}, 2, "", "unexpected EOF"},
		{api.Command{Shell: `cat n.txt # a comment`}, 0, "$HOME \"q\"\n", ""},
		{api.Command{Shell: `set -euo pipefail; cd /; export A=changed`}, 0, "", ""},
		{api.Command{Shell: `false`}, 1, "", ""},
		{api.Command{Shell: `exit 9`}, 9, "", ""},
		{api.Command{Shell: `echo $A $B $PWD`, Env: map[string]string{"B": "command"}}, 0, "sandbox command /workspace/sub/dir\n", ""},
		{api.Command{Argv: []string{"pwd"}, Cwd: ".."}, 0, "/workspace/sub\n", ""},
		{api.Command{Argv: []string{"printf", "%s|", "$(id)", "a b", "", "*"}}, 0, "$(id)|a b||*|", ""},
		{api.Command{Shell: `echo a; echo b >&2; echo c`, MergeStderr: true}, 0, "a\nb\nc\n", ""},
		{api.Command{Shell: `echo out >/dev/stdout; echo err >/dev/stderr`}, 0, "out\n", "err"},
		{api.Command{Shell: `wc -c`, StdinBase64: make([]byte, 8<<20)}, 0, "8388608\n", ""},
		{api.Command{Shell: `echo unread`, StdinBase64: make([]byte, 8<<20)}, 0, "unread\n", ""},
		{api.Command{Shell: strings.Repeat("#\n", 150<<10) + "cat; echo $LINENO", Stdin: "in "}, 0, "in 153601\n", ""},
		{api.Command{Shell: `yes | head -n1`}, 0, "y\n", ""},
		{api.Command{Shell: `no-such-tool`}, 127, "", "no-such-tool: command not found"},
		{api.Command{Shell: `touch f; ./f`}, 126, "", "Permission denied"},
	} {
		result := box.Exec(c.command)
		rig.WantExit(t, result, c.code)
		if result.Stdout != c.stdout || !strings.Contains(result.Stderr, c.stderr) || c.stderr == "" && result.Stderr != "" {
			t.Errorf("%.60q%q wrote %q and %q, want %q and %q", c.command.Shell, c.command.Argv, result.Stdout, result.Stderr, c.stdout, c.stderr)
		}
	}
}

func TestOutputKeepsItsExactBytes(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	const split = `printf 'a\xe2\x82'; sleep 0.1; printf '\xacb'`

	var streamed bytes.Buffer
	_, err := d.ExecStream(t.Context(), box.ID, api.Command{Shell: split}, &streamed, io.Discard)
	if rig.Check(t, err); streamed.String() != "a€b" {
		t.Errorf("streamed output = %q, want a€b", &streamed)
	}
	for _, c := range []struct {
		most int64
		keep api.Keep
		want string
	}{{5, "", "a€b"}, {3, api.KeepHead, "a"}, {3, api.KeepTail, "b"}, {4, api.KeepEnds, "ab"}} {
		result := box.Exec(api.Command{Shell: split, MaxOutputBytes: c.most, Keep: c.keep})
		if result.Stdout != c.want || result.StdoutBase64 != nil || result.StdoutBytes != 5 || result.StdoutTruncated != (c.most < 5) {
			t.Errorf("keeping %d bytes at the %s gave %+v, want %q", c.most, c.keep, result, c.want)
		}
	}

	result := box.Shell(`printf 'a\xff\x00b'; printf '\xfe' >&2; exit 3`)
	if rig.WantExit(t, result, 3); string(result.RawStdout()) != "a\xff\x00b" || string(result.RawStderr()) != "\xfe" {
		t.Errorf("the exact bytes are %q and %q", result.RawStdout(), result.RawStderr())
	}
}

func TestResultNamesTheRealCause(t *testing.T) {
	t.Parallel()
	box := kind{}.confirmedBox(t, rig.Start(t, rig.Options{}), api.Limits{MemoryBytes: 128 << 20})
	for _, c := range []struct {
		command api.Command
		want    string // the outcome, the exit code, the signal and the limits hit
		message string
	}{
		{api.Command{Shell: "true", Cwd: "/no/where"}, "start_failed - - []", "/no/where"},
		{api.Command{Argv: []string{"no-such-tool"}}, "start_failed - - []", "no-such-tool"},
		{api.Command{Argv: []string{"/etc/passwd"}}, "start_failed - - []", "permission denied"},
		{api.Command{Shell: `python3 -c "b=b'x'*(1<<30)"`}, "oom_killed - SIGKILL [memory]", "128MiB"},
		{api.Command{Shell: `exit 137`}, "exited 137 - []", ""},
		{api.Command{Shell: `kill -9 $$`}, "signaled - SIGKILL []", "SIGKILL"},
		{api.Command{Shell: `python3 -c "b=b'x'*(1<<30)"; echo went on`}, "exited 0 - [memory]", ""},
		{api.Command{Shell: `kill -SEGV $$`}, "signaled - SIGSEGV []", "SIGSEGV"},
		{api.Command{Shell: `while :; do :; done`, TimeoutSeconds: 0.2}, "timed_out - SIGKILL []", "0.2 s"},
		{api.Command{Shell: `while :; do (for i in {1..999}; do :; done); done`, CPUSeconds: 0.3}, "cpu_exceeded - SIGKILL []", "0.3 s"},
		{api.Command{Shell: rig.ByRuntime(`sleep 0.6`, `sleep 6`), CPUSeconds: rig.ByRuntime(0.5, 5)}, "exited 0 - []", ""},
	} {
		result, code, signal := box.Exec(c.command), "-", "-"
		if result.ExitCode != nil {
			code = fmt.Sprint(*result.ExitCode)
		}
		if result.Signal != nil {
			signal = *result.Signal
		}
		if got := fmt.Sprintf("%s %s %s %v", result.Outcome, code, signal, result.LimitsHit); got != c.want || !result.SandboxAlive {
			t.Errorf("%q%q ended as %q (alive: %v), want %q", c.command.Shell, c.command.Argv, got, result.SandboxAlive, c.want)
		}
		rig.WantText(t, result.Message, c.message)
	}

	usage := box.Shell(`python3 -c "b=b'x'*(64<<20)"`).Usage
	if usage.PeakMemoryBytes < 64<<20 || usage.PeakMemoryBytes > 128<<20 || usage.CPUSeconds <= 0 || usage.WallSeconds <= 0 {
		t.Errorf("usage = %+v, want a peak of 64 MiB and more, and some time", usage)
	}
}

func TestTimeoutKeepsTheOutputTheSandboxAndItsFiles(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{}).Box(api.Spec{})

	// On a busy machine Python may not have started in time. The file says whether it had.
	var result api.Result
	for seconds := 1.0; box.Out("ls") == ""; seconds *= 2 {
		result = box.Exec(api.Command{Shell: `python3 -c "import time; print('step 1'); open('kept','w'); time.sleep(600)"`, TimeoutSeconds: seconds})
	}

	if rig.WantOutcome(t, result, api.OutcomeTimedOut); result.Stdout != "step 1\n" || !result.SandboxAlive {
		t.Errorf("result = %+v, want the first step and a live sandbox", result)
	}
}

func TestEndingACommandEndsAllThatItStartedAndNothingElse(t *testing.T) {
	forEachKind(t, endingACommand)
}

func endingACommand(t *testing.T, d *rig.Daemon, k kind) {
	box := k.box(d, api.Limits{})
	box.Out(`setsid sleep 7001 >/dev/null 2>&1 &`)
	const (
		escapes = `trap '' TERM; setsid sh -c 'sleep 600; touch late' & (env -i setsid sleep 601 &); (ulimit -x 5; setsid sleep 602 &)
			until [ $(pgrep -cf '^sleep 60') = 3 ]; do sleep 0.01; done; echo ready; sleep 603`
		left = `pgrep -af '^(sh -c )?sleep' | cut -d' ' -f2-`
	)

	rig.WantOutcome(t, box.Exec(api.Command{Shell: escapes, TimeoutSeconds: 1}), api.OutcomeTimedOut)
	box.Want(left, "sleep 7001")

	ctx, hangUp := context.WithCancel(t.Context())
	begin(ctx, t, d.Caller, box, escapes)
	hangUp()
	rig.Eventually(t, "the command is cancelled", func() bool {
		ended := d.Logged(api.EventCommandEnded)
		return bytes.Contains(ended[len(ended)-1].Data, []byte(`"cancelled"`))
	})
	box.Want(left+"; ls", "sleep 7001")
}

func TestContainerRemovedFromOutsideIsALostSandbox(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	wait := begin(t.Context(), t, d.Caller, box, "echo ready; sleep 600")

	rig.RemoveFromOutside(t, box.ContainerID)

	result, err := wait()
	rig.Check(t, err)
	if rig.WantOutcome(t, result, api.OutcomeSandboxLost); result.ExitCode != nil || result.SandboxAlive {
		t.Errorf("result = %+v, want no exit code and no sandbox", result)
	}
	box.AwaitGone(api.EndLost)
}
