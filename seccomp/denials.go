package seccomp

import (
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Denials returns the second layer, which the engine installs before the agent starts. It
// refuses the main ways into the kernel that every list refuses too, and allows all else.
//
// The runtime still has work to do under this filter. So it names no call that runc needs, such
// as openat2, and it is short, since runc compiles it for each container.
func Denials(goarch string, debug bool) (*specs.LinuxSeccomp, error) {
	list, err := Profile(goarch)
	if err != nil {
		return nil, err
	}
	refuse := func(names ...string) specs.LinuxSyscall {
		return specs.LinuxSyscall{Names: names, Action: specs.ActErrno, ErrnoRet: new(uint(unix.EPERM))}
	}
	refuseIf := func(name string, condition specs.LinuxSeccompArg) specs.LinuxSyscall {
		rule := refuse(name)
		rule.Args = []specs.LinuxSeccompArg{condition}
		return rule
	}
	onOthers := []string{"pidfd_getfd"}
	if !debug {
		onOthers = append(tracing(), onOthers...)
	}
	return &specs.LinuxSeccomp{
		DefaultAction: specs.ActAllow,
		Architectures: list.Architectures,
		Syscalls: []specs.LinuxSyscall{
			// Other processes' memory and descriptors.
			refuse(onOthers...),
			// Namespaces. With no capability, each kind needs a user namespace first.
			refuse("unshare", "setns"),
			refuseIf("clone", specs.LinuxSeccompArg{Index: 0, Value: unix.CLONE_NEWUSER, ValueTwo: unix.CLONE_NEWUSER, Op: specs.OpMaskedEqual}),
			refuse("mount", "umount2", "pivot_root", "open_by_handle_at"),
			// Large interfaces that need no privilege.
			refuse("bpf", "perf_event_open", "userfaultfd", "keyctl", "add_key", "request_key"),
			{Names: []string{"clone3", "io_uring_setup"}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.ENOSYS))},
			// The kernel's ciphers, and a virtual machine's host, which no network namespace hides.
			refuseIf("socket", equals(0, unix.AF_ALG)),
			refuseIf("socket", equals(0, unix.AF_VSOCK)),
		},
	}, nil
}
