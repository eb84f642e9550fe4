//go:build integration

package templates_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// litter makes one of everything that any user can, in the workspace, the home and /tmp.
// On a disk gVisor keeps a FIFO to itself, and does not show one name of a file what was changed through another.
var litter = `set -e
for place in /workspace ~ /tmp; do
	cd $place
	mkdir -p deep/er empty closed && echo text >deep/er/file && echo hidden >closed/file
	ln deep/er/file hard && ln -s deep/er/file soft && ln -s /no/where dangling` + rig.ByRuntime(" && mkfifo fifo", "") + `
	printf x >$'odd \n\xff name' && printf '#!/bin/sh\necho ran' >program
	truncate -s 1M small-holes && printf end >>small-holes
	chmod 4751 program && chmod 0400 deep/er/file && chmod 1777 empty && chmod 0500 closed
	touch -d '2001-02-03 04:05:06' deep/er/file deep
	` + rig.ByRuntime("", "chmod 0400 hard; touch -r deep hard") + `
done`

// picture prints all that a template keeps of some directories.
func picture(dirs string) string {
	return `for place in ` + dirs + `; do cd $place; find . -mindepth 1 -printf '%p %y %m %U:%G %l' \( -type f -printf ' %s %n %TY' -o -true \) -printf '\n' | sort
find . -type f -size -2M -print0 | sort -z | xargs -0r cksum; done | cat -v`
}

func TestAllOfAUsersFilesComeBack(t *testing.T) {
	withAndWithoutADisk(t, func(t *testing.T, d *rig.Daemon, spec api.Spec) {
		const holes = `cd closed; stat -c %s huge; [ $(du -k huge | cut -f1) -lt 100 ] && dd if=huge bs=1 skip=$((5 << 30)) count=6 status=none`
		box := d.Box(spec)
		box.Out(litter)
		look := picture("/workspace ~ /tmp")
		first := box.Out(look)
		box.Save("plain")
		if rig.GVisor() { // which shows no holes
			d.Box(from("plain", spec)).Want(look, first)
			return
		}
		box.Out("chmod u+w closed; truncate -s 1T closed/huge; printf middle | dd of=closed/huge bs=1G seek=5 conv=notrunc; chmod u-w closed")
		second := box.Out(look)

		box.Save("holed")

		box.Want(look, second)
		d.Box(from("plain", spec)).Want(look, first)
		for _, other := range []api.Spec{inMemory, onDisk} {
			holed := d.Box(from("holed", other))
			holed.Want(holes, "1099511627776\nmiddle")
			holed.Want("./program; cat ~/hard /tmp/soft", "ran\ntext\ntext")
			if other.Profile == spec.Profile {
				holed.Want(look, second)
			}
		}
	})
}

func TestAllOfRootsChangesComeBackFromACommitAndFromARebuild(t *testing.T) {
	t.Parallel()
	d := start(t)
	box := d.Box(asRoot)
	box.Out(litter + `
useradd -m ann; echo hers >/home/ann/file; chown ann:tty /home/ann/file; chmod 2640 /home/ann/file; chown -h ann /root/soft
rm /usr/bin/tac; rm -r /etc/apt; mkdir /etc/apt; echo new >/etc/apt/only; rm -r /etc/skel; ln -s /root /etc/skel; chmod 0700 /usr/bin/rev
chown ann /home/sandbox`)
	look := picture("/workspace /root /tmp /home /etc/apt") + "; ls -ld /etc/skel /usr/bin/rev | cut -c1-10; ls /usr/bin | cksum; id ann"
	before := box.Out(look)
	box.Save("committed")
	box.Out("truncate -s 1G /var/huge; chown ann /var/huge") // which a commit would fill
	rebuilt := box.Save("rebuilt")

	d.Box(from("committed", asRoot)).Want(look, before)
	second := d.Box(from("rebuilt", asRoot))
	second.Want(look, before)
	second.Want("stat -c '%U %s %b' /var/huge", "ann 1073741824 "+rig.ByRuntime("0", "2097152")) // gVisor shows no holes
	if rebuilt.SizeBytes > 4<<20 {
		t.Errorf("the rebuilt template has %d bytes", rebuilt.SizeBytes)
	}
	_, err := d.Create(t.Context(), from("rebuilt", inMemory))
	rig.WantError(t, err, api.CodeUnenforceable, "sparse files", "disk")
}

