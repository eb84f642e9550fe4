package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const maxSocketPath = 107

func checkSocketPath(path string) error {
	switch {
	case len(path) > maxSocketPath:
		return fmt.Errorf("the socket path is too long: %d bytes, and Linux allows %d; choose a shorter --socket", len(path), maxSocketPath)
	case path == "" || strings.HasPrefix(path, "@"):
		// An abstract socket has no permissions, so every user could connect.
		return errors.New("--socket must be a path in the filesystem")
	}
	return nil
}

type socket struct {
	net.Listener
	lock *os.File // nil if systemd made the socket
}

func (s socket) release() {
	_ = s.Close()
	if s.lock != nil {
		_ = s.lock.Close()
	}
}

// listen takes the socket that systemd passed, or else makes one that the daemon's user and group may use.
func listen(path string, passed net.Listener) (_ socket, err error) {
	if passed != nil {
		return socket{Listener: passed}, nil
	}
	var s socket
	defer func() {
		if err != nil {
			_ = s.lock.Close()
			err = fmt.Errorf("socket %s: %w", path, err)
		}
	}()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return socket{}, err
	}
	if s.lock, err = lockFile(path + ".lock"); err != nil {
		return socket{}, err
	}
	if err := removeStale(path); err != nil {
		return socket{}, err
	}
	// The umask, because a chmod afterwards would leave a moment in which anybody could connect.
	defer unix.Umask(unix.Umask(0o117))
	s.Listener, err = net.Listen("unix", path)
	return s, err
}

// removeStale removes a socket that nothing listens on. systemd holds no lock on its own, so the test is to connect.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	} else if info.Mode().Type() != fs.ModeSocket {
		return errors.New("something that is not a socket is in the way")
	}
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
		return errors.New("another program is listening on it")
	} else if !errors.Is(err, unix.ECONNREFUSED) {
		return err
	}
	return os.Remove(path)
}

// answers is the watchdog's test: a real request, through the socket and the
// manager's lock. It asks nothing of Docker, whose faults a restart would not mend.
func answers(ctx context.Context, socket net.Addr) error {
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket.String())
	}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://sandboxd/v1/sandboxes?label=sandboxd.watchdog", nil)
	if err != nil {
		return err
	}
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}
