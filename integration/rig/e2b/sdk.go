package e2b

import (
	"net"
	"os/exec"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// Node returns a command that runs a file of integration/e2b/sdk/suite, with the old or the new pair of SDKs, as the key ann.
// It inherits no variable, so no proxy and no setting of the user's can send it anywhere but to the daemon.
func Node(t testing.TB, d *rig.Daemon, pair, file string, args ...string) *exec.Cmd {
	t.Helper()
	node := rig.Output(t, exec.Command("../../scripts/e2b-deps", pair))
	_, port, err := net.SplitHostPort(d.Listener.Address)
	rig.Check(t, err)
	command := exec.CommandContext(t.Context(), node, append([]string{"../e2b/sdk/suite/" + file}, args...)...)
	command.Env = []string{
		"E2B_API_URL=" + d.Listener.URL, "E2B_SANDBOX_URL=" + d.Listener.URL, "E2B_DOMAIN=" + rig.PreviewDomain + ":" + port,
		"E2B_API_KEY=" + rig.KeyOf("ann"), "OTHER_KEY=" + rig.KeyOf("bob"), "NODE_EXTRA_CA_CERTS=" + d.Listener.CAFile, "PAIR=" + pair,
		"ENGINE=" + rig.ByEngine("docker", "kubernetes"),
	}
	return command
}
