//go:build integration

package machine_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// faulty has one fault for each sanitizer, which its argument picks.
const faulty = `cat >faulty.c <<'END'
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int shared, done;
int twice(int n) { return 2 * n; }
// The sanitizer can miss two writes at the same instant. A relaxed flag keeps them apart and still leaves a race.
void *race(void *unused) { shared++; __atomic_store_n(&done, 1, __ATOMIC_RELAXED); return NULL; }
void raceLater(void) { while (!__atomic_load_n(&done, __ATOMIC_RELAXED)); shared++; }
int main(int argc, char **argv) {
	pthread_t thread;
	switch (argv[1][0]) {
	case 'a': return ((char *)malloc(1))[argc];
	case 'l': for (int i = 0; i < 9; i++) *(char *)malloc(7) = 0; return 0;
	case 'u': return twice(INT_MAX);
	case 't': pthread_create(&thread, NULL, race, NULL); raceLater(); return pthread_join(thread, NULL);
	case 'w': puts("waiting"); fclose(stdout); return pause();
	}
	printf("result %d\n", twice(21));
}
END
gcc -g -o plain faulty.c`

const (
	gdb = "gdb -nx -batch -iex 'set debuginfod enabled off' "
	// waiter leaves a process in the background, and its pid in a file.
	waiter = `rm -f said; mkfifo said; ./plain wait >said 2>/dev/null & echo $! >pid; cat said`
)

func withTools(spec api.Spec, debug bool) api.Spec {
	spec.Image, spec.Debug = "sandboxd/toolchains", debug
	return spec
}

func said(box rig.Box, script string) string {
	return box.Exec(api.Command{Shell: script, MergeStderr: true}).Stdout
}

func TestDebuggersAndSanitizersWork(t *testing.T) {
	t.Parallel()
	d := start(t)
	for name, spec := range map[string]api.Spec{"sandbox": {}, "root": asRoot(256 << 20)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			box := d.In(t).Box(withTools(spec, true))
			box.Out(faulty)
			box.Want(waiter, "waiting")

			for script, words := range map[string][]string{
				gdb + "-ex 'break twice' -ex run -ex 'set var n = 4' -ex continue --args ./plain x":   {"Breakpoint 1, twice (n=21)", "result 8", "exited normally"},
				gdb + "-ex backtrace -p $(cat pid)":                                                   {"in main (argc=2", "detached"},
				"strace -f -e trace=write sh -c './plain x; true'":                                    {`write(1, "result 42\n", 10`, "[pid "},
				"gcc -g -fsanitize=address -o a faulty.c; ./a address; ./a leak; ./a x && echo clean": {"heap-buffer-overflow", "detected memory leaks", "result 42\nclean"},
				"gcc -g -fsanitize=undefined -o u faulty.c; ./u undefined":                            {"signed integer overflow"},
				"gcc -g -fsanitize=thread -o t faulty.c; setarch -R ./t thread":                       {"data race"},
			} {
				if rig.GVisor() && (strings.Contains(script, "-p $(") || strings.Contains(script, "setarch")) {
					continue // it acts as Yama does, and has no personality
				}
				output := said(box, script)
				rig.WantText(t, output, words...)
				if strings.Contains(output, "not permitted") {
					t.Errorf("%s\nsaid %s", script, output)
				}
			}
		})
	}
}

func TestWithoutDebugNothingCanBeTraced(t *testing.T) {
	t.Parallel()
	d := start(t)
	for _, spec := range []api.Spec{{}, asRoot(256 << 20)} {
		box := d.Box(withTools(spec, false))
		box.Out(faulty)
		box.Want(waiter, "waiting")

		for _, script := range []string{gdb + "-ex run --args ./plain x", gdb + "-p $(cat pid)", "strace -f true", "setarch -R true"} {
			rig.WantText(t, said(box, script), "Operation not permitted")
		}
		rig.WantText(t, said(box, "gcc -fsanitize=address -o a faulty.c; LSAN_OPTIONS=detect_leaks=1 ./a leak"), "LeakSanitizer has encountered a fatal error")
	}
}

