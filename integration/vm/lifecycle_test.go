//go:build vm

package vm_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/places"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const workload = "sleep 86399"

func workloadRuns() bool { return exec.Command("pgrep", "--full", "--exact", workload).Run() == nil }

// busy returns a sandbox with a process that the host can see.
func busy(t *testing.T) box {
	t.Helper()
	serve(t, noPool)
	b := create(t, api.Spec{})
	b.want("trap '' TERM HUP; setsid "+workload+" >/dev/null 2>&1 &", "")
	await(t, "the workload runs", workloadRuns)
	return b
}

func (b box) wantDead() {
	b.t.Helper()
	if b.wantNoTrace(); workloadRuns() {
		b.t.Error("the workload still runs")
	}
}

func awaitSuccessor(t *testing.T, pid string) {
	t.Helper()
	await(t, "systemd has started another daemon", func() bool {
		now := property(t, service, "MainPID")
		return now != pid && now != "0" && property(t, service, "ActiveState") == "active"
	})
}

func TestSystemctlLeavesNoSandbox(t *testing.T) {
	for _, action := range []string{"restart", "stop", "kill -s KILL"} {
		t.Run(action, func(t *testing.T) {
			b, pid := busy(t), property(t, service, "MainPID")

			run(t, "systemctl", append(strings.Fields(action), service)...)

			if action != "stop" {
				awaitSuccessor(t, pid)
			} else if result := property(t, service, "Result"); result != "success" {
				t.Errorf("the stop's result is %s", result)
			}
			b.wantDead()
			if last := b.awaitGone(); last.EndReason != api.EndDaemonStopped {
				t.Errorf("the sandbox ended as %s", last.EndReason)
			}
		})
	}
}

// dropIn overrides settings of the service until the test ends.
func dropIn(t *testing.T, settings string) {
	t.Helper()
	const dir = "/run/systemd/system/" + service + ".d"
	rig.Check(t, os.MkdirAll(dir, 0o755))
	rig.Check(t, os.WriteFile(dir+"/test.conf", []byte("[Service]\n"+settings+"\n"), 0o644))
	run(t, "systemctl", "daemon-reload")
	t.Cleanup(func() {
		rig.Check(t, os.RemoveAll(dir))
		run(t, "systemctl", "daemon-reload")
	})
}

func TestTheSweepAfterAKillNeedsNoNewDaemon(t *testing.T) {
	dropIn(t, "Restart=no")
	b := busy(t)
	info, err := connect(t).Info(bounded(t))
	rig.Check(t, err)
	// As a kill between create and start leaves one. AutoRemove never takes it.
	rig.Docker(t, "create", "--label", "sandboxd.instance="+info.Instance, "sandboxd/base", "true")

	run(t, "systemctl", "kill", "--signal", "KILL", "--kill-whom", "main", service)

	await(t, "the service has failed", func() bool { return property(t, service, "ActiveState") == "failed" })
	if b.wantDead(); rig.Docker(t, "ps", "--all", "--quiet") != "" {
		t.Error("the container that never started is left")
	}
}

func TestARequestDuringARestartWaitsAndIsServed(t *testing.T) {
	const gate = places.SystemState + "/gate"
	serve(t, noPool)
	dropIn(t, "ExecStartPre=/bin/sh -c 'until rm "+gate+" 2>/dev/null; do sleep 1; done'")
	run(t, "systemctl", "restart", "--no-block", service)
	await(t, "no daemon runs", func() bool { return property(t, service, "SubState") == "start-pre" })
	curl := exec.CommandContext(bounded(t), "curl", "-sS", "--unix-socket", places.SystemSocket, "http://sandboxd/v1/run", "-d", `{"shell": "echo served"}`)
	var reply strings.Builder
	curl.Stdout, curl.Stderr = &reply, &reply
	rig.Check(t, curl.Start())
	await(t, "the request waits in the socket's backlog", func() bool {
		sockets, err := os.ReadFile("/proc/net/unix")
		return err == nil && strings.Count(string(sockets), places.SystemSocket) > 1
	})

	rig.Check(t, os.WriteFile(gate, nil, 0o644))

	if err := curl.Wait(); err != nil || !strings.Contains(reply.String(), `"stdout":"served\n"`) {
		t.Errorf("curl: %v: %s", err, &reply)
	}
}

func TestARestartOfDockerLeavesNoSandboxAndTheDaemonCarriesOn(t *testing.T) {
	b, pid := busy(t), property(t, service, "MainPID")

	run(t, "systemctl", "restart", "docker.service")

	if last := b.awaitGone(); last.EndReason != api.EndLost {
		t.Errorf("the sandbox ended as %s", last.EndReason)
	}
	b.wantDead()
	create(t, api.Spec{}).want("echo again", "again")
	if now := property(t, service, "MainPID"); now != pid {
		t.Errorf("the daemon's pid went from %s to %s", pid, now)
	}
}

func TestTheWatchdogRestartsAFrozenDaemon(t *testing.T) {
	b, pid := busy(t), property(t, service, "MainPID")
	fed := property(t, service, "WatchdogTimestampMonotonic")
	await(t, "a daemon that answers feeds the watchdog", func() bool { return property(t, service, "WatchdogTimestampMonotonic") != fed })
	const bite = "Watchdog timeout"
	if strings.Contains(journal(t, "--unit", service), bite) {
		t.Error("the watchdog has bitten a daemon that was not frozen")
	}
	number, err := strconv.Atoi(pid)
	rig.Check(t, err)

	rig.Check(t, syscall.Kill(number, syscall.SIGSTOP))

	awaitSuccessor(t, pid)
	rig.WantText(t, journal(t, "--unit", service), bite)
	b.wantDead()
}
