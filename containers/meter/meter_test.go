package meter

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func count(t *testing.T, dir string, enough int64) (int64, error) {
	counted := tally{ctx: t.Context(), enough: enough}
	err := counted.tree(dir)
	return counted.Bytes, err
}

func TestAWalkCountsWhatIsTakenOnceAndFollowsNoLink(t *testing.T) {
	const mib = 1 << 20
	dir, outside := t.TempDir(), t.TempDir()
	data := bytes.Repeat([]byte(rand.Text()), mib)[:mib]
	must(t, os.WriteFile(outside+"/big", data, 0o600))
	must(t, os.Symlink(outside, dir+"/link"))
	must(t, os.MkdirAll(dir+"/a/b", 0o700))
	must(t, os.WriteFile(dir+"/a/b/file", data, 0o600))
	must(t, os.Link(dir+"/a/b/file", dir+"/again"))
	must(t, os.WriteFile(dir+"/sparse", nil, 0o600))
	must(t, os.Truncate(dir+"/sparse", 1<<36))
	must(t, unix.Mkfifo(dir+"/fifo", 0o600))
	for i := range 256 {
		must(t, os.WriteFile(fmt.Sprint(dir, "/a/", i), nil, 0o600))
	}

	got, err := count(t, dir, 1<<40)

	if err != nil || got < 2*mib || got > 2*mib+64<<10 {
		t.Errorf("counted %d, %v; want 1 MiB for the file and as much for the empty ones", got, err)
	}
	if got, err := count(t, dir, 10_000); !errors.Is(err, errEnough) || got <= 10_000 {
		t.Errorf("with a low limit, counted %d, %v", got, err)
	}
}

func TestATreeTooDeepToCountIsPastAnyLimit(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(dir+"/a/b", 0o700))
	counted := tally{ctx: t.Context(), enough: 1 << 40}
	if err := counted.walk(unix.AT_FDCWD, dir, maxDepth-1); !errors.Is(err, errEnough) || counted.Bytes <= counted.enough {
		t.Errorf("counted %d, %v", counted.Bytes, err)
	}
}

func TestASocketThatQueuesADescriptorIsNoticed(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	must(t, err)
	defer func() { _, _ = unix.Close(pair[0]), unix.Close(pair[1]) }()
	hidden := func() bool {
		counted := tally{ctx: t.Context()}
		must(t, counted.descriptor(fmt.Sprint("/proc/self/fd/", pair[1])))
		return counted.Hidden
	}
	if hidden() {
		t.Error("an empty socket hides something")
	}
	must(t, unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(int(os.Stderr.Fd())), nil, 0))
	if !hidden() {
		t.Error("a descriptor in the queue was missed")
	}
}

func TestACounterThatIsNotTheKernelsIsNotBelieved(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(dir+"/cpu.stat", []byte("usage_usec 5\n"), 0o600))
	must(t, os.Symlink("/sys/fs/cgroup/cpuacct", dir+"/cpuacct"))
	if used, err := cpuTime(dir); err == nil {
		t.Errorf("got %v", used)
	}
}
