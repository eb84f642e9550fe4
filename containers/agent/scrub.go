package agent

import (
	"errors"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	messageQueues = "/dev/mqueue"
	// maxScrubDepth bounds the descriptors and the stack of a scrub. A deeper tree stays, and the container goes.
	maxScrubDepth = 256
)

// scrubber takes a container back to how it was before any other code ran. It does what it can and
// reports no failure: whatever is left shows in the evidence, and the daemon then removes the container.
type scrubber struct {
	// modes has each place that can be written, with the mode of its directory.
	modes map[string]uint32
	// fixtures are what the places held at first: the way to a place that lies in another.
	fixtures map[string]bool
}

func newScrubber(places []string) (*scrubber, error) {
	s := &scrubber{modes: map[string]uint32{}, fixtures: map[string]bool{}}
	for _, place := range append(places, messageQueues) {
		var stat unix.Stat_t
		if err := unix.Stat(place, &stat); err != nil {
			continue // a missing place fails its check, and an engine may have no queues
		}
		s.modes[place] = stat.Mode & 0o7777
		names, err := namesIn(place)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			s.fixtures[path.Join(place, name)] = true
		}
	}
	return s, nil
}

// prepareScrub notes how the container is now, and gives the report the evidence of that.
func (a *agent) prepareScrub(report *link.Report) error {
	s, err := newScrubber(slices.Collect(maps.Values(report.RealPaths)))
	if err != nil {
		return err
	}
	a.scrubber.Store(s)
	report.Evidence = a.evidence(s)
	return nil
}

func (a *agent) scrub() (link.Evidence, error) {
	s := a.scrubber.Load()
	if s == nil {
		return nil, api.Errorf(api.CodeConflict, "this container was not made for reuse")
	}
	if err := a.endEverything(); err != nil {
		return nil, err
	}
	a.stopEgress()
	var evidence link.Evidence
	a.threads.gate.do(func() {
		for _, place := range slices.Sorted(maps.Keys(s.modes)) { // the mode of one may shut off another that lies in it
			s.emptyPlace(place, s.modes[place])
		}
		for _, device := range link.UsualDevices() {
			touch(device.Path)
		}
		removeIPC()
		evidence = a.evidence(s)
	})
	a.kernel.restartCPUCount()
	return evidence, nil
}

// endEverything returns once there is no process, and no operation that could start one or write a file.
func (a *agent) endEverything() error {
	deadline := time.Now().Add(a.kernel.killPatience())
	for pause := 50 * time.Microsecond; time.Now().Before(deadline); pause = min(2*pause, 20*time.Millisecond) {
		alone := a.session.Streams() == 1
		var nobody bool
		// No fork gets past this call, and a zombie still counts as somebody.
		a.threads.gate.do(func() { nobody = errors.Is(unix.Kill(-1, unix.SIGKILL), unix.ESRCH) })
		if alone && nobody {
			return nil
		}
		time.Sleep(pause)
	}
	return api.Errorf(api.CodeConflict, "a process or an operation would not end")
}

func (s *scrubber) emptyPlace(place string, mode uint32) {
	_ = unix.Chmod(place, 0o700) // an access list may have shut its owner out, and goes next
	for _, name := range attributesOf(place) {
		_ = unix.Removexattr(place, name)
	}
	_ = unix.Chmod(place, mode)
	names, _ := namesIn(place)
	for _, name := range names {
		if entry := path.Join(place, name); !s.fixtures[entry] {
			removeTree(unix.AT_FDCWD, entry, maxScrubDepth)
		}
	}
	touch(place)
}

// removeTree also removes what os.RemoveAll leaves: a directory whose owner may not read or change it.
func removeTree(parent int, name string, depth int) {
	if !errors.Is(unix.Unlinkat(parent, name, 0), unix.EISDIR) || depth == 0 {
		return
	}
	_ = unix.Fchmodat(parent, name, 0o700, 0)
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	names, _ := readNames(fd)
	for _, inner := range names {
		removeTree(fd, inner, depth-1)
	}
	_ = unix.Close(fd)
	_ = unix.Unlinkat(parent, name, unix.AT_REMOVEDIR)
}

// touch gives a file the present time, as it would have in a new container.
func touch(name string) { _ = unix.UtimesNanoAt(unix.AT_FDCWD, name, nil, 0) }

func namesIn(dir string) ([]string, error) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: dir, Err: err}
	}
	defer unix.Close(fd)
	return readNames(fd)
}

func readNames(dir int) (names []string, err error) {
	var buffer [4096]byte
	for {
		n, err := unix.Getdents(dir, buffer[:])
		if n <= 0 {
			return names, err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// attributesOf names a file's extended attributes, or gives the reason that it cannot.
func attributesOf(name string) []string {
	var list [4096]byte
	n, err := unix.Listxattr(name, list[:])
	if err != nil {
		return []string{errnoName(err)}
	}
	return strings.FieldsFunc(string(list[:n]), func(r rune) bool { return r == 0 })
}

// ipcRemovers has, for each kind of System V object, how to remove the one with an id.
func ipcRemovers() map[string]func(id uintptr) {
	return map[string]func(uintptr){
		"shm": func(id uintptr) { _, _, _ = unix.Syscall(unix.SYS_SHMCTL, id, unix.IPC_RMID, 0) },
		"msg": func(id uintptr) { _, _, _ = unix.Syscall(unix.SYS_MSGCTL, id, unix.IPC_RMID, 0) },
		"sem": func(id uintptr) { _, _, _ = unix.Syscall(unix.SYS_SEMCTL, id, 0, unix.IPC_RMID) },
	}
}

func removeIPC() {
	for kind, remove := range ipcRemovers() {
		for line := range strings.Lines(readSmall("/proc/sysvipc/" + kind)) {
			fields := strings.Fields(line)
			if len(fields) < 2 {
				continue
			}
			if id, err := strconv.Atoi(fields[1]); err == nil { // not the heading
				remove(uintptr(id))
			}
		}
	}
}
