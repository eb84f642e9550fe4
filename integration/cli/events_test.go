//go:build integration

package cli_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestEventsCanBePickedByType(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	ctl(t, d.Caller, "run", "true").wants(0)
	ctl(t, d.Caller, "run", "--network", "open", "true").wants(125, "forbidden")

	rig.Eventually(t, "the refusal is logged", func() bool { return len(d.Logged("request.refused")) > 0 })
	for flags, want := range map[string][]string{
		"--type request.refused":                      {"request.refused"},
		"--type command.ended --type sandbox.created": {"sandbox.created", "command.ended"},
		"--type job.state,command.ended":              {"command.ended"},
	} {
		var printed []string
		for line := range strings.Lines(ctl(t, d.Caller, strings.Fields("events "+flags)...).wants(0).stdout) {
			printed = append(printed, strings.Fields(line)[2])
		}
		if !slices.Equal(printed, want) {
			t.Errorf("events %s printed %q, want %q", flags, printed, want)
		}
	}

	all := ctl(t, d.Caller, "events").wants(0).stdout
	rig.WantText(t, all, "image=sandboxd/base", "passed=true\n", "outcome=exited exit_code=0\n", "code=forbidden count=1")
	for line := range strings.Lines(all) {
		if len(line) > 240 {
			t.Errorf("a line has %d bytes: %s", len(line), line)
		}
	}
}
