package seccomp

import (
	"math"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const pretendSuccess = 0

// except answers a call with errno where the conditions hold, even if another rule allows it.
func except(name string, errno unix.Errno, conditions ...specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActErrno, ErrnoRet: new(uint(errno)), Args: conditions}
}

func masked(index uint, mask, value uint64) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Index: index, Value: mask, ValueTwo: value, Op: specs.OpMaskedEqual}
}

// forRoot allows nothing more. It changes two answers, for the programs that change users.
func forRoot() []specs.LinuxSyscall {
	// su and useradd abort on EPERM, and take this for a kernel that has no audit log.
	audit := except("socket", unix.EPROTONOSUPPORT, equals(0, unix.AF_NETLINK), equals(2, unix.NETLINK_AUDIT))
	return append([]specs.LinuxSyscall{audit}, keepMark(unix.RLIMIT_LOCKS)...)
}

// keepMark makes nothing of a change to the unused limit that marks a command's processes, since PAM resets every limit.
// The agent gets past by setting a bit of the argument that the kernel ignores.
func keepMark(limit uint64) []specs.LinuxSyscall {
	return []specs.LinuxSyscall{
		except("setrlimit", pretendSuccess, equals(0, limit)),
		except("prlimit64", pretendSuccess, equals(1, limit), specs.LinuxSeccompArg{Index: 2, Op: specs.OpNotEqual}),
	}
}

// forGVisor allows nothing more. Linux drops a signal that would end or stop PID 1, and gVisor does not, so the list does.
func forGVisor() []specs.LinuxSyscall {
	toAgent := masked(0, math.MaxUint32, 1)
	rules := keepMark(unix.RLIMIT_RSS)
	for _, name := range []string{"kill", "tkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"} {
		rules = append(rules, except(name, pretendSuccess, toAgent))
	}
	// gVisor makes message queues that can carry no message, and that a scrub could not find.
	rules = append(rules, except("mq_open", unix.ENOSYS, masked(0, 0, 0)))
	// On a terminal, the release of 2022 never returns from a write of nothing, which Python makes in each traceback.
	for _, output := range []uint64{1, 2} {
		rules = append(rules, except("write", pretendSuccess, equals(0, output), equals(2, 0)))
	}
	// Go signals its own threads in this way.
	for _, signal := range []unix.Signal{unix.SIGKILL, unix.SIGSTOP} {
		rules = append(rules, except("tgkill", pretendSuccess, toAgent, masked(2, math.MaxUint32, uint64(signal))))
	}
	return rules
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

// withoutIPv6 answers as a kernel that has none. Every interface gets a link-local address, at which its
// host can be reached, and a firewall for a network of IPv4 does not look at that.
func withoutIPv6() specs.LinuxSyscall {
	return except("socket", unix.EAFNOSUPPORT, equals(0, unix.AF_INET6))
}
