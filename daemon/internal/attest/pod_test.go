package attest

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
)

func soundPod() (api.Policy, link.Report, engine) {
	want, seen := sound()
	want.Engine = api.EngineKubernetes
	want.Unverified = []string{"pids_limit"}
	seen.Pids = -1
	seen.Ptrace = "ESRCH"
	seen.Userfaultfd = "EPERM"
	seen.IPv6 = "EAFNOSUPPORT"
	seen.Interfaces = []string{"lo", "eth0"}
	return want, seen, engine{{Name: containers.CheckCanary, Passed: true}, {Name: containers.CheckNode, Passed: true}}
}

func TestAPodPassesOnTrustOnlyWhatItsOperatorNamedAndSaysSo(t *testing.T) {
	want, seen, own := soundPod()

	attestation := Attest(want, seen, own)

	trusted := slices.DeleteFunc(attestation.Checks, func(check api.Check) bool { return !check.Unverified })
	if !attestation.Passed || len(trusted) != 1 || trusted[0].Name != "pids_limit" || !strings.HasPrefix(trusted[0].Observed, "unverified") {
		t.Errorf("passed = %v, on trust: %+v", attestation.Passed, trusted)
	}
	want.Unverified = nil
	if err := Failure(Attest(want, seen, own)); err == nil || !strings.Contains(err.Error(), "kubernetes.accept_unverified") {
		t.Errorf("with nothing accepted: %v", err)
	}
}

func TestNoTrustCoversAPodsNetworkItsMemoryOrALimitThatShowsWrong(t *testing.T) {
	for name, harm := range map[string]func(*link.Report, *engine){
		containers.CheckCanary:       func(_ *link.Report, own *engine) { (*own)[0].Passed = false },
		containers.CheckNode:         func(_ *link.Report, own *engine) { *own = (*own)[:1] },
		"seccomp_denies_ipv6":        func(seen *link.Report, _ *engine) { seen.IPv6 = "EINVAL" },
		"seccomp_denies_userfaultfd": func(seen *link.Report, _ *engine) { seen.Userfaultfd = "EINVAL" },
		"cpu_limit":                  func(seen *link.Report, _ *engine) { seen.CPUs = 4 },
		"memory_limit":               func(seen *link.Report, _ *engine) { seen.MemoryBytes = -1 },
	} {
		want, seen, own := soundPod()
		want.Unverified = append(want.Unverified, name)
		harm(&seen, &own)

		if got := failed(Attest(want, seen, own)); !slices.Equal(got, []string{name}) {
			t.Errorf("with a fault in %s, the failures are %v", name, got)
		}
	}
}

func TestNothingIsTakenOnTrustOnDocker(t *testing.T) {
	want, seen := sound()
	want.Unverified = []string{"pids_limit"}
	seen.Pids = -1

	if got := failed(judge(want, seen)); !slices.Equal(got, []string{"pids_limit"}) {
		t.Errorf("the failures are %v", got)
	}
}