// reach prints each distinct answer to the ways into each thread of a process.
const reach = `python3 - %s <<'END'
import ctypes, errno, os, sys
libc = ctypes.CDLL(None, use_errno=True)
def call(function, *args):
    return errno.errorcode[ctypes.get_errno()] if function(*map(ctypes.c_long, args)) < 0 else "allowed"
def read(path):
    try: os.close(os.open(path, os.O_RDONLY))
    except OSError as error: return errno.errorcode[error.errno]
    return "allowed"
buffer = ctypes.create_string_buffer(1)
ours, theirs = (ctypes.c_long * 2)(ctypes.addressof(buffer), 1), (ctypes.c_long * 2)(0, 1)
SEIZE, answers = 0x4206, set()
for thread in map(int, os.listdir(f"/proc/{sys.argv[1]}/task")):
    copy = thread, ctypes.addressof(ours), 1, ctypes.addressof(theirs), 1, 0
    answers.add((call(libc.ptrace, SEIZE, thread, 0, 0), call(libc.process_vm_readv, *copy), call(libc.process_vm_writev, *copy),
        read(f"/proc/{thread}/mem"), read(f"/proc/{thread}/fd/0")))
for answer in answers: print(*answer)
END`

func TestNoDebuggerReachesTheAgent(t *testing.T) {
	t.Parallel()
	d := start(t)
	root := d.Box(withTools(asRoot(256<<20), true))
	// The agent's threads have then been another user, and root again.
	if status, reply := d.Raw("PUT", "/v1/sandboxes/"+root.ID+"/files?path=a&user=sandbox", "text"); status != http.StatusOK {
		t.Fatal(reply)
	}

	unmapped, refused := "EFAULT EFAULT", "EPERM EPERM"
	if rig.GVisorOf2022() { // which lacks both calls that copy memory
		unmapped, refused = "ENOSYS ENOSYS", "ENOSYS ENOSYS"
	}

	for _, box := range []rig.Box{d.Box(withTools(api.Spec{}, true)), d.Box(withTools(onDisk(256<<20), true)), root, root.As("sandbox")} {
		// The same calls reach a command, where address 0 is not mapped.
		rig.WantText(t, box.Out("sleep 600 >/dev/null 2>&1 &\n"+rig.ByRuntime("", "exec ")+fmt.Sprintf(reach, "$!")), "allowed "+unmapped+" allowed allowed")
		box.Want(fmt.Sprintf(reach, "1"), "EPERM "+refused+" EACCES "+rig.ByRuntime("EACCES", "allowed"))
		rig.WantText(t, said(box, "strace -p 1"), "Operation not permitted")
	}
	rig.WantText(t, said(root, gdb+"-p 1"), "Operation not permitted")
}

func TestATimeoutEndsADebuggerAndWhatItHasStopped(t *testing.T) {
	t.Parallel()
	box := start(t).Box(withTools(api.Spec{}, true))

	for seconds := 1.0; box.Out("ls") == ""; seconds *= 2 {
		result := box.Exec(api.Command{Shell: `strace -f -o /dev/null setsid sh -c 'touch traced; kill -STOP $$'`, TimeoutSeconds: seconds})
		rig.WantOutcome(t, result, api.OutcomeTimedOut)
	}

	rig.Eventually(t, "both are gone", func() bool { return box.Shell("pgrep -x 'strace|sh'").Stdout == "" })
}

func TestUnderLandlockADebuggerReachesOnlyItsOwnCommand(t *testing.T) {
	t.Parallel()
	d := rootByDefault(t, "pool: 0, allow_debug: true, filesystem: {read_only: [/usr, /etc, /proc], read_write: [/workspace, /tmp, /dev/null]}")
	needLandlock(t, d)
	box := d.Box(api.Spec{Debug: true})

	rig.WantText(t, box.Out("sleep 600 >/dev/null 2>&1 & echo $! >pid\n"+rig.ByRuntime("", "exec ")+fmt.Sprintf(reach, "$!")), "allowed EFAULT EFAULT")
	rig.WantText(t, box.Out(fmt.Sprintf(reach, "$(cat pid)")), "EPERM EPERM EPERM")
}
