package rig

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
)

// As returns a caller that the kernel shows to the daemon as uid, in the group
// gid. The account need not exist. It skips the test unless that runs as root.
func (d *Daemon) As(uid, gid int) *Caller {
	d.t.Helper()
	NeedRoot(d.t)
	socket := filepath.Join(Dir(d.t), "sock")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: socket})
	Check(d.t, err)
	d.t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.AcceptUnix()
			if err != nil {
				return
			}
			far, err := dialAs(d.SocketPath, uid, gid)
			if err != nil {
				_ = near.Close()
				continue
			}
			go link.Relay(near, far)
		}
	}()
	return newCaller(d.t, socket)
}

// dialAs changes the ids of one thread for as long as it takes to connect.
// Raw calls, since the library's would change every thread.
func dialAs(socket string, uid, gid int) (*net.UnixConn, error) {
	if err := os.Chmod(socket, 0o666); err != nil {
		return nil, err
	}
	become := func(call uintptr, id int) error {
		if _, _, errno := unix.RawSyscall(call, ^uintptr(0), uintptr(id), ^uintptr(0)); errno != 0 {
			return errno
		}
		return nil
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var conn *net.UnixConn
	err := errors.Join(become(unix.SYS_SETRESGID, gid), become(unix.SYS_SETRESUID, uid))
	if err == nil {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	}
	return conn, errors.Join(err, become(unix.SYS_SETRESUID, 0), become(unix.SYS_SETRESGID, 0))
}
