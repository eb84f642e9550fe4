// Package seccomp holds the syscall policy of a sandbox. It is not a public API.
//
// The policy is an allowlist: the calls that Docker allows every container,
// less those named here, some of which come back with conditions. The daemon
// compiles it and the agent installs it, on top of the engine's short [Denials].
package seccomp

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	docker "github.com/moby/profiles/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// withdrawn maps the calls that Docker allows outright, and we do not, to the reason.
func withdrawn() map[string]string {
	const (
		clock    = "only sets or tunes the host's clock"
		onOthers = "could starve or stop the agent; allowed on any process but PID 1"
		mounts   = "shows or watches mounts and inodes outside the sandbox"
		pages    = "a rarely used way into the kernel's page handling"
	)
	return map[string]string{
		"adjtimex": clock, "clock_adjtime": clock, "clock_adjtime64": clock,
		"prlimit64": onOthers, "setpriority": onOthers, "ioprio_set": onOthers, "sched_setaffinity": onOthers,
		"sched_setattr": onOthers, "sched_setparam": onOthers, "sched_setscheduler": onOthers,
		"fanotify_mark": mounts, "name_to_handle_at": mounts, "listmount": mounts, "statmount": mounts,
		"vmsplice": pages, "remap_file_pages": pages, "memfd_secret": pages, "process_mrelease": pages,
		"socketcall": "hides its arguments from the socket rules",
		"socketpair": "takes any address family; allowed for Unix sockets alone",
	}
}

const namespaceFlags = unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWUSER |
	unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWCGROUP

// Profile returns the policy for an architecture, named as in GOARCH.
func Profile(goarch string) (*specs.LinuxSeccomp, error) {
	profile := &specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(unix.EPERM))}
	// The native ABI alone: the 32-bit ones are a second, less tested, syscall table.
	var native []string
	switch goarch {
	case "amd64":
		profile.Architectures, native = []specs.Arch{specs.ArchX86_64}, []string{"arch_prctl"}
	case "arm64":
		profile.Architectures = []specs.Arch{specs.ArchAARCH64}
	default:
		return nil, fmt.Errorf("there is no syscall policy for %s, only for amd64 and arm64", goarch)
	}

	denied := withdrawn()
	for _, rule := range docker.DefaultProfile().Syscalls {
		if rule.Action == specs.ActAllow && len(rule.Args) == 0 && rule.Includes == nil && rule.Excludes == nil {
			native = append(native, rule.Names...)
		}
	}
	native = slices.DeleteFunc(native, func(name string) bool { return denied[name] != "" })

	profile.Syscalls = []specs.LinuxSyscall{
		{Names: native, Action: specs.ActAllow},

		allow("clone", specs.LinuxSeccompArg{Index: 0, Value: namespaceFlags, ValueTwo: 0, Op: specs.OpMaskedEqual}),
		// A filter cannot see clone3's flags. On ENOSYS, glibc falls back to clone.
		// Runtimes probe for io_uring in the same way.
		{Names: []string{"clone3", "io_uring_setup"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))},

		allow("socket", equals(0, unix.AF_UNIX)),
		allow("socketpair", equals(0, unix.AF_UNIX)),
		// getifaddrs, and so Node and the JVM, list interfaces through route netlink.
		allow("socket", equals(0, unix.AF_NETLINK), equals(2, unix.NETLINK_ROUTE)),

		// Not just 0, for the caller: glibc and OpenMP name their own threads by id.
		allow("prlimit64", notAgent(0)),
		allow("prlimit64", equals(2, 0)), // reading another's limits is how the agent finds a command's processes
		allow("setpriority", equals(0, unix.PRIO_PROCESS), notAgent(1)),
		allow("ioprio_set", equals(0, 1 /* IOPRIO_WHO_PROCESS */), notAgent(1)),
		allow("sched_setaffinity", notAgent(0)),
		allow("sched_setattr", notAgent(0)),
		allow("sched_setparam", notAgent(0)),
		allow("sched_setscheduler", notAgent(0)),

		allow("personality", equals(0, 0)),          // plain Linux
		allow("personality", equals(0, 0xffffffff)), // a query
	}
	// Naming the protocols keeps out SCTP, MPTCP and others whose modules the kernel would load.
	for _, family := range []uint64{unix.AF_INET, unix.AF_INET6} {
		for _, protocol := range []uint64{0, unix.IPPROTO_TCP, unix.IPPROTO_UDP} {
			profile.Syscalls = append(profile.Syscalls, allow("socket", equals(0, family), equals(2, protocol)))
		}
	}
	return profile, nil
}

// Encode returns a policy as an engine reads it, and the digest of that text.
func Encode(profile *specs.LinuxSeccomp) (text, digest string, err error) {
	encoded, err := json.Marshal(profile)
	return string(encoded), Digest(string(encoded)), err
}

// Digest names an encoded policy.
func Digest(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

func allow(name string, conditions ...specs.LinuxSeccompArg) specs.LinuxSyscall {
	return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow, Args: conditions}
}

func equals(index uint, value uint64) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Index: index, Value: value, Op: specs.OpEqualTo}
}

func notAgent(index uint) specs.LinuxSeccompArg {
	return specs.LinuxSeccompArg{Index: index, Value: 1, Op: specs.OpNotEqual}
}
