package seccomp

import (
	"maps"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/seccomp/seccomptest"
)

type call = seccomptest.Call

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func compiled(t *testing.T, profile *specs.LinuxSeccomp) seccomptest.Filter {
	return seccomptest.Load(t, must(Compile(profile)))
}

func forWriter(goarch string) *specs.LinuxSeccomp {
	return must(ProfileFor(goarch, Variant{WritesToHost: true}))
}

// reading is the runtime specification's meaning of a policy, with no thought for speed. An errno overrides an allowance.
func reading(profile *specs.LinuxSeccomp, name string, args [6]uint64) uint32 {
	answer := func(action specs.LinuxSeccompAction, errno *uint) uint32 {
		if action == specs.ActAllow {
			return seccomptest.Allow
		}
		return unix.SECCOMP_RET_ERRNO | uint32(*errno)
	}
	fails := func(c specs.LinuxSeccompArg) bool {
		if c.Op == specs.OpMaskedEqual {
			return args[c.Index]&c.Value != c.ValueTwo
		}
		return (args[c.Index] == c.Value) != (c.Op == specs.OpEqualTo)
	}
	verdict := answer(profile.DefaultAction, profile.DefaultErrnoRet)
	for _, rule := range profile.Syscalls {
		if slices.Contains(rule.Names, name) && !slices.ContainsFunc(rule.Args, fails) {
			verdict = answer(rule.Action, rule.ErrnoRet)
			if verdict != seccomptest.Allow {
				break
			}
		}
	}
	return verdict
}

func TestTheProgramDecidesEveryCallAsThePolicyReads(t *testing.T) {
	const newest = 466 // removexattrat, on both architectures
	wide := &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(unix.EACCES))}
	wide.Architectures = []specs.Arch{specs.ArchX86_64}
	wide.Syscalls = []specs.LinuxSyscall{
		allow("read", equals(5, 7<<32|9), specs.LinuxSeccompArg{Index: 4, Value: 3<<32 | 5, Op: specs.OpNotEqual}),
		allow("read", specs.LinuxSeccompArg{Index: 3, Value: 0xf0<<32 | 0x0f, ValueTwo: 0x30<<32 | 0x03, Op: specs.OpMaskedEqual}),
		allow("write", equals(0, 1)), allow("write"), allow("removexattrat"),
	}
	profiles := []*specs.LinuxSeccomp{wide}
	for _, goarch := range []string{"amd64", "arm64"} {
		profiles = append(profiles, must(Profile(goarch)), forWriter(goarch), must(Denials(goarch, false)))
		profiles = append(profiles, must(ProfileFor(goarch, Variant{Root: true, Debug: true, Policed: true})))
	}
	for i, profile := range profiles {
		target := must(TargetOf(profile))
		filter := compiled(t, profile)
		for number := range newest + 1 {
			name := target.Names[number]
			for _, args := range seccomptest.Arguments(profile, name) {
				got := filter(call{Arch: target.Arch, Number: uint32(number), Args: args})
				if want := reading(profile, name, args); got != want {
					t.Fatalf("policy %d: %s (%d) with %#x gives %#x, want %#x", i, name, number, args, got, want)
				}
			}
		}
	}
}

// The numbers are the kernel's, written out, so that a wrong table would show.
func TestOtherABIsAreKilledAndNewerCallsAreAbsent(t *testing.T) {
	const (
		x64, i386    = unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_I386
		arm64, arm32 = unix.AUDIT_ARCH_AARCH64, unix.AUDIT_ARCH_ARM
	)
	for _, c := range []struct {
		name, goarch string
		call         call
		want         uint32
	}{
		{"getpid", "amd64", call{Arch: x64, Number: 39}, seccomptest.Allow},
		{"getpid of i386", "amd64", call{Arch: i386, Number: 20}, seccomptest.Kill},
		{"getpid of x32", "amd64", call{Arch: x64, Number: 1<<30 | 39}, seccomptest.Kill},
		{"getpid of arm64", "amd64", call{Arch: arm64, Number: 172}, seccomptest.Kill},
		{"a skipped call", "amd64", call{Arch: x64, Number: math.MaxUint32}, seccomptest.EPERM},
		{"a hole in the table", "amd64", call{Arch: x64, Number: 400}, seccomptest.EPERM},
		{"open_tree_attr", "amd64", call{Arch: x64, Number: 467}, seccomptest.ENOSYS},
		{"getpid", "arm64", call{Arch: arm64, Number: 172}, seccomptest.Allow},
		{"newfstatat", "arm64", call{Arch: arm64, Number: 79}, seccomptest.Allow},
		{"sync_file_range", "arm64", call{Arch: arm64, Number: 84}, seccomptest.Allow},
		{"a 32-bit call's number", "arm64", call{Arch: arm64, Number: 403}, seccomptest.EPERM},
		{"ptrace", "arm64", call{Arch: arm64, Number: 117}, seccomptest.EPERM},
		{"a thread", "arm64", call{Arch: arm64, Number: 220, Args: [6]uint64{unix.CLONE_VM}}, seccomptest.Allow},
		{"a namespace", "arm64", call{Arch: arm64, Number: 220, Args: [6]uint64{unix.CLONE_NEWUSER}}, seccomptest.EPERM},
		{"clone3", "arm64", call{Arch: arm64, Number: 435}, seccomptest.ENOSYS},
		{"getpid of 32-bit Arm", "arm64", call{Arch: arm32, Number: 20}, seccomptest.Kill},
		{"open_tree_attr", "arm64", call{Arch: arm64, Number: 467}, seccomptest.ENOSYS},
	} {
		for _, profile := range []*specs.LinuxSeccomp{must(Profile(c.goarch)), forWriter(c.goarch)} {
			if got := compiled(t, profile)(c.call); got != c.want {
				t.Errorf("%s on %s gives %#x, want %#x", c.name, c.goarch, got, c.want)
			}
		}
	}
}

