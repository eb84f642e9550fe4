//go:build integration

package cli_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestWhatTheDaemonHoldsCanBeRead(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0}}\nkinds: {greet: {command: [echo, hello]}}"})
	rig.WantText(t, ctl(t, d.Caller, "metrics").wants(0).stdout, "# TYPE sandboxd_")
	rig.WantText(t, ctl(t, d.Caller, "openapi").wants(0).stdout, `"/v1/run": {`)

	ctl(t, d.Caller, "job", "submit", "--wait", "--name", "first", "greet").prints("hello\n")
	if job := decode[api.Job](ctl(t, d.Caller, "job", "inspect", "first").wants(0)); job.State != api.JobSucceeded {
		t.Errorf("the job is %+v", job)
	}
	saved := d.Box(api.Spec{}).Save("tools")
	if template := decode[api.Template](ctl(t, d.Caller, "template", "inspect", "tools").wants(0)); template.ID != saved.ID {
		t.Errorf("the template is %+v, want %+v", template, saved)
	}
}
