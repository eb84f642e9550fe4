package daemon

import "github.com/sandboxd/sandboxd/daemon/internal/openshell"

// ImportPolicy turns an OpenShell policy into a configuration with one profile.
// A clause that cannot be enforced is an error, unless ignore names it.
func ImportPolicy(file, profile string, ignore []string) (string, error) {
	return openshell.Import(file, profile, ignore)
}
