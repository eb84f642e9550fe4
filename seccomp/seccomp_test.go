package seccomp

import (
	"slices"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// The list derives from a dependency, so an upgrade of that could widen it unnoticed.
func TestDangerousCallsAreNeverAllowedOutright(t *testing.T) {
	never := []string{
		"ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "kcmp", "unshare", "setns", "clone", "clone3",
		"io_uring_setup", "io_uring_enter", "io_uring_register", "bpf", "keyctl", "add_key", "request_key",
		"mount", "umount2", "pivot_root", "chroot", "fsopen", "move_mount", "open_tree", "open_by_handle_at",
		"perf_event_open", "userfaultfd", "init_module", "kexec_load", "modify_ldt", "socket", "personality",
	}
	for name := range withdrawn() {
		never = append(never, name)
	}
	for _, arch := range []string{"amd64", "arm64"} {
		profile, err := Profile(arch)
		if err != nil {
			t.Fatal(err)
		}
		if profile.DefaultAction != specs.ActErrno || len(profile.Architectures) != 1 {
			t.Errorf("%s: default %s for %v, want a refusal and one ABI", arch, profile.DefaultAction, profile.Architectures)
		}
		for _, rule := range profile.Syscalls {
			for _, name := range rule.Names {
				if rule.Action == specs.ActAllow && len(rule.Args) == 0 && slices.Contains(never, name) {
					t.Errorf("%s: %s is allowed with any arguments", arch, name)
				}
			}
		}
	}
}

// The digest is part of every policy hash, so a change breaks callers' expect_policy.
func TestPolicyChangesOnlyOnPurpose(t *testing.T) {
	const want = "sha256:4f62fb68d62409d4ee2c468434f76031c74b32a92b60db49123caf774133cdfb"
	if _, digest, err := Encode(must(Profile("amd64"))); err != nil || digest != want {
		t.Errorf("Encode() = %s, %v, want %s", digest, err, want)
	}
}

func TestUnknownArchitectureGetsNoPolicy(t *testing.T) {
	if profile, err := Profile("riscv64"); err == nil {
		t.Errorf("Profile() = %v, want an error", profile)
	}
}
