//go:build integration

package manual_test

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// standIn takes the place of a command that needs the installed service, or would change the test's host.
type standIn struct {
	// do has the command's effect on the reader's daemon, and returns its output.
	do func(*reader) string
	// file and test name what runs the real thing.
	file, test string
}

var standIns = map[string]standIn{
	"make deb":                               {alreadyDone, "service/install_test.go", "TestMakeInstallAndThePackageRunAwayFromTheCheckout"},
	"sudo apt install ./dist/sandboxd_*.deb": {alreadyDone, "vm/package_test.go", "TestAnUpgradeRestartsNothingUntilTheAdminDoes"},
	`sudo usermod -aG sandboxd "$USER"`:      {alreadyDone, "vm/access_test.go", "TestTheGroupsDecideWhoMayDoWhat"},
	"sudo sandboxd check-config":             {checkConfig, "vm/access_test.go", "TestAReloadTakesAGoodFileAndExplainsABadOne"},
	"sudo systemctl reload sandboxd":         {reload, "vm/access_test.go", "TestAReloadTakesAGoodFileAndExplainsABadOne"},
	"sudo sandboxctl drain --wait":           {drain, "vm/package_test.go", "TestAnUpgradeRestartsNothingUntilTheAdminDoes"},
	"sudo systemctl restart sandboxd":        {restart, "vm/package_test.go", "TestAnUpgradeRestartsNothingUntilTheAdminDoes"},
	// scripts/dev-env has built these with the same script.
	"sudo sandboxd-build-image base":       {do: built("base")},
	"sudo sandboxd-build-image data":       {do: built("data")},
	"sudo sandboxd-build-image toolchains": {do: built("toolchains")},
}

func alreadyDone(*reader) string { return "" }

func built(image string) func(*reader) string {
	return func(r *reader) string {
		rig.Docker(r.t, "image", "inspect", "sandboxd/"+image)
		return ""
	}
}

func checkConfig(r *reader) string { return rig.Output(r.t, r.daemon.Command("check-config")) }

// The daemon's own user is an admin, as root is.
func drain(r *reader) string { return rig.Output(r.t, r.shell("sandboxctl drain --wait 2>&1")) }

func reload(r *reader) string {
	if !r.daemon.Reload(r.config) {
		r.t.Fatal("the daemon refused the page's configuration")
	}
	return ""
}

func restart(r *reader) string {
	r.daemon.Stop()
	r.daemon.Launch()
	return ""
}

func TestEachStandInNamesATestOfTheRealThing(t *testing.T) {
	for command, standIn := range standIns {
		if standIn.file != "" && !strings.Contains(readPage(t, "integration/"+standIn.file), "func "+standIn.test+"(") {
			t.Errorf("%s has no %s, so nothing runs %q", standIn.file, standIn.test, command)
		}
	}
}
