package seccomp

import (
	"maps"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// modeArguments maps each call that can give a file a mode to that argument's
// position. mkdir is not one: the kernel drops both bits from its mode.
func modeArguments() map[string]uint {
	return map[string]uint{
		"chmod": 1, "fchmod": 1, "fchmodat": 2, "fchmodat2": 2,
		"creat": 1, "open": 2, "openat": 3, "mknod": 1, "mknodat": 2,
	}
}

// withoutSetID narrows a policy so that no file can be made setuid or setgid.
func withoutSetID(profile *specs.LinuxSeccomp) {
	modes := modeArguments()
	for i := range profile.Syscalls {
		rule := &profile.Syscalls[i]
		rule.Names = slices.DeleteFunc(rule.Names, func(name string) bool { return modes[name] != 0 || name == "openat2" })
	}
	lacks := func(index uint, bits uint64) specs.LinuxSeccompArg {
		return specs.LinuxSeccompArg{Index: index, Value: bits, ValueTwo: 0, Op: specs.OpMaskedEqual}
	}
	for _, name := range slices.Sorted(maps.Keys(modes)) {
		profile.Syscalls = append(profile.Syscalls, allow(name, lacks(modes[name], unix.S_ISUID|unix.S_ISGID)))
	}
	// An open that makes no file ignores its mode, so the register may hold anything.
	const creates = unix.O_CREAT | unix.O_TMPFILE&^unix.O_DIRECTORY
	profile.Syscalls = append(profile.Syscalls,
		allow("open", lacks(1, creates)), allow("openat", lacks(2, creates)),
		// A filter cannot see openat2's mode. On ENOSYS, its callers fall back to openat.
		specs.LinuxSyscall{Names: []string{"openat2"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))},
	)
}
