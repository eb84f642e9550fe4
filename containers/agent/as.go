package agent

import (
	"errors"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// files is the agent as it does one request's work on files: its lanes have the rights of that request's user.
type files struct {
	*agent
	threads *threads
}

func (a *agent) filesAs(user *link.User) files {
	if user == nil {
		return files{a, a.threads}
	}
	lanes := *a.threads
	lanes.quick.as = user
	lanes.walks.as = user
	lanes.bulk.as = user
	return files{a, &lanes}
}

// asUser runs job with this thread, which must be locked, as another user. The saved id stays root's, for the way back.
func asUser(user *link.User, job func() error) error {
	defer func() {
		if becomeOnThread(&link.User{}) != nil {
			panic("a lane cannot become root again") // and every later request would get the wrong rights
		}
	}()
	if err := becomeOnThread(user); err != nil {
		return api.Errorf(api.CodeInvalidRequest, "user: the sandbox cannot become uid %d, gid %d: %v", user.UID, user.GID, err)
	}
	return job()
}

// becomeOnThread makes raw calls, since the library's change every thread.
func becomeOnThread(user *link.User) error {
	uid, gid := uintptr(user.UID), uintptr(user.GID)
	// A change of ids may make the process dumpable again.
	defer func() { _, _, _ = unix.RawSyscall(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0, 0) }()
	_, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, 0, 0, 0)
	if errno == 0 {
		_, _, errno = unix.RawSyscall(unix.SYS_SETGROUPS, uintptr(len(user.Groups)), uintptr(unsafe.Pointer(unsafe.SliceData(user.Groups))), 0)
	}
	if errno == 0 {
		_, _, errno = unix.RawSyscall(unix.SYS_SETRESGID, gid, gid, 0)
	}
	if errno == 0 {
		_, _, errno = unix.RawSyscall(unix.SYS_SETRESUID, uid, uid, 0)
	}
	if errno != 0 {
		return errno
	}
	return nil
}

// shedRoot makes every thread an ordinary user for good, with no capability in any set.
func shedRoot(uid, gid uint32) error {
	for capability := uintptr(0); capability <= unix.CAP_LAST_CAP; capability++ {
		if held, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, capability, 0, 0, 0); held != 1 {
			continue
		}
		if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_CAPBSET_DROP, capability, 0); errno != 0 {
			return errno
		}
	}
	return errors.Join(
		syscall.Setresgid(int(gid), int(gid), int(gid)),
		syscall.Setresuid(int(uid), int(uid), int(uid)),
		unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0),
	)
}

// readStart returns the start of a file in /proc, or nothing. Its calls are raw, and so cost no thread.
func readStart(path string) string {
	name := append([]byte(path), 0)
	cwd := unix.AT_FDCWD
	fd, _, errno := unix.RawSyscall(unix.SYS_OPENAT, uintptr(cwd), uintptr(unsafe.Pointer(&name[0])), unix.O_RDONLY|unix.O_CLOEXEC)
	if errno != 0 {
		return ""
	}
	defer func() { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, fd, 0, 0) }()
	var text [2048]byte
	n, _ := rawCall(unix.SYS_READ, fd, text[:])
	return string(text[:n])
}

// numberFromProc finds the number of another user's process, whose limits not even root may ask for.
func numberFromProc(pid int) (uint64, error) {
	_, limits, found := strings.Cut(readStart("/proc/"+strconv.Itoa(pid)+"/limits"), "Max file locks")
	if !found {
		return 0, unix.ESRCH
	}
	soft, _, _ := strings.Cut(strings.TrimSpace(limits), " ")
	number, _ := strconv.ParseUint(soft, 10, 64) // "unlimited" is no command's number, and nor is 0
	return number, nil
}
