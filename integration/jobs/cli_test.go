//go:build integration

package jobs_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestTheCommandLineSubmitsFollowsListsAndCancels(t *testing.T) {
	t.Parallel()
	d, q := start(t, rig.Options{Config: config(
		"sh: "+shell, "show: command: [sh, -c, 'cat $0; exit $2', '{input}'], options: {--exit: int}", "absent: command: [no-such-program]",
	)})
	ctl := func(stdin string, status int, args ...string) string {
		t.Helper()
		command := d.Ctl(append([]string{"job"}, args...)...)
		command.Stdin = strings.NewReader(stdin)
		out, _ := command.CombinedOutput()
		if command.ProcessState.ExitCode() != status {
			t.Fatalf("%v: %s, want %d\n%s", args, command.ProcessState, status, out)
		}
		return string(out)
	}

	if out := ctl("\ufeff{\r\n\"a\": \"é\"}\r\n", 3, "submit", "--wait", "--name", "three", "--input", "-", "show", "--", "--exit", "3"); out != `{"a":"é"}` {
		t.Errorf("submit --wait printed %q", out)
	}
	rig.WantText(t, ctl("", 127, "submit", "--wait", "absent"), "no-such-program")
	rig.WantText(t, ctl("", 125, "submit", "--wait", "--after", "three", "show"), "(skipped)")
	rig.WantText(t, ctl("{", 125, "submit", "--input", "-", "show"), "not valid JSON")
	rig.WantText(t, ctl("", 125, "submit", "--after", "", "show"), "--after is empty")
	rig.WantText(t, ctl("", 0, "kinds"), "--exit INT", "absent")

	id := strings.TrimSpace(ctl("", 0, "submit", "--label", "note=a\x1b[2J", "sh", "--", "trap 'echo down; exit' TERM; sleep 999 & echo up; wait"))
	var followed strings.Builder
	follower := d.Ctl("job", "logs", "-f", id)
	follower.Stdout = &followed
	rig.Check(t, follower.Start())
	q.awaitOutput(id)
	rig.WantText(t, ctl("", 0, "ls", "--state", "running"), id, `note=a\x1b[2J`)
	rig.WantText(t, ctl("", 125, "cancel", id, "three", "nobody"), id+" cancelled", " failed", "no job")
	if rig.Check(t, follower.Wait()); followed.String() != "up\ndown\n" {
		t.Errorf("logs -f printed %q", followed.String())
	}
	var list api.JobList
	if rig.Check(t, json.Unmarshal([]byte(ctl("", 0, "ls", "--json", "--kind", "show")), &list)); len(list.Jobs) != 2 {
		t.Errorf("ls --json = %+v", list)
	}
}
