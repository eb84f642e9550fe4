//go:build integration

package jobs_test

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestJobsWaitForAStateDiskThatIsFullAndThenRunOnce(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	p, disk := newProject(t), rig.Dir(t)
	rig.Check(t, syscall.Mount("tmpfs", disk, "tmpfs", 0, "size=64m,nr_inodes=1000,mode=0755"))
	t.Cleanup(func() { rig.Check(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	_, q := start(t, rig.Options{StateDir: disk + "/state", Config: config("sh: " + shell + ", " + p.keys(true))})
	// Out of inodes and not of bytes, so that the jobs can still be submitted.
	var usage syscall.Statfs_t
	rig.Check(t, syscall.Statfs(disk, &usage))
	rig.Check(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, fmt.Sprintf("nr_inodes=%d", usage.Files-usage.Ffree)))

	first, second := q.script("sh", "echo 1 >>ran"), q.script("sh", "echo 2 >>ran")

	q.wantWaiting(first, "no space left")
	q.wantWaiting(second, "no space left")
	rig.Check(t, syscall.Mount("", disk, "", syscall.MS_REMOUNT, "nr_inodes=1000"))
	if q.want(second, api.JobSucceeded); p.read("ran") != "1\n2\n" {
		t.Errorf("these ran: %q", p.read("ran"))
	}
}

func TestJobsWaitForADockerWhoseDiskIsFull(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	dataRoot := rig.Dir(t)
	rig.Check(t, syscall.Mount("tmpfs", dataRoot, "tmpfs", 0, "size=4k"))
	t.Cleanup(func() { rig.Check(t, syscall.Unmount(dataRoot, syscall.MNT_DETACH)) })
	proxy := rig.NewDockerProxy(t)
	proxy.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			http.Error(w, "mkdir "+dataRoot+"/overlay2/a-init: no space left on device", http.StatusInternalServerError)
			return
		}
		rig.AlterReply("/info", func(info map[string]any) { info["DockerRootDir"] = dataRoot })(w, r, engine)
	})
	_, q := start(t, rig.Options{DockerHost: proxy.Host, Config: config("ok: command: [true]")})

	id := q.submit(api.JobSpec{Kind: "ok"})

	q.wantWaiting(id, "no space left")
	proxy.Use(nil)
	q.want(id, api.JobSucceeded)
}
