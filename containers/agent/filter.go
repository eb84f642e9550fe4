package agent

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// filter installs the syscall list, which every later thread and command inherits. Whatever
// comes of that, it says how the kernel then behaves: the daemon decides if that is enough.
func (a *agent) filter(program []byte) link.Filter {
	state := link.Filter{Answers: map[string][]string{}}
	if err := install(program); err != nil {
		state.Failure = err.Error()
	}
	// Each lane is a thread of its own, so their answers show that the list reached more than this one.
	_ = a.threads.onEveryLane(func() error {
		for name, answer := range a.probeList() {
			if !slices.Contains(state.Answers[name], answer) {
				state.Answers[name] = append(state.Answers[name], answer)
			}
		}
		return nil
	})
	return state
}

// install binds every thread at once. The kernel allows that only under no_new_privs, which
// is left for the engine to set, so that attestation sees an engine that has not.
func install(program []byte) error {
	length := len(program) / unix.SizeofSockFilter
	if length == 0 || length > unix.BPF_MAXINSNS {
		return fmt.Errorf("the daemon sent a list of %d instructions", length)
	}
	described := unix.SockFprog{Len: uint16(length), Filter: (*unix.SockFilter)(unsafe.Pointer(&program[0]))}
	attempt := func(flags uintptr) error {
		thread, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&described)))
		if errno != 0 {
			return errno
		}
		if thread != 0 {
			return fmt.Errorf("thread %d cannot take the list", thread)
		}
		return nil
	}
	// Without SPEC_ALLOW, Linux before 5.16 slows all code under a filter. That stays the
	// runtime's choice, which it made with its own filter.
	err := attempt(unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW)
	if errors.Is(err, unix.EINVAL) { // Linux before 4.17 does not know the flag
		return attempt(unix.SECCOMP_FILTER_FLAG_TSYNC)
	}
	return err
}

// probeList makes calls that only the list refuses, and no engine's own profile. Each has
// a bad argument, so that one which gets through does nothing, and fails with another errno.
func (a *agent) probeList() map[string]string {
	const bad = math.MaxUint32
	answers := a.kernel.probes()
	answers[link.ProbeUnlisted] = try(unix.SYS_VMSPLICE, bad, 0, 0)
	answers[link.ProbeSocket] = try(unix.SYS_SOCKET, unix.AF_NETLINK, bad, unix.NETLINK_SOCK_DIAG)
	return answers
}

func try(number, first, second, third uintptr) string {
	_, _, errno := unix.RawSyscall6(number, first, second, third, 0, 0, 0)
	return errnoName(errno)
}
