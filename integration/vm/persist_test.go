//go:build vm

package vm_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAPersistOutlastsRestartsOfTheServiceAndOfDocker(t *testing.T) {
	serve(t, "{quotas: {disk_floor: 16MiB}, profiles: {default: {pool: 0, max_limits: {disk: 64MiB}, disk_quota: policed}}}")
	diary := ""
	write := func(entry string) box {
		b := create(t, api.Spec{Persist: "diary", Limits: api.Limits{DiskBytes: 64 << 20}})
		diary += entry
		b.want("printf "+entry+" >>diary; cat diary", diary)
		return b
	}
	wantSaved := func(b box, reason api.EndReason) {
		t.Helper()
		if last := b.awaitGone(); last.EndReason != reason || last.Cleanup.Saved != api.SaveSucceeded {
			t.Errorf("the sandbox ended as %s, with %+v", last.EndReason, *last.Cleanup)
		}
	}

	restarted := write("a")
	run(t, "systemctl", "restart", service)
	wantSaved(restarted, api.EndDaemonStopped)

	killed, pid := write("b"), property(t, service, "MainPID")
	_, err := connect(t).Pause(bounded(t), killed.ID)
	rig.Check(t, err)
	run(t, "systemctl", "kill", "--signal", "KILL", "--kill-whom", "main", service)
	awaitSuccessor(t, pid)
	wantSaved(killed, api.EndDaemonStopped)

	lost := write("c")
	run(t, "systemctl", "restart", "docker.service")
	wantSaved(lost, api.EndLost)

	write("d")
}
