//go:build integration

package templates_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAHostileTemplateReachesNothing(t *testing.T) {
	t.Parallel()
	hostDir := rig.Dir(t)
	rig.Check(t, os.WriteFile(hostDir+"/private", []byte("of the host"), 0o644))
	d := start(t)
	neighbour := d.Box(inMemory)
	neighbour.Out("echo of another >private")
	links := func(target string, names ...string) (script string) {
		for _, name := range names {
			script += fmt.Sprintf("mv %[1]s %[1]s.old; ln -s %s %[1]s\n", name, target)
		}
		return script
	}
	for name, c := range map[string]struct {
		script string
		starts bool
	}{
		"places to the host":   {links(hostDir, "/workspace", "/tmp", "/home/sandbox"), false},
		"places to the agent":  {links("/.sandboxd", "/workspace", "/home/sandbox"), false},
		"places to proc":       {links("/proc/self/root", "/workspace") + links("/proc/sys", "/tmp"), false},
		"files to the host":    {links(hostDir+"/private", "/etc/passwd", "/etc/group", "/etc/hosts", "/etc/resolv.conf"), false},
		"etc to the host":      {links(hostDir, "/etc"), false},
		"the agent's place":    {"mv /.sandboxd /moved; mkdir /evil; cp /bin/sh /evil/agent; ln -s /evil /.sandboxd", false},
		"a broken passwd":      {`head -c 100000 /dev/urandom >/etc/passwd; printf '\nsandbox:x:0:0::/:/bin/sh' >>/etc/passwd; echo ::: >/etc/group`, true},
		"a passwd that blocks": {"rm /etc/passwd /etc/group; mkfifo /etc/passwd; mkdir /etc/group", false},
		"setuid files":         {"chmod 6755 /usr/bin/id; cp -p /usr/bin/id /workspace", true},
	} {
		t.Run(name, func(t *testing.T) {
			maker := d.In(t).Box(asRoot)
			maker.Exec(api.Command{Shell: c.script, Cwd: "/"})
			maker.Save("hostile")
			maker.Delete()
			for _, spec := range []api.Spec{inMemory, onDisk} {
				sandbox, err := d.Create(t.Context(), from("hostile", spec))
				if err != nil && !c.starts && api.CodeOf(err) != "" && api.CodeOf(err) != api.CodeInternal {
					t.Logf("refused: %v", err)
					continue
				}
				rig.Check(t, err)
				result, err := d.Exec(t.Context(), sandbox.ID, api.Command{Cwd: "/", Shell: `id -u; grep CapEff /proc/self/status
for place in /workspace /tmp /home/sandbox /etc ` + hostDir + `; do timeout 1 cat $place/private $place/passwd | grep -a '^of '; echo >$place/planted; done 2>/dev/null`})
				if rig.Check(t, err); result.Stdout != "65532\nCapEff:\t0000000000000000\n" {
					t.Errorf("with the profile %q, it printed %q and %q", spec.Profile, result.Stdout, result.Stderr)
				}
				_, err = d.Delete(t.Context(), sandbox.ID)
				rig.Check(t, err)
			}
		})
	}
	if got := rig.Output(t, exec.Command("sh", "-c", `cd "$0"; ls -A; cat private; stat -c ' %u' . private`, hostDir)); got != fmt.Sprintf("private\nof the host %d\n %[1]d", os.Getuid()) {
		t.Errorf("the host's directory has %q", got)
	}
	neighbour.Want("ls; cat private", "private\nof another")
}
