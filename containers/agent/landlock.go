package agent

import (
	"os"

	"github.com/landlock-lsm/go-landlock/landlock"
	landlocksys "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// confine binds the file lanes, and every later command, to the listed paths.
// It does what it can and says what that was: the daemon decides if it is enough.
func (a *agent) confine(filesystem *api.Filesystem) (state link.Landlock) {
	abi, err := landlocksys.LandlockGetABIVersion()
	if err != nil {
		return state
	}
	state.ABI = abi

	var rules []landlock.Rule
	add := func(paths []string, forDir, forFile func(...string) landlock.FSRule) {
		for _, path := range paths {
			switch info, err := os.Stat(path); {
			case err != nil:
				state.Missing = append(state.Missing, path)
			case info.IsDir():
				rules = append(rules, forDir(path))
			default:
				rules = append(rules, forFile(path))
			}
		}
	}
	add(filesystem.ReadOnly, landlock.RODirs, landlock.ROFiles)
	if os.Geteuid() == 0 {
		rules = append(rules, landlock.ROFiles(a.site.Program)) // which is root's sudo
	}
	add(filesystem.ReadWrite, func(paths ...string) landlock.FSRule {
		if abi < 2 {
			return landlock.RWDirs(paths...) // asking for more would make BestEffort enforce nothing
		}
		return landlock.RWDirs(paths...).WithRefer() // renames and links between directories
	}, landlock.RWFiles)

	// V3 is the first to govern truncation. Later versions add nothing on paths that we need.
	fd, flags, err := landlock.V3.BestEffort().NewRulesetFD(rules...)
	if err == nil {
		err = a.threads.onEveryLane(func() error { return landlocksys.LandlockRestrictSelf(fd, flags) })
	}
	if err != nil {
		state.Failure = err.Error()
		return state
	}
	a.ruleset.Store(int32(fd))

	// The agent's own directory is readable by this user, and only a rule on / can cover it.
	state.Probe = errnoName(a.threads.quick.do(func() error {
		fd, err := unix.Open(a.site.Dir, unix.O_RDONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_ = unix.Close(fd)
		}
		return err
	}))
	return state
}
