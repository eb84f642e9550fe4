package seccomp

import (
	"math"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// except answers a call with errno where the conditions hold, even if another rule allows it.
func except(name string, errno unix.Errno, conditions ...specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActErrno, ErrnoRet: new(uint(errno)), Args: conditions}
}

func masked(index uint, mask, value uint64) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Index: index, Value: mask, ValueTwo: value, Op: specs.OpMaskedEqual}
}

// forRoot allows nothing more. It changes two answers, for the programs that change users.
func forRoot() []specs.LinuxSyscall {
	const pretendSuccess = 0
	return []specs.LinuxSyscall{
		// su and useradd abort on EPERM, and take this for a kernel that has no audit log.
		except("socket", unix.EPROTONOSUPPORT, equals(0, unix.AF_NETLINK), equals(2, unix.NETLINK_AUDIT)),
		// PAM resets every limit, and this unused one marks a command's processes.
		// The agent gets past by setting a bit of the argument that the kernel ignores.
		except("setrlimit", pretendSuccess, equals(0, unix.RLIMIT_LOCKS)),
		except("prlimit64", pretendSuccess, equals(1, unix.RLIMIT_LOCKS), specs.LinuxSeccompArg{Index: 2, Op: specs.OpNotEqual}),
	}
}

// tracing is what reaches into another process. The kernel keeps it from the agent, which is not dumpable.
func tracing() []string { return []string{"ptrace", "process_vm_readv", "process_vm_writev"} }

func forDebuggers() []specs.LinuxSyscall {
	const noRandomAddresses = 0x0040000 // ADDR_NO_RANDOMIZE, for gdb and the sanitizers
	return []specs.LinuxSyscall{
		{Names: tracing(), Action: specs.ActAllow},
		allow("personality", equals(0, noRandomAddresses)),
	}
}

// withoutPreallocation leaves writing as the only way to take space. These calls take
// a terabyte sooner than anything can be measured. Some filesystems lack them too, so programs fall back to writing.
func withoutPreallocation() []specs.LinuxSyscall {
	const reserve, reserve64, zeroRange = 0x40305828, 0x4030582a, 0x40305839 // FS_IOC_RESVSP and its kin
	rules := []specs.LinuxSyscall{except("fallocate", unix.EOPNOTSUPP, masked(1, unix.FALLOC_FL_PUNCH_HOLE, 0))}
	for _, request := range []uint64{reserve, reserve64, zeroRange} {
		rules = append(rules, except("ioctl", unix.EOPNOTSUPP, masked(1, math.MaxUint32, request)))
	}
	return rules
}
