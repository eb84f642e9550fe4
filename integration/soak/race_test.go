//go:build integration

package soak_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// startRaceChecked starts a daemon that is built with the race detector, and fails the test if it reports a race.
func startRaceChecked(t *testing.T, options rig.Options) *rig.Daemon {
	dir := rig.Dir(t)
	// The flags of the unit tests in scripts/test, so that all but the linking comes from their cache.
	build := exec.Command("go", "build", "-race", "-gcflags=all=-N -l -dwarf=false", "-o", dir+"/", "github.com/sandboxd/sandboxd/cmd/sandboxd")
	build.Env = append(os.Environ(), "CGO_ENABLED=1")
	rig.Output(t, build)
	rig.Check(t, os.Symlink(rig.Program("sandbox-agent"), dir+"/sandbox-agent")) // which must stay static
	t.Setenv("SANDBOXD_TEST_BIN", dir)

	// Each report goes to a file at once, so that those of a daemon that is then killed count too.
	reports := t.TempDir()
	options.Env = append(options.Env, "GORACE=atexit_sleep_ms=0 log_path="+reports+"/race")
	t.Cleanup(func() { // after the daemon has stopped
		files, err := os.ReadDir(reports)
		rig.Check(t, err)
		for _, file := range files {
			report, err := os.ReadFile(reports + "/" + file.Name())
			rig.Check(t, err)
			t.Errorf("the daemon has a race:\n%.20000s", report)
		}
	})
	return rig.Start(t, options)
}
