// Package places says where the daemon's socket and state are by default. It is
// not a public API.
package places

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
)

// The places of the service, and of root.
const (
	SystemSocket = "/run/sandboxd/sandboxd.sock"
	SystemState  = "/var/lib/sandboxd"
)

// IsSystem says whether this process runs as root or as the service's user.
func IsSystem() bool {
	if os.Geteuid() == 0 {
		return true
	}
	current, err := user.Current()
	return err == nil && current.Username == "sandboxd"
}

// UserState is where a user's own daemon keeps its state.
func UserState() string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local/state")), "sandboxd")
}

// UserSocket is where a user's own daemon listens. It is never under /tmp,
// where another user could have put a socket first.
func UserSocket() string {
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		return filepath.Join(dir, "sandboxd", "sandboxd.sock")
	}
	return filepath.Join(UserState(), "sandboxd.sock")
}
