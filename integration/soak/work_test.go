//go:build integration

package soak_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig/e2b"
)

// user is one caller, who does one piece of work at a time.
type user struct {
	*client.Client
	// remote is the same tenant of a key's, and visitor has no key.
	remote  *client.Client
	visitor *http.Client
	random  *rand.Rand
	number  int
	// denied has the host that each sandbox was denied.
	denied map[string]string
	// diary has the entries that are known to have been written under its persist.
	diary []string
	// e2b has the same key as remote.
	e2b    e2b.Client
	parked parked
}

// token is text that no other answer holds.
func (u *user) token() string { return fmt.Sprintf("u%d-%x", u.number, u.random.Uint64()) }

func same[T comparable](what string, got, want T, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("%s = %.200v, want %.200v", what, got, want)
	}
	return err
}

func summary(result api.Result) string {
	if result.ExitCode == nil {
		return fmt.Sprintf("%s: %s", result.Outcome, result.Message)
	}
	return fmt.Sprintf("%d %s%s", *result.ExitCode, result.Stdout, result.Stderr)
}

// inSandbox runs work in a tethered sandbox, so that a hang-up leaves none.
func inSandbox(work func(ctx context.Context, u *user, id string) error) func(context.Context, *user) error {
	return inSandboxOf(api.Spec{}, work)
}

func inSandboxOf(spec api.Spec, work func(ctx context.Context, u *user, id string) error) func(context.Context, *user) error {
	return func(ctx context.Context, u *user) error {
		tether, err := u.CreateTethered(ctx, spec)
		if err != nil {
			return err
		}
		defer tether.Close()
		return work(ctx, u, tether.ID)
	}
}

