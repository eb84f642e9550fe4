//go:build integration

package service_test

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestASecondDaemonExitsAndLeavesTheFirstAlone(t *testing.T) {
	t.Parallel()
	d, dir := rig.Start(t, rig.Options{}), rig.Dir(t)
	d.Kill()
	d.Launch() // over the dead one's socket and locks
	box := d.Box(api.Spec{})
	socket, err := os.Stat(d.SocketPath)
	rig.Check(t, err)

	wantFailure(t, d.Command(), "another sandboxd")
	wantFailure(t, d.Command("--socket", dir+"/sock"), "another sandboxd", d.StateDir)
	wantFailure(t, d.Command("--state-dir", dir+"/state"), "another sandboxd", d.SocketPath)
	wantFailure(t, d.Command("sweep"), "another sandboxd", d.StateDir)

	if now, err := os.Stat(d.SocketPath); err != nil || !os.SameFile(socket, now) {
		t.Errorf("the socket was replaced (%v)", err)
	}
	if mode := socket.Mode().Perm(); mode != 0o660 {
		t.Errorf("the socket's mode is %o", mode)
	}
	box.Want("echo alive", "alive")
	d.Box(api.Spec{}).Want("echo new", "new")
}

func TestASocketPathThatCannotBeUsedIsExplainedAndLeftAlone(t *testing.T) {
	t.Parallel()
	d, dir := rig.Start(t, rig.Options{}), rig.Dir(t)
	d.Stop()
	listener, err := net.Listen("unix", dir+"/taken")
	rig.Check(t, err)
	defer listener.Close()
	rig.Check(t, os.WriteFile(dir+"/file", nil, 0o644))

	wantFailure(t, d.Command("--socket", dir+"/"+strings.Repeat("s", 149-len(dir))), "150 bytes", "107")
	wantFailure(t, d.Command("--socket", "@abstract"), "path in the filesystem")
	wantFailure(t, d.Command("--socket", dir+"/taken"), "another program is listening")
	wantFailure(t, d.Command("--socket", dir+"/file"), "not a socket")

	for _, name := range []string{"/taken", "/file"} {
		_, err := os.Stat(dir + name)
		rig.Check(t, err)
	}
}

// mount lasts until the test ends.
func mount(t *testing.T, source, dir, kind string, flags uintptr, options string) {
	t.Helper()
	rig.NeedRoot(t)
	rig.Check(t, unix.Mount(source, dir, kind, flags, options))
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
}

// wantNothingLeaked deletes the sandboxes that callers were given, and looks for any other.
func wantNothingLeaked(t *testing.T, d *rig.Daemon, given ...string) {
	t.Helper()
	for _, id := range given {
		_, err := d.Delete(t.Context(), id)
		rig.Check(t, err)
	}
	d.AwaitNoContainers()
	if live, err := d.List(t.Context(), client.ListOptions{}); err != nil || len(live) > 0 {
		t.Errorf("live sandboxes = %+v, %v", live, err)
	}
	if drafts, err := os.ReadDir(filepath.Join(d.StateDir, "snapshots/drafts")); err != nil || len(drafts) > 0 {
		t.Errorf("drafts = %v, %v", drafts, err)
	}
}

func TestAFullStateDiskGivesErrorsLeaksNothingAndRecovers(t *testing.T) {
	t.Parallel()
	disk, ctx := rig.Dir(t), t.Context()
	mount(t, "tmpfs", disk, "tmpfs", 0, "size=32m,mode=0755")
	d := rig.Start(t, rig.Options{StateDir: disk + "/state"})
	box := d.Box(api.Spec{})
	if err := os.WriteFile(disk+"/filler", make([]byte, 32<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}

	// Too large for the pages that the registry has spare.
	_, err := d.Create(ctx, api.Spec{Labels: map[string]string{"bulk": strings.Repeat("x", 60<<10)}})
	rig.WantError(t, err, api.CodeStoreUnavailable, "no space left")
	_, err = d.Snapshot(ctx, box.ID, api.SnapshotSpec{Pointer: "local-snapshot://late"})
	rig.WantError(t, err, api.CodeStoreUnavailable, "no space left")
	wantCheck(t, d, "state", api.HealthFailed, "free space")
	const commands = 200 // likewise for the event log
	for range commands {
		box.Want("echo alive", "alive")
	}
	wantNothingLeaked(t, d, box.ID)
	box.AwaitGone(api.EndDeleted)

	rig.Check(t, os.Remove(disk+"/filler"))

	d.Box(api.Spec{}).Want("echo again", "again")
	if ended := d.Logged(api.EventCommandEnded); len(ended) != commands+1 {
		t.Errorf("%d commands are in the event log, want %d", len(ended), commands+1)
	}
}

func TestAReadOnlyStateDiskGivesErrorsAndLeaksNothing(t *testing.T) {
	t.Parallel()
	d, ctx := rig.Start(t, rig.Options{}), t.Context()
	box := d.Box(api.Spec{})
	// A remount is refused while files are open, so cover the directory with a read-only view of itself.
	mount(t, d.StateDir, d.StateDir, "", unix.MS_BIND, "")
	rig.Check(t, unix.Mount("", d.StateDir, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))

	_, err := d.Create(ctx, api.Spec{})
	rig.WantError(t, err, api.CodeStoreUnavailable, "read-only")
	_, err = d.Snapshot(ctx, box.ID, api.SnapshotSpec{Pointer: "local-snapshot://late"})
	rig.WantError(t, err, api.CodeStoreUnavailable, "read-only")
	wantCheck(t, d, "state", api.HealthFailed, "read-write")
	box.Want("echo alive", "alive")
	wantNothingLeaked(t, d, box.ID)
	d.Stop()
	wantFailure(t, d.Command(), d.StateDir, "read-only")

	rig.Check(t, unix.Unmount(d.StateDir, unix.MNT_DETACH))
	d.Launch()

	if links, err := os.ReadDir(filepath.Join(d.StateDir, "mounts/links")); err != nil || len(links) > 0 {
		t.Errorf("after a restart, the links are %v, %v", links, err)
	}
}