func TestWhatRootInstalledRunsLocked(t *testing.T) {
	t.Parallel()
	d := start(t)
	builder := d.Box(asRoot)
	builder.Out(`printf '#!/bin/sh\necho installed' >/usr/local/bin/tool; chmod +x /usr/local/bin/tool; echo data >/workspace/data`)
	builder.Save("tools")

	locked := d.Box(from("tools", inMemory))

	refusal := rig.ByRuntime("Read-only", "denied")
	locked.Want("tool; id -u; echo more >>data; cat data; touch /usr/local/bin/x 2>&1 | grep -o "+refusal+"; "+
		rig.ByRuntime("ls /sys/class/net", "tail -n +3 /proc/net/dev | cut -d: -f1 | xargs"), "installed\n65532\ndata\nmore\n"+refusal+"\nlo")
	attestation, err := d.Attestation(t.Context(), locked.ID)
	if rig.Check(t, err); !attestation.Passed || attestation.Policy.Disk != nil || locked.Template != "tools" || locked.Image != "sandboxd/base" {
		t.Errorf("the sandbox is %+v, under %+v", locked.Sandbox, attestation.Policy)
	}
	locked.Out("rm data; echo later >later")
	locked.Save("again")
	d.Box(from("again", asRoot)).Want("tool; ls", "installed\nlater")
}

func TestASaveIsOneMomentAndTheSandboxRunsOn(t *testing.T) {
	t.Parallel()
	d := start(t)
	mixed := onDisk
	mixed.Limits.TmpBytes = 64 << 20
	for name, spec := range map[string]api.Spec{"memory": inMemory, "disk": onDisk, "both": mixed} {
		box := d.Box(spec)
		box.Out(`head -c 8M /dev/urandom >/tmp/ballast
python3 -c 'import itertools, os
for i in itertools.count():
    for name in "/workspace/a", "/tmp/z": os.symlink(str(i), name + ".new"); os.rename(name + ".new", name)' >/dev/null 2>&1 &
until [ -L /tmp/z ]; do sleep 0.01; done`)
		box.Out(`sleep 600 >/dev/null 2>&1 & echo $! >stopped`)
		box.Out(`until [ $(ps -o state= $(cat stopped)) = T ]; do kill -STOP $(cat stopped); done`)

		box.Save(name)

		d.Box(from(name, spec)).Want("echo $(( ($(readlink a) - $(readlink /tmp/z)) / 2 )); pgrep -c python; true", "0\n0")
		box.Want(`was=$(readlink a); while [ $(readlink a) = $was ]; do sleep 0.01; done; ps -o state= $(cat stopped)`, "T")
	}
}

func TestNothingOfTheEnvironmentIsKept(t *testing.T) {
	withAndWithoutADisk(t, func(t *testing.T, d *rig.Daemon, spec api.Spec) {
		const secret = "secret-5c1e0b"
		plain := d.Box(spec).Out("env | sort")
		withSecret := spec
		withSecret.Env = map[string]string{"TOKEN": secret}
		box := d.Box(withSecret)
		box.Exec(api.Command{Shell: "echo file >file; sleep 600 &", Env: map[string]string{"OTHER": secret}})

		box.Save("saved")

		d.Box(from("saved", spec)).Want("env | sort", plain)
		stored := rig.Output(t, exec.Command("sh", "-c", `cd "$0"; cat *.db`, d.StateDir))
		for _, layer := range d.Layers() {
			stored += rig.Docker(t, "image", "inspect", layer) + rig.Docker(t, "history", "--no-trunc", layer)
		}
		if strings.Contains(stored, secret) || !strings.Contains(stored, "saved") {
			t.Error("the variable is in the state directory or in Docker's record")
		}
		d.Box(from("saved", spec)).Want("grep -rls "+secret[:7]+`"`+secret[7:]+`" /workspace /tmp /home /etc /var /run; true`, "")
	})
}
