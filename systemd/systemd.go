// Package systemd holds the unit files, and the daemon's side of socket
// activation, readiness, the watchdog and the journal. Without systemd, each
// does nothing. It is not a public API.
package systemd

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/activation"
	"github.com/coreos/go-systemd/v22/daemon"
)

// Listeners returns the sockets that systemd passed. Either may be nil.
func Listeners() (local, network net.Listener, err error) {
	listeners, err := activation.Listeners()
	for _, listener := range listeners {
		_, isUnix := listener.(*net.UnixListener)
		_, isTCP := listener.(*net.TCPListener)
		switch {
		case isUnix && local == nil:
			local = listener
		case isTCP && network == nil:
			network = listener
		default:
			return nil, nil, errors.New("the socket unit may have one ListenStream that is a path, and one that is an address")
		}
	}
	return local, network, err
}

// UseCredentials has this process read systemd's credentials from dir, as if systemd had put them there.
func UseCredentials(dir string) error {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	return os.Setenv("CREDENTIALS_DIRECTORY", absolute)
}

// notify ignores failure: systemd answers silence by itself, with a timeout.
func notify(state string) { _, _ = daemon.SdNotify(false, state) }

// Ready says that the service can take work.
func Ready() { notify(daemon.SdNotifyReady) }

// Stopping says that the service has begun to stop.
func Stopping() { notify(daemon.SdNotifyStopping) }

// Status sets the line that `systemctl status` shows.
func Status(line string) { notify("STATUS=" + strings.ReplaceAll(line, "\n", "; ")) }

// Watchdog tells systemd that the service lives for as long as alive says so, until ctx ends.
func Watchdog(ctx context.Context, alive func(context.Context) error) {
	limit, err := daemon.SdWatchdogEnabled(false)
	if err != nil || limit == 0 {
		return
	}
	ticker := time.NewTicker(limit / 4)
	defer ticker.Stop()
	for {
		probe, cancel := context.WithTimeout(ctx, limit/2)
		if alive(probe) == nil {
			notify(daemon.SdNotifyWatchdog)
		}
		cancel()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
