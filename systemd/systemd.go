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

// Listener returns the socket that systemd passed, or nil if it passed none.
func Listener() (net.Listener, error) {
	listeners, err := activation.Listeners()
	if err != nil || len(listeners) == 0 {
		return nil, err
	}
	// Only a Unix socket says who the caller is.
	if _, isUnix := listeners[0].(*net.UnixListener); !isUnix || len(listeners) > 1 {
		return nil, errors.New("the socket unit must have exactly one ListenStream, and that a path")
	}
	return listeners[0], nil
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
