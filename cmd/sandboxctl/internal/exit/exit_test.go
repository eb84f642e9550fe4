package exit

import (
	"errors"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func TestEachEndingHasItsStatusAndItsReason(t *testing.T) {
	exited := func(code int) api.Result {
		return api.Result{Outcome: api.OutcomeExited, ExitCode: &code, LimitsHit: []string{"pids"}, DeniedEgress: []string{"a.test:0", "b\x1b.test:80"}}
	}
	for _, c := range []struct {
		err    error
		status int
		said   string
	}{
		{Like(exited(0)), 0, ""},
		{Like(exited(1)), 1, "the sandbox hit its pids limit\nthe sandbox's network refused a.test, b\\x1b.test:80\n"},
		{Like(api.Result{Outcome: api.OutcomeExited, ExitCode: new(137)}), 137, ""},
		{Like(api.Result{Outcome: api.OutcomeExited, ExitCode: new(0), Message: "destroyed"}), 0, "destroyed (exited)\n"},
		{Like(api.Result{Outcome: api.OutcomeSignaled, Signal: new("SIGSEGV"), Message: "m"}), 139, "m (signaled)\n"},
		{Like(api.Result{Outcome: api.OutcomeSignaled, Signal: new("SIG35"), Message: "m"}), 163, "m (signaled)\n"},
		{Like(api.Result{Outcome: api.OutcomeOOMKilled, LimitsHit: []string{"memory"}, Message: "m"}), 137, "m (oom_killed)\n"},
		{Like(api.Result{Outcome: api.OutcomeTimedOut, Signal: new("SIGKILL"), Message: "m"}), 124, "m (timed_out)\n"},
		{Like(api.Result{Outcome: api.OutcomeCPUExceeded, Message: "m"}), 124, "m (cpu_exceeded)\n"},
		{Like(api.Result{Outcome: api.OutcomeStartFailed, Message: "m\nx"}), 127, "m\\nx (start_failed)\n"},
		{Like(api.Result{Outcome: api.OutcomeSandboxLost, Message: "m"}), 125, "m (sandbox_lost)\n"},
		{Like(api.Result{Outcome: api.OutcomeExited, ExitCode: new(1), LimitsHit: []string{"disk"}}), 1,
			"the sandbox hit its disk limit; remove some files, or ask for a larger --disk\n"},
		{Like(api.Result{Outcome: "from_a_later_release"}), 125, "the program did not exit by itself (from_a_later_release)\n"},
		{api.Errorf(api.CodeForbidden, "no\x1b[2J"), 125, "no\\x1b[2J (forbidden)\n"},
		{Failures([]error{errors.New("a"), nil, errors.New("b")}), 125, "a\nb\n"},
		{Failures([]error{nil}), 0, ""},
	} {
		var stderr strings.Builder
		status := Report(&stderr, c.err)
		if said := strings.ReplaceAll(stderr.String(), "sandboxctl: ", ""); status != c.status || said != c.said {
			t.Errorf("got %d and %q, want %d and %q", status, said, c.status, c.said)
		}
	}
}
