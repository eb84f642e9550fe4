//go:build vm

package vm_test

import (
	"os"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// The project is in a home that the service's user cannot enter, so only the sandbox can judge its links.
func TestAJobWritesAProjectThatTheDaemonCannotRead(t *testing.T) {
	const project = "/home/analyst/project"
	t.Cleanup(func() { _ = os.RemoveAll("/home/analyst") })
	run(t, "install", "--directory", "--mode=0700", "--owner=1200", "--group=1300", "/home/analyst", project)
	rig.Check(t, os.Symlink("/tmp", project+"/away"))
	c := serve(t, noPool+`
kinds:
  write:
    users: [root]
    command: [sh, -c, 'cp $0 $2 && ! chmod u+s $2 && ! chmod g+s $2', '{input}']
    options: {--out: path}
    project: {path: `+project+`, writable: true, user: "1200:1300"}`)
	finish := func(out string) api.Job {
		job, err := c.SubmitJob(bounded(t), api.JobSpec{Kind: "write", Args: []string{"--out", out}, Input: []byte(`[1]`)})
		rig.Check(t, err)
		job, err = c.WaitJob(bounded(t), job.ID, nil)
		rig.Check(t, err)
		box{api.Sandbox{ID: job.SandboxID}, t}.awaitGone()
		return job
	}

	if job := finish("result"); job.State != api.JobSucceeded {
		t.Fatalf("the job ended as %s (%s): %+v", job.State, job.Reason, job.Result)
	}
	if got := run(t, "stat", "--format=%u:%g %a %s", project+"/result"); got != "1200:1300 644 3" {
		t.Errorf("the file's owner, mode and size = %s", got)
	}
	if job := finish("away/result"); job.State != api.JobFailed || !strings.Contains(job.Reason, "--out") || job.StartedAt != nil {
		t.Errorf("through a link that leaves the project, the job = %+v", job)
	}
}
