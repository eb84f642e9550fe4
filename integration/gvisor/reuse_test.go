//go:build integration

package gvisor_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	litter = `import os, signal, socket, subprocess
datagrams = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
datagrams.bind(("127.0.0.1", 8001))
abstract = socket.socket(socket.AF_UNIX)
abstract.bind("\0trace")
unnamed = os.open("/tmp/unnamed", os.O_CREAT | os.O_RDWR)
os.write(unnamed, b"x" * 100_000)
os.unlink("/tmp/unnamed")
held = [datagrams.fileno(), abstract.fileno(), unnamed, *os.openpty()]
subprocess.run(["env", "-i", "setsid", "-f", "sleep", "600"], pass_fds=held)
subprocess.Popen(["sleep", "600"], start_new_session=True).send_signal(signal.SIGSTOP)
for place in ["/workspace", "/tmp", "/dev/shm", "/home/sandbox"]:
    os.chdir(place)
    open(".hidden", "w").write("trace")
    os.mkfifo("fifo")
    os.makedirs("closed/inner")
    os.chmod("closed", 0)
    try:
        os.setxattr(place, "user.trace", b"x")
    except OSError:
        pass
    os.utime(place, (1_000_000, 1_000_000))
    os.chmod(place, 0o2700)`

	survey = `import ctypes, os, resource, socket, time
for place in ["/workspace", "/tmp", "/dev/shm", "/home/sandbox"]:
    status = os.stat(place)
    print(os.listdir(place), os.listxattr(place), oct(status.st_mode), status.st_mtime > time.time() - 3600, os.statvfs(place).f_bfree)
print([name for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()], os.listdir("/dev/pts"))
print([resource.getrlimit(number) for number in range(10) if number != resource.RLIMIT_RSS])
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).bind(("127.0.0.1", 8001))
socket.socket(socket.AF_UNIX).bind("\0trace")
assert ctypes.CDLL(None).mq_open(b"/trace", os.O_CREAT | os.O_RDWR, 0o600, None) < 0`
)

func TestReuseLeavesNoTraceOrCostsTheContainer(t *testing.T) {
	d := start(t, "")
	if !d.Reload("profiles: {default: {pool: 1, reuse: owner, runtime: " + runtime + "}}") {
		t.Fatal("the configuration was refused")
	}
	python := func(source string) (container, output string, scrubbed bool) {
		t.Helper()
		box := d.Box(api.Spec{})
		result := box.Exec(api.Command{Argv: []string{"python3", "-c", source}})
		rig.WantExit(t, result, 0)
		return box.ContainerID, result.Stdout, box.Delete().Scrubbed
	}

	first, fresh, _ := python(survey)
	python(litter)
	last, after, scrubbed := python(survey)

	if last != first || after != fresh || !scrubbed {
		t.Errorf("%s showed\n%s\nand later %s showed\n%s\n%s", first, fresh, last, after, d.Log())
	}
	// gVisor lists none of these, so no scrub could find them.
	for _, hidden := range []string{
		"assert libc.shmget(0x5151, 4096, 0o1600) >= 0",
		"assert libc.semget(0x5151, 1, 0o1000) >= 0",
		"assert libc.msgget(0x5151, 0o1600) >= 0",
		"server = socket.create_server(('127.0.0.1', 8000)); client = socket.create_connection(('127.0.0.1', 8000)); server.accept()[0].close()",
	} {
		if _, _, scrubbed := python("import ctypes, socket; libc = ctypes.CDLL(None); " + hidden); scrubbed {
			t.Errorf("the container would serve again after: %s", hidden)
		}
	}
}
