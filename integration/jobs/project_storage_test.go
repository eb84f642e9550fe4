//go:build integration

package jobs_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func kindAt(name, dir string) string {
	return fmt.Sprintf("%s: command: [true], %s", name, project{dir, 1200, 1300}.keys(false))
}

func TestAProjectThatOverlapsAMovedDataRootIsRefused(t *testing.T) {
	t.Parallel()
	disk := rig.Dir(t)
	proxy := rig.NewDockerProxy(t)
	proxy.Use(rig.AlterReply("/info", func(info map[string]any) {
		info["DockerRootDir"] = disk + "/data/docker/100000.100000"
		info["SecurityOptions"] = []string{"name=seccomp", "name=userns"}
		info["Containerd"] = map[string]any{"Address": disk + "/run/containerd.sock"}
	}))
	d, q := start(t, rig.Options{DockerHost: proxy.Host, Config: config(
		kindAt("inside", disk+"/data/docker/volumes"), kindAt("around", disk+"/data"), kindAt("socket", disk+"/run"), kindAt("beside", disk+"/data/docker2"),
	)})
	wantRefused := func() {
		t.Helper()
		for _, kind := range []string{"inside", "around", "socket"} {
			_, err := q.SubmitJob(t.Context(), api.JobSpec{Kind: kind})
			rig.WantError(t, err, api.CodeUnenforceable, "no job may see")
		}
	}

	wantRefused()
	proxy.Down()
	d.Raw("GET", "/v1/health", "")
	wantRefused()
	q.submit(api.JobSpec{Kind: "beside"})
	proxy.Up()
}

// Docker does not say where containerd keeps images, so this asks a container for its layers, as an admin would.
func TestAProjectAmongTheEnginesImagesNeverRuns(t *testing.T) {
	t.Parallel()
	mounts := rig.Docker(t, "run", "--rm", "--network=none", "sandboxd/base", "cat", "/proc/mounts")
	found := regexp.MustCompile(`upperdir=(\S+?)/(overlay2|io\.containerd\.snapshotter[^/]+)/`).FindStringSubmatch(mounts)
	if found == nil {
		t.Fatalf("no overlay among:\n%s", mounts)
	}
	d, q := start(t, rig.Options{})

	if !d.Reload(config(kindAt("images", filepath.Join(found[1], found[2])))) {
		rig.WantText(t, d.Log(), "would show a job the host's /var/") // it is in the usual place
		return
	}
	job, err := q.SubmitJob(t.Context(), api.JobSpec{Kind: "images"})
	if err != nil {
		rig.WantError(t, err, api.CodeUnenforceable, "no job may see") // it is in Docker's data root
		return
	}
	q.want(job.ID, api.JobFailed, "project_apart_from_images")
}
