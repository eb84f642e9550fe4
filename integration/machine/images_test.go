//go:build integration

package machine_test

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestOddImagesWorkOnADisk(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, build string
		changes     []string
		script      string
		// What the script prints for each user of the sandbox.
		sandbox, root string
	}{
		{name: "no passwd", script: `echo kept >~/f; echo $(id -un) $(id -gn) $(cat ~/f) $PWD`,
			sandbox: "sandbox sandbox kept /workspace", root: "root root kept /workspace"},
		{name: "its own user named sandbox",
			build: `mkdir -p etc home/sandbox; touch home/sandbox/f; chown -R 1000:1000 home/sandbox
				printf 'root:x:0:0::/root:/bin/sh\nsandbox:x:1000:1000::/home/sandbox:/bin/sh' >etc/passwd; echo sandbox:x:1000: >etc/group`,
			script:  `as=; [ $USER = root ] && as='sudo -u sandbox'; $as sh -c 'echo >>~/f && id -u'; id -u sandbox`,
			sandbox: "65532\n1000", root: "1000\n1000"},
		{name: "links in /etc",
			build: `mkdir etc lib; echo kept >lib/hosts; echo ann:x:7:7::/:/bin/sh >lib/passwd
				ln -s /run/resolve/stub.conf etc/resolv.conf; ln -s /lib/hosts etc/hosts; ln -s /lib/passwd etc/passwd; ln -s /nowhere etc/group`,
			script:  `cat /etc/resolv.conf /lib/hosts; grep -c sandbox /etc/hosts; id -u ann; id -gn`,
			sandbox: "nameserver 127.0.0.1\nkept\n1\n7\nsandbox", root: "nameserver 127.0.0.1\nkept\n1\n7\nroot"},
		{name: "a WORKDIR", build: `mkdir testbed; echo code >testbed/f`, changes: []string{"WORKDIR /testbed", "USER 1000"},
			script:  `pwd; cat f; stat -c %u f; touch f 2>/dev/null || echo closed`,
			sandbox: "/testbed\ncode\n0\nclosed", root: "/testbed\ncode\n0"},
		{name: "a WORKDIR that it lacks", changes: []string{"WORKDIR /srv/app"}, script: `touch f && pwd`, sandbox: "/srv/app", root: "/srv/app"},
		{name: "a VOLUME", build: `mkdir data; echo seed >data/f; chmod -R a+w data`, changes: []string{"VOLUME /data"},
			script: `echo more >>/data/f; cat /data/f`, sandbox: "seed\nmore", root: "seed\nmore"},
		{name: "links for /tmp and /workspace", build: `mkdir -p var/tmp srv; ln -s var/tmp tmp; ln -s /srv workspace`,
			script: `touch /tmp/f f && ls /var/tmp /srv | xargs`, sandbox: "/srv: f /var/tmp: f", root: "/srv: f /var/tmp: f"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			image := rig.NewImageName()
			rig.ImportBusyBox(t, image, c.build, c.changes...)
			d := rig.Start(t, rig.Options{Config: strings.Replace(config, "sandboxd/toolchains", image, 1)})

			for user, want := range map[string]string{api.UserSandbox: c.sandbox, api.UserRoot: c.root} {
				box := d.Box(api.Spec{Image: image, User: user, Limits: api.Limits{DiskBytes: 64 << 20}})
				box.Want(c.script, want)
				if kinds := rig.Docker(t, "inspect", "--format", "{{range .Mounts}}{{.Type}} {{end}}", box.ContainerID); strings.Contains(kinds, "volume") {
					t.Errorf("the container's mounts are %s, want no volume", kinds)
				}
			}
		})
	}
}

func TestAnImageThatWouldHangOrBreakItsStartIsRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, build, cause string
		onlyOnADisk        bool
	}{
		{name: "a FIFO", build: `mkdir etc; mkfifo etc/group`, cause: "/etc/group"},
		{name: "links to one", build: `mkdir etc lib; mkfifo lib/f; ln -s lib l; ln -s ../none/../l/f etc/passwd`, cause: "/etc/passwd"},
		{name: "a link that leads elsewhere at the start", build: `mkdir -p etc proc/self; ln -s /stamp proc/self/x; ln -s /proc/self/x etc/passwd`, cause: "/etc/passwd"},
		{name: "a file for the workspace", build: `touch workspace`, cause: "cannot be made ready", onlyOnADisk: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			image := rig.NewImageName()
			rig.ImportBusyBox(t, image, c.build)
			d := rig.Start(t, rig.Options{Config: strings.Replace(config, "sandboxd/toolchains", image, 1)})

			_, err := d.Create(t.Context(), api.Spec{Image: image, Limits: api.Limits{DiskBytes: 64 << 20}})

			rig.WantError(t, err, api.CodeUnenforceable, c.cause)
			if !c.onlyOnADisk {
				_, err = d.Create(t.Context(), api.Spec{Image: image})
				rig.WantError(t, err, api.CodeUnenforceable, c.cause)
			}
		})
	}
}