var pieces = []struct {
	name string
	do   func(context.Context, *user) error
}{
	{"run", func(ctx context.Context, u *user) error {
		token, code := u.token(), u.random.IntN(100)
		// The listing shows that nobody has used this sandbox before.
		result, err := u.Run(ctx, api.Run{
			Command: api.Command{Shell: fmt.Sprintf(`find ~ /tmp . -type f; cat >/tmp/f; cat /tmp/f; exit %d`, code), Stdin: token},
			Sandbox: api.Spec{Limits: api.Limits{Pids: 255 + u.random.Int64N(2)}}, // cold or warm
		})
		return same("result", summary(result), fmt.Sprint(code, " ", token), err)
	}},
	{"run with artifacts", func(ctx context.Context, u *user) error {
		token := u.token()
		result, err := u.Run(ctx, api.Run{Command: api.Command{Shell: "mv in out"}, Files: []api.File{{Path: "in", Content: token}}, Collect: []string{"*"}})
		return same("artifacts", fmt.Sprint(result.Artifacts), fmt.Sprint([]api.Artifact{{Path: "out", Size: int64(len(token)), ContentBase64: []byte(token)}}), err)
	}},
	{"timeout", inSandbox(func(ctx context.Context, u *user, id string) error {
		result, err := u.Exec(ctx, id, api.Command{Shell: "setsid sleep 600 & sleep 600", TimeoutSeconds: 0.05})
		if err := same("outcome", result.Outcome, api.OutcomeTimedOut, err); err != nil {
			return err
		}
		result, err = u.Exec(ctx, id, api.Command{Shell: "pgrep -c sleep"})
		return same("survivors", summary(result), "1 0\n", err)
	})},
	{"files and delete", inSandbox(func(ctx context.Context, u *user, id string) error {
		content := strings.Repeat(u.token(), u.random.IntN(100_000))
		if _, err := u.WriteFile(ctx, id, "a/b", "", strings.NewReader(content)); err != nil {
			return err
		}
		file, err := u.ReadFile(ctx, id, "a/b", client.ReadOptions{})
		if err != nil {
			return err
		}
		defer file.Close()
		read, err := io.ReadAll(file)
		if err := same("content", string(read), content, err); err != nil {
			return err
		}
		cleanup, err := u.Delete(ctx, id)
		return same("removed", cleanup.ContainerRemoved, cleanup.Status == api.CleanupSucceeded, err)
	})},
	{"snapshot", inSandbox(func(ctx context.Context, u *user, id string) error {
		token, pointer := u.token(), fmt.Sprint("local-snapshot://", u.token())
		if _, err := u.WriteFile(ctx, id, "f", "", strings.NewReader(token)); err != nil {
			return err
		}
		if _, err := u.Snapshot(ctx, id, api.SnapshotSpec{Pointer: pointer}); err != nil {
			return err
		}
		result, err := u.Run(ctx, api.Run{Command: api.Command{Shell: "cat f"}, Sandbox: api.Spec{Snapshot: pointer}})
		if err := same("restored", summary(result), "0 "+token, err); err != nil {
			return err
		}
		return u.DeleteSnapshot(ctx, pointer, client.SnapshotOptions{})
	})},
	{"process", inSandbox(func(ctx context.Context, u *user, id string) error {
		token := u.token()
		process, err := u.StartProcess(ctx, id, api.ProcessSpec{Command: api.Command{Argv: []string{"cat"}}})
		if err != nil {
			return err
		}
		if err := u.WriteStdin(ctx, id, process.ID, api.Input{Stdin: token[:4]}); err != nil {
			return err
		}
		if err := u.StreamStdin(ctx, id, process.ID, strings.NewReader(token[4:]), true); err != nil {
			return err
		}
		var output bytes.Buffer
		result, err := u.Follow(ctx, id, process.ID, &output, &output)
		return same("output", summary(result)+output.String(), "0 "+token, err)
	})},
	{"denied egress", func(ctx context.Context, u *user) error {
		name := u.token() + ".test"
		result, err := u.Run(ctx, api.Run{Command: api.Command{Argv: []string{"curl", "-s", "http://" + name}}, Sandbox: api.Spec{Network: api.Network{Mode: api.NetworkAllowlist}}})
		if err == nil {
			u.denied[result.SandboxID] = name
		}
		return same("denied", fmt.Sprint(result.DeniedEgress), "["+name+":80]", err)
	}},
	{"cell", func(ctx context.Context, u *user) error {
		token := u.token()
		result, err := u.RunCell(ctx, api.CellRun{Cell: api.Cell{Content: fmt.Sprintf("print(%q)", token)}})
		return same("lines", fmt.Sprint(result.Result, result.Error), "["+token+"] <nil>", err)
	}},
	{"kernel", func(ctx context.Context, u *user) error {
		tether, err := u.CreateTethered(ctx, api.Spec{Image: "sandboxd/data"})
		if err != nil {
			return err
		}
		defer tether.Close()
		token := u.token()
		if _, err := u.Cell(ctx, tether.ID, api.Cell{Content: fmt.Sprintf("kept = %q", token)}); err != nil {
			return err
		}
		other, err := u.Cell(ctx, tether.ID, api.Cell{Content: "print('kept' in dir())", Kernel: "other"})
		if err := same("another kernel's lines", fmt.Sprint(other.Result, other.Error), "[False] <nil>", err); err != nil {
			return err
		}
		if err := u.DeleteKernel(ctx, tether.ID, "other"); err != nil {
			return err
		}
		result, err := u.Cell(ctx, tether.ID, api.Cell{Content: "print(kept)"})
		return same("lines", fmt.Sprint(result.Result, result.Error), "["+token+"] <nil>", err)
	}},
	{"job", job("echo")},
	{"job, with reuse", job("again")},
	{reuseName, reuse},
	{"run on a disk", runOnADisk},
	{"root and another user", inSandboxOf(api.Spec{Profile: "machine"}, asAnotherUser)},
	{"past the disk", inSandboxOf(api.Spec{Profile: "machine"}, writePastTheDisk)},
	{"template", withAFile(saveAndStart)},
	{"fork", withAFile(fork)},
	{"pause", withAFile(pause)},
	{"persist", keepADiary},
	{"a key and a preview", visit},
	{"E2B", throughE2B},
	{"abandoned", func(ctx context.Context, u *user) error {
		sandbox, err := u.Create(ctx, api.Spec{IdleSeconds: 0.2})
		if sandbox.EndReason == api.EndIdle { // before the reply was made
			return nil
		}
		return same("state", sandbox.State, api.StateRunning, err)
	}},
}

func job(kind string) func(context.Context, *user) error {
	return func(ctx context.Context, u *user) error {
		input := strconv.Quote(u.token())
		job, err := u.SubmitJob(ctx, api.JobSpec{Kind: kind, Input: []byte(input)})
		if err != nil {
			return err
		}
		var log bytes.Buffer
		if job, err = u.WaitJob(ctx, job.ID, &log); job.State == api.JobLost {
			return client.ErrInterrupted // which only a kill excuses
		}
		return same("job", fmt.Sprint(job.State, " ", job.Reason, strings.TrimSpace(log.String())), "succeeded "+input, err)
	}
}
