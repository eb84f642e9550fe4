//go:build integration

package core_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/seccomp"
	"github.com/sandboxd/sandboxd/seccomp/seccomptest"
)

func hostPid(t *testing.T, container string) int {
	t.Helper()
	pid, err := strconv.Atoi(rig.Docker(t, "inspect", "--format", "{{.State.Pid}}", container))
	rig.Check(t, err)
	return pid
}

// filtersOf has the kernel give the programs that bind a thread of one of the test's containers, oldest first.
func filtersOf(t *testing.T, thread int) (programs [][]byte) {
	t.Helper()
	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	rig.Check(t, unix.PtraceSeize(thread))
	rig.Check(t, unix.PtraceInterrupt(thread))
	_, err := unix.Wait4(thread, nil, unix.WALL, nil)
	rig.Check(t, err)
	defer func() { rig.Check(t, unix.PtraceDetach(thread)) }()
	for {
		program := make([]byte, unix.BPF_MAXINSNS*unix.SizeofSockFilter)
		length, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SECCOMP_GET_FILTER,
			uintptr(thread), uintptr(len(programs)), uintptr(unsafe.Pointer(&program[0])), 0, 0)
		if errno == unix.ENOENT {
			return programs
		} else if errno != 0 {
			t.Fatalf("read a filter of thread %d: %v", thread, errno)
		}
		programs = append(programs, program[:length*unix.SizeofSockFilter])
	}
}

func TestEveryThreadAndCommandIsUnderBothFilters(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	box := rig.Start(t, rig.Options{}).Box(api.Spec{})
	box.Want("sleep 600 >/dev/null 2>&1 &", "")
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", hostPid(t, box.ContainerID)))
	rig.Check(t, err)
	processes := strings.Fields(rig.Docker(t, "top", box.ContainerID, "-o", "pid"))[1:]
	if len(threads) < 20 || len(processes) != 2 {
		t.Fatalf("found the threads %v and the processes %v", threads, processes)
	}

	for _, name := range slices.Concat(threads, processes) {
		thread, err := strconv.Atoi(filepath.Base(name))
		rig.Check(t, err)
		if filters := filtersOf(t, thread); len(filters) != 2 || !slices.Equal(filters[1], seccomp.ListFor(seccomp.Variant{}).Program) {
			t.Errorf("%s has %d filters, want the engine's and then the list", name, len(filters))
		}
	}
}

// runcsProgram returns what this host's runc and libseccomp make of a policy.
func runcsProgram(t *testing.T, policy string) []byte {
	t.Helper()
	file := filepath.Join(t.TempDir(), "seccomp.json")
	rig.Check(t, os.WriteFile(file, []byte(policy), 0o600))
	container := rig.Docker(t, "run", "--detach", "--network=none", "--security-opt", "no-new-privileges", "--security-opt", "seccomp="+file,
		"sandboxd/base", "sleep", "600")
	defer rig.Docker(t, "rm", "--force", container)
	return filtersOf(t, hostPid(t, container))[0]
}

func TestTheCompiledListsDecideAsRuncsDo(t *testing.T) {
	t.Parallel()
	rig.NeedRoot(t)
	// runc refuses a listed call that its libseccomp has no name for. These came after libseccomp 2.5.4.
	recent := func(number uint32, name string) bool { return name == "uretprobe" || 450 < number && number <= 466 }
	for _, writesToHost := range []bool{false, true} {
		profile, err := seccomp.ProfileFor(runtime.GOARCH, seccomp.Variant{WritesToHost: writesToHost})
		rig.Check(t, err)
		target, err := seccomp.TargetOf(profile)
		rig.Check(t, err)
		// Some releases of runc cannot start without openat2, which is why the agent installs the list.
		for i, rule := range profile.Syscalls {
			if slices.Equal(rule.Names, []string{"openat2"}) {
				profile.Syscalls[i] = specs.LinuxSyscall{Names: rule.Names, Action: specs.ActAllow}
			}
		}
		text, _, err := seccomp.Encode(profile)
		rig.Check(t, err)
		program, err := seccomp.Compile(profile)
		rig.Check(t, err)
		ours := seccomptest.Load(t, program)
		theirs := seccomptest.Load(t, runcsProgram(t, text))

		for _, arch := range []uint32{unix.AUDIT_ARCH_X86_64, unix.AUDIT_ARCH_I386, unix.AUDIT_ARCH_AARCH64, unix.AUDIT_ARCH_ARM} {
			for _, number := range seccomptest.Numbers() {
				name := target.Names[int(number)]
				plain := theirs(seccomptest.Call{Arch: arch, Number: number})
				if recent(number, name) && (plain == seccomptest.ENOSYS || plain == seccomptest.EPERM) {
					continue
				}
				for _, args := range seccomptest.Arguments(profile, name) {
					call := seccomptest.Call{Arch: arch, Number: number, Args: args}
					if got, want := ours(call), theirs(call); got != want {
						t.Fatalf("%s, %#x: ours gives %#x, and runc's %#x", name, call, got, want)
					}
				}
			}
		}
	}
}
