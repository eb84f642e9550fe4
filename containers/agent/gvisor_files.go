package agent

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/client/tree"
	"github.com/sandboxd/sandboxd/containers/link"
)

func (*gvisor) unpack(archive io.Reader, root *os.Root) (int64, []string, error) {
	return tree.UnpackWarily(archive, root)
}

// openTerminal goes by the name, since gVisor has no TIOCGPTPEER.
func (*gvisor) openTerminal(master int) (int, error) {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return 0, err
	}
	return unix.Open(fmt.Sprint("/dev/pts/", number), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
}

// pipeFor makes it as that user, since the release of 2022 changes no pipe's owner.
func (*gvisor) pipeFor(user *link.User, ends []int) error {
	makePipe := func() error { return unix.Pipe2(ends, unix.O_CLOEXEC) }
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if user != nil && asUser(user, makePipe) == nil {
		return nil
	}
	return makePipe() // an id that is not valid fails in the child
}

// terminalsEnd tries it on a new one, since the release of 2022 knows no special keys. In doubt it is true.
func (g *gvisor) terminalsEnd() bool {
	master, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(master)
	peer, err := g.openTerminal(master)
	if err != nil {
		return true
	}
	defer unix.Close(peer)
	if _, err := unix.Write(master, []byte{ctrlD}); err != nil || unix.SetNonblock(peer, true) != nil {
		return true
	}
	_, err = unix.Read(peer, make([]byte, 1))
	return !errors.Is(err, unix.EAGAIN)
}

// trueCause is needed since gVisor looks at a directory's mode before it looks at its mount.
func (*gvisor) trueCause(name string, err error) error {
	if errors.Is(err, unix.EACCES) && isOnReadOnlyMount(name) {
		return unix.EROFS
	}
	return err
}

// isOnReadOnlyMount goes by as much of the path as exists. The release of 2022 leaves that flag out of statfs.
func isOnReadOnlyMount(name string) bool {
	resolved, err := filepath.EvalSymlinks(name)
	if errors.Is(err, unix.ENOENT) && path.Dir(name) != name {
		return isOnReadOnlyMount(path.Dir(name))
	}
	if err != nil {
		return false
	}
	table, _ := mountinfo.GetMounts(nil) // with none, the error stays as it is
	var nearest mountinfo.Info
	for _, line := range table {
		holds := line.Mountpoint == "/" || strings.HasPrefix(resolved+"/", line.Mountpoint+"/")
		if holds && len(line.Mountpoint) >= len(nearest.Mountpoint) {
			nearest = *line
		}
	}
	return strings.HasPrefix(nearest.Options, "ro")
}
