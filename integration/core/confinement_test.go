//go:build integration

package core_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// wantConfined looks from inside, with nothing that BusyBox lacks.
func wantConfined(box rig.Box) {
	box.Want(`id -u; id -g; id -un`, "65532\n65532\nsandbox")
	box.Want(`grep '^Cap' /proc/self/status | cut -f2 | sort -u`, "0000000000000000")
	if rig.GVisor() { // which shows less in /proc and /sys
		box.Want(`tail -n +3 /proc/net/dev | cut -d: -f1 | xargs`, "lo")
	} else {
		box.Want(`grep -E '^(NoNewPrivs|Seccomp):' /proc/self/status | cut -f2`, "1\n2")
		box.Want(`for i in /sys/class/net/*/; do [ $(($(cat $i/flags) & 1)) = 0 ] || basename $i; done`, rig.ByEngine("lo", "eth0\nlo"))
	}
	box.Want(`for f in /x /etc/x $(echo `+rig.ByEngine("/.sandboxd/link", "/.sandboxd-*")+`)/x; do mkdir $f 2>&1; done | grep -c 'Read-only file system'`, "3")
	box.Want(`find / \( -path /proc -o -path /sys -o -path /usr \) -prune -o \( -type s -o -type b \) -print 2>/dev/null; true`, "")
	// Whatever can be written to is memory, or one of the kernel's own interfaces. Of the mounts at one path, the last is on top.
	box.Want(`awk '{top[$2] = $0} END {for (path in top) print top[path]}' /proc/mounts | grep ' rw[, ]' | cut -d' ' -f3 | grep -vxE 'tmpfs|devtmpfs|proc|devpts|mqueue`+rig.ByRuntime("", "|cgroup")+`'; true`, "")
}

func TestEmptySpecIsLockedDown(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Env: []string{"DAEMON_SECRET=marker-of-the-daemon"}})
	box := d.Box(api.Spec{})

	wantConfined(box)
	box.Want(`find /usr -type s -o -type f -perm /6000`, "")
	box.Want(`{ env; cat /proc/*/environ; } 2>/dev/null | grep -ac -e marker-of-the-daemon -e DOCKER_HOST; true`, "0")
	box.Want(`python3 -c 'import os; print(*sorted(os.listdir("/proc/self/fd")))'`, "0 1 2 3") // the last is the listing's own
	box.Want(rig.ByRuntime("ls /proc/1/fd", "cat /proc/1/mem")+` 2>&1 | grep -c denied; ulimit -c; ulimit -v`, "1\n0\nunlimited")
	if !rig.GVisor() { // which does not show them
		box.Want(`grep -E '^Sig(Blk|Ign)' /proc/self/status | cut -f2 | sort -u`, "0000000000000000")
	}
}

func TestSeccompRefusesWhatWidensTheKernelsSurface(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{}).Box(api.Spec{})
	// Harmless arguments: a call that got through would fail in another way, or succeed.
	calls := []struct {
		name   string
		number int
		args   string
		want   string
	}{
		{"ptrace", unix.SYS_PTRACE, "7, 0", "EPERM"},
		{"process_vm_readv", unix.SYS_PROCESS_VM_READV, "0", "EPERM"},
		{"unshare", unix.SYS_UNSHARE, "0", "EPERM"},
		{"setns", unix.SYS_SETNS, "-1", "EPERM"},
		{"clone_newuser", unix.SYS_CLONE, fmt.Sprint(unix.CLONE_NEWUSER | unix.CLONE_FS), "EPERM"},
		{"clone3", unix.SYS_CLONE3, "0", "ENOSYS"},
		{"io_uring_setup", unix.SYS_IO_URING_SETUP, "0", "ENOSYS"},
		{"io_uring_enter", unix.SYS_IO_URING_ENTER, "-1", "EPERM"},
		{"bpf", unix.SYS_BPF, "-1", "EPERM"},
		{"keyctl", unix.SYS_KEYCTL, "-1", "EPERM"},
		{"add_key", unix.SYS_ADD_KEY, "0", "EPERM"},
		{"mount", unix.SYS_MOUNT, "0", "EPERM"},
		{"perf_event_open", unix.SYS_PERF_EVENT_OPEN, "0", "EPERM"},
		{"userfaultfd", unix.SYS_USERFAULTFD, "-1", "EPERM"},
		{"unix_socket", unix.SYS_SOCKET, "1, 1", "ok"},
		{"ip_socket", unix.SYS_SOCKET, "2, 1", "ok"},
		{"route_netlink", unix.SYS_SOCKET, "16, 3, 0", "ok"},
		{"other_netlink", unix.SYS_SOCKET, "16, 3, 4", "EPERM"},
		{"vsock", unix.SYS_SOCKET, "40, -1", "EPERM"},
		{"crypto_socket", unix.SYS_SOCKET, "38, -1", "EPERM"},
		{"sctp", unix.SYS_SOCKET, "2, -1, 132", "EPERM"},
	}
	script := "import ctypes, errno\nlibc = ctypes.CDLL(None, use_errno=True)\n" +
		"def call(name, *args):\n" +
		"    failed = libc.syscall(*map(ctypes.c_long, (args + (0,) * 6)[:7])) < 0\n" +
		"    print(name, errno.errorcode[ctypes.get_errno()] if failed else 'ok')\n"
	var want strings.Builder
	for _, call := range calls {
		script += fmt.Sprintf("call(%q, %d, %s)\n", call.name, call.number, call.args)
		fmt.Fprintln(&want, call.name, call.want)
	}
	if result := box.Exec(api.Command{Argv: []string{"python3", "-"}, Stdin: script}); result.Stdout != want.String() {
		t.Errorf("the calls gave\n%s%s\nwant\n%s", result.Stdout, result.Stderr, &want)
	}
}

