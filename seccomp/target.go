package seccomp

import (
	"fmt"
	"maps"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Target is an architecture as a filter sees it. Each that has a policy is little-endian.
type Target struct {
	// Arch is the kernel's code for it.
	Arch uint32
	// Names has its calls by number, spelled as in a policy.
	Names map[int]string
}

// TargetOf returns a policy's one architecture.
func TargetOf(profile *specs.LinuxSeccomp) (Target, error) {
	switch {
	case slices.Equal(profile.Architectures, []specs.Arch{specs.ArchX86_64}):
		return Target{unix.AUDIT_ARCH_X86_64, maps.Clone(arch.X86_64.SyscallNumbers)}, nil
	case slices.Equal(profile.Architectures, []specs.Arch{specs.ArchAARCH64}):
		return Target{unix.AUDIT_ARCH_AARCH64, arm64Names()}, nil
	}
	return Target{}, fmt.Errorf("cannot compile for the architectures %v", profile.Architectures)
}

// arm64Names mends the library's table. That was read from a header which 32-bit
// architectures share, so it has their calls with 64-bit times, and another name for one call.
func arm64Names() map[int]string {
	const firstTime64, lastTime64 = 403, 423
	names := maps.Clone(arch.AARCH64.SyscallNumbers)
	maps.DeleteFunc(names, func(number int, _ string) bool { return firstTime64 <= number && number <= lastTime64 })
	names[arch.AARCH64.SyscallNames["fstatat"]] = "newfstatat"
	return names
}