// Compile passes over a name that its table lacks, which is right only for another architecture's call.
func TestEveryListedCallHasANumberOnSomeArchitecture(t *testing.T) {
	elsewhere := []string{"riscv_hwprobe"}
	for _, profile := range []*specs.LinuxSeccomp{forWriter("amd64"), must(Denials("amd64", false))} {
		for _, rule := range profile.Syscalls {
			for _, name := range rule.Names {
				known := slices.ContainsFunc([]*arch.Info{arch.X86_64, arch.I386, arch.ARM}, func(table *arch.Info) bool {
					_, found := table.SyscallNames[name]
					return found
				})
				if !known && !slices.Contains(elsewhere, name) {
					t.Errorf("no table has %s", name)
				}
			}
		}
	}
}

// Each call of arm64 is also one of amd64, so a name that only its table has is misspelled, and would be refused.
func TestBothTablesSpellACallAlike(t *testing.T) {
	for _, name := range arm64Names() {
		if _, shared := arch.X86_64.SyscallNames[name]; !shared && name != "arch_specific_syscall" {
			t.Errorf("only arm64 has %s", name)
		}
	}
}

func TestTheSecondLayerRefusesNothingThatAListAllows(t *testing.T) {
	for _, goarch := range []string{"amd64", "arm64"} {
		for _, variant := range []Variant{{}, {WritesToHost: true}, {Root: true, Debug: true, Policed: true}} {
			list := must(ProfileFor(goarch, variant))
			denials := must(Denials(goarch, variant.Debug))
			for _, name := range must(TargetOf(list)).Names {
				for _, args := range slices.Concat(seccomptest.Arguments(list, name), seccomptest.Arguments(denials, name)) {
					if reading(list, name, args) == seccomptest.Allow && reading(denials, name, args) != seccomptest.Allow {
						t.Fatalf("%s: %s with %#x is listed, and denied", goarch, name, args)
					}
				}
			}
		}
	}
}

func TestEachVariantHasADigestAndAProgramOfItsOwn(t *testing.T) {
	digests := map[string]bool{}
	for bits := range 64 {
		variant := Variant{bits&1 != 0, bits&2 != 0, bits&4 != 0, bits&8 != 0, bits&16 != 0, bits&32 != 0}
		list := ListFor(variant)
		if digests[list.Digest] || !slices.Equal(list.Program, must(Compile(must(ProfileFor(runtime.GOARCH, variant))))) {
			t.Errorf("%+v has another's digest or program", variant)
		}
		digests[list.Digest] = true
	}
}

func TestOnlyDebugAllowsMoreThanTheUsualList(t *testing.T) {
	usual := must(Profile("amd64"))
	for variant, want := range map[Variant][]string{
		{Root: true, Policed: true}: nil,
		{Networked: true}:           nil,
		{Debug: true}:               {"personality", "process_vm_readv", "process_vm_writev", "ptrace"},
	} {
		list := must(ProfileFor("amd64", variant))
		more := map[string]bool{}
		for _, name := range must(TargetOf(list)).Names {
			for _, args := range seccomptest.Arguments(list, name) {
				if reading(list, name, args) == seccomptest.Allow && reading(usual, name, args) != seccomptest.Allow {
					more[name] = true
				}
			}
		}
		if got := slices.Sorted(maps.Keys(more)); !slices.Equal(got, want) {
			t.Errorf("%+v adds %v, want %v", variant, got, want)
		}
	}
}

func TestWhatRuncWouldReadDifferentlyDoesNotCompile(t *testing.T) {
	for name, rules := range map[string][]specs.LinuxSyscall{
		"two conditions on one argument": {allow("read", equals(0, 1), equals(0, 2))},
		"two actions for one call":       {allow("read", equals(0, 1)), {Names: []string{"read"}, Action: specs.ActErrno}},
		"a seventh argument":             {allow("read", equals(6, 1))},
		"an unknown comparison":          {allow("read", specs.LinuxSeccompArg{Op: specs.OpLessThan})},
		"an unknown action":              {{Names: []string{"read"}, Action: specs.ActNotify}},
		"no call":                        {allow("nothing")},
	} {
		profile := &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, Architectures: []specs.Arch{specs.ArchX86_64}, Syscalls: rules}
		if _, err := Compile(profile); err == nil {
			t.Errorf("a policy with %s compiled", name)
		}
	}
}
