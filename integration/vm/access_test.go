//go:build vm

package vm_test

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client/places"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// This must be the first test of the first file, to see what the install left.
func TestTheFirstRequestStartsTheService(t *testing.T) {
	if got := property(t, socket, "SubState") + " " + property(t, socket, "UnitFileState") + " " + property(t, service, "ActiveState"); got != "listening enabled inactive" {
		t.Fatalf("after the install, the socket and the service are %q", got)
	}
	if got := run(t, "stat", "--format", "%a %U:%G", places.SystemSocket); got != "660 root:sandboxd" {
		t.Errorf("the socket is %s", got)
	}

	info, err := connect(t).Info(bounded(t))
	rig.Check(t, err)

	if host := info.Host; host.CgroupVersion != "2" || !host.AppArmor || host.LandlockABI == 0 {
		t.Errorf("the host is %+v, want cgroup v2, AppArmor and Landlock", host)
	}
	await(t, "the service is active", func() bool { return property(t, service, "ActiveState") == "active" })
	if got := run(t, "ps", "-o", "user=", "-p", property(t, service, "MainPID")); got != "sandboxd" {
		t.Errorf("the daemon runs as %s", got)
	}
	if got := run(t, "stat", "--format", "%a %U", places.SystemState); got != "700 sandboxd" {
		t.Errorf("the state directory is %s", got)
	}
	await(t, "the shipped configuration has warmed a sandbox", func() bool {
		return regexp.MustCompile(`[1-4] warm`).MatchString(property(t, service, "StatusText"))
	})
}

// addUser returns a way to run a program as a new user, who is in the groups.
func addUser(t *testing.T, name string, groups ...string) func(...string) *exec.Cmd {
	t.Helper()
	run(t, "useradd", "--create-home", "--groups", strings.Join(groups, ","), name)
	return func(argv ...string) *exec.Cmd {
		command := exec.Command("setpriv", append([]string{"--reuid", name, "--regid", name, "--init-groups", "--reset-env"}, argv...)...)
		command.Dir = "/home/" + name
		return command
	}
}

func wantRefusal(t *testing.T, command *exec.Cmd, words ...string) {
	t.Helper()
	out, err := command.CombinedOutput()
	if err == nil {
		t.Errorf("%s succeeded: %s", command, out)
	}
	rig.WantText(t, string(out), words...)
}

func TestTheGroupsDecideWhoMayDoWhat(t *testing.T) {
	serve(t, "profiles: {default: {pool: 0}, staff: {pool: 0, groups: [staff]}}")
	member, outsider, admin := addUser(t, "member", "sandboxd", "staff"), addUser(t, "outsider"), addUser(t, "keeper", "sandboxd", "sandboxd-admin")

	wantRefusal(t, member("docker", "ps"), "permission denied")
	id := rig.Output(t, member("sandboxctl", "create", "--profile", "staff"))
	if got := rig.Output(t, member("sandboxctl", "exec", id, "--", "whoami")); got != "sandbox" {
		t.Errorf("the member's command printed %q", got)
	}
	wantRefusal(t, member("sandboxctl", "drain"), "admin")
	wantRefusal(t, outsider("sandboxctl", "ls"), "permission denied", "usermod -aG sandboxd")
	wantRefusal(t, admin("sandboxctl", "create", "--profile", "staff"), "not open")
	rig.WantText(t, rig.Output(t, admin("sandboxctl", "ls")), id)
	await(t, "the admin's removal is confirmed", func() bool { return admin("sandboxctl", "rm", id).Run() == nil })
	rig.WantText(t, rig.Output(t, member("sandboxctl", "doctor")), "cgroups", "seccomp", "landlock", "trial")
}

func TestTheUnitIsHardened(t *testing.T) {
	report := run(t, "systemd-analyze", "security", "--no-pager", service)
	found := regexp.MustCompile(`Overall exposure level for \S+ ([0-9.]+)`).FindStringSubmatch(report)
	if found == nil {
		t.Fatalf("no score in:\n%s", report)
	}
	t.Log(found[0])
	if score, err := strconv.ParseFloat(found[1], 64); err != nil || score > 2.5 {
		t.Errorf("want 2.5 or less:\n%s", report)
	}
	if out, err := exec.Command("systemd-analyze", "verify", service, socket).CombinedOutput(); err != nil || strings.Contains(string(out), "sandboxd") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, out)
	}
}

func TestTheJournalAndTheStatusLineTellOfASandboxButNotItsSecrets(t *testing.T) {
	const secret = "marker-7c1f09e2"
	c := serve(t, noPool)
	b := create(t, api.Spec{Env: map[string]string{"TOKEN": secret}})
	b.want("echo $TOKEN "+secret, secret+" "+secret)
	await(t, "the status line counts the sandbox", func() bool {
		return property(t, service, "StatusText") == "Sandboxes: 1 live, 0 being removed, 0 warm"
	})
	_, err := c.Delete(bounded(t), b.ID)
	rig.Check(t, err)

	await(t, "the journal has the removal", func() bool { return strings.Contains(journal(t, "SANDBOX_ID="+b.ID), "sandbox removed") })
	if lines := strings.Split(journal(t, "SANDBOX_ID="+b.ID), "\n"); len(lines) != 2 || !strings.HasPrefix(lines[0], "sandbox created") {
		t.Errorf("the sandbox's lines are %q, want its creation and its removal", lines)
	}
	if strings.Contains(journal(t, "--output", "export"), secret) {
		t.Error("the journal holds the secret")
	}
}

func TestAReloadTakesAGoodFileAndExplainsABadOne(t *testing.T) {
	serve(t, noPool)
	pid, b := property(t, service, "MainPID"), create(t, api.Spec{})
	wantProfiles := func() {
		t.Helper()
		if info, err := connect(t).Info(bounded(t)); err != nil || len(info.Profiles) != 2 {
			t.Errorf("profiles = %+v, %v; want default and extra", info.Profiles, err)
		}
	}
	serve(t, "profiles: {default: {pool: 0}, extra: {pool: 0}}")
	wantProfiles()

	rig.Check(t, os.WriteFile(configPath, []byte("profiles:\n  default:\n    memmory: 1GiB\n"), 0o644))
	wantRefusal(t, exec.Command("systemctl", "reload", service))

	await(t, "the journal says why", func() bool {
		return strings.Contains(journal(t, "--unit", service), configPath+`: line 3: profiles.default.memmory: unknown key`)
	})
	await(t, "the daemon says that it has refused the file", func() bool {
		return strings.Contains(property(t, service, "StatusText"), "reload refused")
	})
	wantProfiles()
	b.want("echo alive", "alive")
	if now := property(t, service, "MainPID"); now != pid {
		t.Errorf("the daemon's pid went from %s to %s", pid, now)
	}
}
