package agent

import (
	"errors"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/containers/meter"
)

// Kubernetes shows a daemon nothing of a pod's network, image or disk, so these ask from inside.

// reachPatience is far more than a connection within a cluster takes.
const reachPatience = 300 * time.Millisecond

// reach tries all targets at once. It goes by what the kernel has done when the time is up, so that
// an agent which got no CPU meanwhile cannot take an open network for a closed one.
func (a *agent) reach(targets []netip.AddrPort) (reached []bool, err error) {
	var sockets []int
	for _, target := range targets {
		socket, err := beginConnect(target)
		if err != nil {
			return nil, err
		}
		defer unix.Close(socket)
		sockets = append(sockets, socket)
	}
	deadline := time.Now().Add(reachPatience)
	for _, socket := range sockets {
		for isConnecting(socket) && time.Now().Before(deadline) {
			time.Sleep(5 * time.Millisecond)
		}
		_, err := unix.Getpeername(socket)
		reached = append(reached, err == nil)
	}
	return reached, nil
}

// beginConnect fails only for a cause that says nothing of the network.
func beginConnect(target netip.AddrPort) (socket int, err error) {
	family := unix.AF_INET6
	var address unix.Sockaddr = &unix.SockaddrInet6{Addr: target.Addr().As16(), Port: int(target.Port())}
	if target.Addr().Is4() {
		family = unix.AF_INET
		address = &unix.SockaddrInet4{Addr: target.Addr().As4(), Port: int(target.Port())}
	}
	socket, err = unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	// So that no closed connection lingers, and changes a scrub's evidence as it goes.
	_ = unix.SetsockoptLinger(socket, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1})
	switch err := unix.Connect(socket, address); err {
	case nil, unix.EINPROGRESS, unix.ECONNREFUSED, unix.ENETUNREACH, unix.EHOSTUNREACH, unix.EPERM, unix.EACCES:
		return socket, nil
	default:
		_ = unix.Close(socket)
		return 0, err
	}
}

func isConnecting(socket int) bool {
	ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(socket), Events: unix.POLLOUT}}, 0)
	return ready <= 0
}

func describeImage() (link.Image, error) {
	var report link.Report
	dir, err := os.Getwd()
	err = errors.Join(err, reportMounts(&report))
	return link.Image{Env: os.Environ(), WorkingDir: dir, Mounts: report.Mounts}, err
}

// measure goes through the gate, which Landlock does not bind.
func (a *agent) measure(asked *link.Metered) (used link.DiskUse, err error) {
	if asked == nil {
		return used, errors.ErrUnsupported
	}
	a.threads.gate.do(func() { used, err = meter.OwnRoot(a.began, asked.EnoughBytes) })
	return used, err
}
