package seccomp

import (
	"regexp"
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// By the look of its name, so that a call which a later list of Docker's adds is noticed.
func TestNoCallThatSetsAModeIsAllowedOutrightWithoutSetID(t *testing.T) {
	setsMode := regexp.MustCompile(`chmod|mknod|^creat$|^open|io_uring`)
	for _, arch := range []string{"amd64", "arm64"} {
		profile, err := Profile(arch)
		if err != nil {
			t.Fatal(err)
		}
		withoutSetID(profile)
		for _, rule := range profile.Syscalls {
			if i := slices.IndexFunc(rule.Names, setsMode.MatchString); i >= 0 && rule.Action == specs.ActAllow && len(rule.Args) == 0 {
				t.Errorf("%s: %s is allowed with any mode", arch, rule.Names[i])
			}
		}
	}
}

func TestPolicyWithoutSetIDChangesOnlyOnPurpose(t *testing.T) {
	const want = "sha256:66c7bee76af00f08554812e6f87b5c82383de9c3ab7c0375a989feb24679f2ed"
	if _, digest, err := Encode(forWriter("amd64")); err != nil || digest != want {
		t.Errorf("Encode() = %s, %v, want %s", digest, err, want)
	}
}
