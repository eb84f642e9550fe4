//go:build integration

package machine_test

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestADiskIsWritableAndItsUserHasNoPrivilege(t *testing.T) {
	t.Parallel()
	d := start(t)
	box := d.Box(onDisk(256 << 20))

	box.Want(`id; pwd; echo $HOME; stat -fc %T . ~ /tmp /dev/shm`,
		"uid=65532(sandbox) gid=65532(sandbox) groups=65532(sandbox)\n/workspace\n/home/sandbox\n"+strings.Repeat(box.Out("stat -fc %T /")+"\n", 3)+"tmpfs")
	box.Want(`cat /proc/1/task/*/status /proc/self/status | grep -E '^(Cap|Uid)' | tr -s '\t' ' ' | sort -u | cut -d' ' -f2- | uniq`,
		"0000000000000000\n65532 65532 65532 65532")
	box.Want(`touch /etc/x /usr/x 2>&1 | grep -c 'Permission denied'; head -c 50M /dev/zero >big && touch ~/a /tmp/a /var/tmp/a`, "2")
	rig.Eventually(t, "the usage shows the file", func() bool {
		usage := box.UsageNow()
		return usage.DiskBytes >= 50<<20 && usage.DiskBytes < 51<<20
	})
	_, err := d.Exec(t.Context(), box.ID, api.Command{Shell: "id", User: "root"})
	rig.WantError(t, err, api.CodeForbidden, "only a root sandbox")
}

func TestRootHasSevenCapabilitiesAndNoWayOut(t *testing.T) {
	t.Parallel()
	d := start(t)
	box := d.Box(asRoot(256 << 20))

	box.Want(`id -un; echo $HOME; grep -E '^Cap(Eff|Bnd)' /proc/self/status | cut -f2 | uniq`, "root\n/root\n00000000000000fb")
	refused := []string{
		"mknod /tmp/disk b 8 0", "mount -t tmpfs none /mnt", "unshare -n true", "chroot / true", "hostname other", "date -s now",
		"echo 1 >/proc/sys/vm/drop_caches", "head -c1 /proc/1/mem",
		"prlimit --pid 1 --nofile=1", "renice 19 1", "touch /.sandboxd/link/x", "echo >>/.sandboxd/sandbox-agent",
		`python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'`,
		`for f in /sys/fs/cgroup/pids.max /sys/fs/cgroup/pids/pids.max; do test -e $f && echo max >$f && exit; done; false`,
	}
	if !rig.GVisor() { // which goes by no score, and shows the agent's descriptors
		refused = append(refused, "echo -1000 >/proc/self/oom_score_adj", "readlink /proc/1/fd/0")
	}
	for _, script := range refused {
		if result := box.Shell(script); result.ExitCode == nil || *result.ExitCode == 0 || *result.ExitCode == 127 {
			t.Errorf("%s: %s, %s", script, result.Outcome, result.Stderr)
		}
	}
	box.Shell("kill -9 1; kill -STOP 1; rm /dev/null; kill -9 -1")
	box.Want("echo alive; cat", "alive")

	attestation, err := d.Attestation(t.Context(), box.ID)
	rig.Check(t, err)
	policy := attestation.Policy
	if policy.UID != 0 || len(policy.Capabilities) != 7 || policy.Disk.SizeBytes != 256<<20 || policy.Disk.Quota == "" {
		t.Errorf("the policy is %+v", policy)
	}
}

func TestCommandsAndFilesHaveTheRightsOfAnyUser(t *testing.T) {
	t.Parallel()
	d := start(t)
	box := d.Box(asRoot(256 << 20))
	box.Out("groupadd crew && useradd -m -G crew ann && echo hush >/root/secret")
	as := func(user, script string) string {
		t.Helper()
		result := box.Exec(api.Command{Shell: script, User: user, MergeStderr: true})
		return strings.TrimSpace(result.Stdout)
	}

	for user, want := range map[string]string{
		"ann": "ann /home/ann 1000 1001 1000", "ann:crew": "ann /home/ann 1000 1000", "1234": "1234 / 1234 1234", "sandbox": "sandbox /home/sandbox 65532 65532",
	} {
		if got := as(user, `echo $USER $HOME $(id -u) $(id -G) >/dev/stderr`); got != want {
			t.Errorf("as %s: got %q, want %q", user, got, want)
		}
	}
	rig.WantText(t, as("ann", "cat /root/secret; grep CapEff /proc/self/status; cat /proc/self/oom_score_adj"), "Permission denied", "0000000000000000", "1000")
	_, err := d.Exec(t.Context(), box.ID, api.Command{Shell: "true", User: "bob"})
	rig.WantError(t, err, api.CodeInvalidRequest, `no user "bob"`)

	route := "/v1/sandboxes/" + box.ID
	for _, step := range []struct {
		method, target string
		status         int
	}{
		{"PUT", "/files?path=/home/ann/new/a&user=ann", 200}, {"PUT", "/files?path=/home/ann/new/a", 200},
		{"PUT", "/files?path=/etc/a&user=ann", 403}, {"GET", "/files?path=/root/secret&user=ann", 403},
		{"GET", "/list?path=/root&user=ann", 403}, {"GET", "/stat?path=/root/secret&user=ann", 403},
		{"GET", "/archive?path=/root&user=ann", 403}, {"DELETE", "/files?path=/etc/passwd&user=ann", 403},
		{"GET", "/files?path=/root/secret", 200}, {"GET", "/list?path=/root", 200}, {"GET", "/archive?path=/root", 200},
	} {
		body := map[string]string{"PUT": "text"}[step.method]
		if status, reply := d.Raw(step.method, route+step.target, body); status != step.status {
			t.Errorf("%s %s gave %d: %s", step.method, step.target, status, reply)
		}
	}
	box.Want("stat -c %U /home/ann/new /home/ann/new/a", "ann\nann")
}

func TestSudoAndSuWorkAndTheirProcessesEndWithTheirCommand(t *testing.T) {
	t.Parallel()
	box := start(t).Box(asRoot(256 << 20))
	box.Out("useradd -m ann")

	for script, want := range map[string]string{
		`sudo id -un`:                                "root",
		`sudo -n true && sudo -v && echo yes`:        "yes",
		`A=1 sudo -Hu ann B=2 sh -c 'echo $A$B ~'`:   "12 /home/ann",
		`sudo -iu ann pwd`:                           "/home/ann",
		`bash -lc 'echo a | sudo tee -a /etc/hosts'`: "a",
		`sudo sh -c 'exit 7'; echo $?`:               "7",
		`su ann -c 'id -un'; su - ann -c pwd`:        "ann\n/home/ann",
		`su ann -c 'sudo id' 2>&1 | cut -c1-20`:      "sudo: no program can",
	} {
		box.Want(script, want)
	}

	box.Out(`su - ann -c 'setsid sleep 1001 >/dev/null 2>&1 &'`)
	result := box.Exec(api.Command{Shell: `su - ann -c 'setsid sleep 1002 &'; sudo -u nobody setsid sleep 1003 & wait; sleep 1000`, TimeoutSeconds: 3})
	rig.WantOutcome(t, result, api.OutcomeTimedOut)
	box.Want(`cat /proc/[0-9]*/cmdline | tr '\0' ' ' | grep -o 'sleep 100[0-9]'`, "sleep 1001")
}