func TestOrdinaryProgramsJustWork(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{Image: "sandboxd/toolchains", Limits: api.Limits{MemoryBytes: 512 << 20}})
	for _, c := range []struct{ name, script, want string }{
		{"programs in /tmp", `cp /bin/true /tmp/true && /tmp/true && echo ran`, "ran"},
		{"a home", `whoami && touch ~/x && python -c "import os,pwd; assert pwd.getpwuid(os.getuid()).pw_dir==os.environ['HOME']"`, "sandbox"},
		{"its own name", `python3 -c "import socket as s; print(s.gethostbyname(s.gethostname()))"`, "127.0.0.1"},
		{"UTF-8", `printf '€' | wc -m`, "1"},
		{"Python threads", `python3 -c "import threading as t; t.Thread(target=print,args=(42,)).start()"`, "42"},
		{"multiprocessing", `python3 -c "import multiprocessing as m; print(m.Pool(3).map(abs, [-1, -2]))"`, "[1, 2]"},
		{"threads that pin themselves", `python3 -c "import os,threading as t; i=t.get_native_id(); os.sched_setaffinity(i, os.sched_getaffinity(0)); os.setpriority(0, i, 19); print(os.nice(0))"`, "19"},
		{"git", `git init -q r && cd r && git -c user.name=a -c user.email=a@b.test commit -q --allow-empty -m m && git log --format=%s`, "m"},
		{"gcc", `echo 'int puts(const char*); int main(){puts("c");}' | gcc -x c -o c - && ./c`, "c"},
		{"Node", `node -p "Object.keys(os.networkInterfaces()).join()"`, rig.ByEngine("lo", "lo,eth0")},
		{"Go", `mkdir g && cd g && printf 'module m\ngo 1.19\n' >go.mod &&
			printf 'package m\nimport "testing"\nfunc TestA(*testing.T){}' >a_test.go && go test -vet=off ./... | cut -c1-2`, "ok"},
		{"the JVM", `echo 'class A{public static void main(String[] a){System.out.println("java");}}' >A.java && java A.java`, "java"},
		{"caches outside the workspace", `ls -A | xargs`, "A.java c g r"},
	} {
		t.Run(c.name, func(t *testing.T) { box.In(t).Want(c.script, c.want) })
	}
}

func TestBaseImageHasPipForTheHomeAndForVenvs(t *testing.T) {
	t.Parallel()
	box := rig.Start(t, rig.Options{}).Box(api.Spec{})
	box.Want(`pip install -q --no-index --ignore-installed --find-links /usr/share/python-wheels setuptools 2>/dev/null &&
		ls -d ~/.local/lib/python3*/site-packages/setuptools | wc -l`, "1")
	box.Want(`python -m venv --without-pip v && v/bin/python -c 'import sys, ensurepip; print(sys.prefix)'`, "/workspace/v")
}
