//go:build integration

package node_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// converse starts a program, and returns what reads its next line.
func converse(t *testing.T, command *exec.Cmd) (next func() string) {
	stdout, err := command.StdoutPipe()
	rig.Check(t, err)
	command.Stderr = t.Output()
	rig.Background(t, command)
	lines := bufio.NewReader(stdout)
	return func() string {
		t.Helper()
		line, err := lines.ReadString('\n')
		rig.Check(t, err)
		return strings.TrimSpace(line)
	}
}

func awaitUntethered(t *testing.T, d *rig.Daemon, id string) {
	t.Helper()
	d.AwaitNoContainers()
	sandbox, err := d.Get(t.Context(), id)
	if rig.Check(t, err); sandbox.EndReason != api.EndUntethered {
		t.Errorf("end_reason = %q, want untethered", sandbox.EndReason)
	}
}

func TestSandboxEndsWithItsProcess(t *testing.T) {
	prepare(t)
	d := rig.Start(t, rig.Options{})

	// The child that outlives the client must not hold the tether.
	killed := script(t, d.Variables, `
		const sandbox = await new Client().create();
		(await import("node:child_process")).spawn("cat", { stdio: ["inherit", "ignore", "ignore"] });
		console.log(sandbox.id);
		await sandbox.exec("sleep 600");`)
	_, err := killed.StdinPipe()
	rig.Check(t, err)
	id := converse(t, killed)()
	rig.Check(t, killed.Process.Kill())
	awaitUntethered(t, d, id)

	// A tether does not keep a process that has nothing left to do.
	awaitUntethered(t, d, rig.Output(t, script(t, d.Variables, `console.log((await new Client().create()).id)`)))
}

func TestRestartInMidCommandIsTerminal(t *testing.T) {
	prepare(t)
	for name, end := range map[string]func(*rig.Daemon){"stop": (*rig.Daemon).Stop, "kill": (*rig.Daemon).Kill} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := rig.Start(t, rig.Options{})
			command := script(t, d.Variables, `
				const client = new Client(), sandbox = await client.create();
				const say = (call) => call.then(() => "no error", (error) => error instanceof sandboxd.TerminalError || error).then(console.log);
				const whole = say(sandbox.exec("touch begun; sleep 600"));
				const stream = sandbox.stream("until [ -e begun ]; do sleep 0.02; done; echo; sleep 600");
				await stream.next();
				console.log("running");
				await Promise.all([whole, say(stream.next())]);
				await sandbox.close();
				console.log("closed");
				for await (const _ of process.stdin);
				await say(sandbox.exec("true"));
				console.log((await client.run("echo again")).stdout);`)
			stdin, err := command.StdinPipe()
			rig.Check(t, err)
			next := converse(t, command)
			want := func(lines ...string) {
				t.Helper()
				for _, line := range lines {
					if got := next(); got != line {
						t.Fatalf("the client said %q, want %q", got, line)
					}
				}
			}
			want("running")
			end(d)
			want("true", "true", "closed")
			d.Launch()
			rig.Check(t, stdin.Close())
			want("true", "again")
		})
	}
}

func TestUnreachableSocketNamesTheFix(t *testing.T) {
	rig.NeedSocket(t)
	prepare(t)
	const code = `await new Client().create().catch((error) => console.log(String(error)))`
	missing := filepath.Join(rig.Dir(t), "none.sock")
	rig.WantText(t, rig.Output(t, script(t, []string{"SANDBOXD_SOCKET=" + missing}, code)), "UnreachableError", missing, "systemctl start sandboxd.socket")

	d := rig.Start(t, rig.Options{})
	rig.Check(t, os.Chmod(d.SocketPath, 0))
	refused := script(t, d.Variables, code)
	if os.Geteuid() == 0 { // Node itself may be where only root can read it
		refused = script(t, d.Variables, "process.setgid(65534); process.setuid(65534);"+code)
	}
	rig.WantText(t, rig.Output(t, refused), "UnreachableError", d.SocketPath, "usermod -aG sandboxd")
}

func TestUsersOwnDaemonIsFound(t *testing.T) {
	prepare(t)
	d, runtime := rig.Start(t, rig.Options{}), rig.Dir(t)
	rig.Check(t, os.Mkdir(runtime+"/sandboxd", 0o700))
	rig.Check(t, os.Symlink(d.SocketPath, runtime+"/sandboxd/sandboxd.sock"))
	box := d.Box(api.Spec{})
	command := script(t, nil, `console.log((await new Client().list())[0].id)`)
	command.Env = []string{"XDG_RUNTIME_DIR=" + runtime}
	rig.WantText(t, rig.Output(t, command), box.ID)
}
