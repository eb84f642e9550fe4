//go:build integration

package service_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAdminsSeeAndManageEveryonesThings(t *testing.T) {
	t.Parallel()
	d, ctx := rig.Start(t, rig.Options{Config: fmt.Sprintf("admin_group: %d\n%s", operators, rig.NoPool)}), t.Context()
	owner, admin := d.As(alice, users), d.As(bob, operators)
	box := owner.Box(api.Spec{})
	snapshot, err := owner.Snapshot(ctx, box.ID, api.SnapshotSpec{Pointer: "local-snapshot://kept"})
	rig.Check(t, err)
	hers := client.SnapshotOptions{User: fmt.Sprint(alice)}

	for name, c := range map[string]*rig.Caller{"root": d.Caller, "a member of admin_group": admin} {
		if all, err := c.List(ctx, client.ListOptions{User: hers.User}); err != nil || len(all) != 1 || all[0].UID != alice {
			t.Errorf("%s lists %+v, %v", name, all, err)
		}
		if all, err := c.Snapshots(ctx, hers); err != nil || len(all) != 1 {
			t.Errorf("%s lists the snapshots %+v, %v", name, all, err)
		}
		if created := c.Logged(api.EventSandboxCreated); len(created) != 1 || created[0].UID != alice {
			t.Errorf("%s reads the events %+v", name, created)
		}
	}
	outside := d.As(bob, users)
	rig.WantError(t, outside.DeleteSnapshot(ctx, snapshot.Pointer, hers), api.CodeForbidden, "admin")
	if all, err := outside.List(ctx, client.ListOptions{User: hers.User}); err != nil || len(all) != 0 {
		t.Errorf("by naming her, another user lists %+v, %v", all, err)
	}
	rig.Check(t, admin.DeleteSnapshot(ctx, snapshot.Pointer, hers))
	_, err = admin.Delete(ctx, box.ID)
	rig.Check(t, err)
	box.AwaitGone(api.EndDeleted)

	if !d.Reload(rig.NoPool) {
		t.Fatal("the reload was refused")
	}
	_, err = admin.Drain(ctx)
	rig.WantError(t, err, api.CodeForbidden)
}

func TestAProfileIsOpenOnlyToItsUsersAndGroups(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf(`
profiles:
  default: {pool: 0}
  by-user: {pool: 0, users: [%d]}
  by-group: {pool: 0, groups: [%d]}
  closed: {pool: 0, users: [no-such-account]}`, alice, operators)})

	for own, c := range map[string]*rig.Caller{"by-user": d.As(alice, users), "by-group": d.As(bob, operators), "": d.Caller} {
		for _, profile := range []string{"by-user", "by-group", "closed"} {
			if _, err := c.Create(t.Context(), api.Spec{Profile: profile}); profile == own {
				rig.Check(t, err)
			} else {
				rig.WantError(t, err, api.CodeForbidden, profile)
			}
		}
		info, err := c.Info(t.Context())
		rig.Check(t, err)
		var names []string
		for _, profile := range info.Profiles {
			names = append(names, profile.Name)
		}
		if own != "" && !slices.Equal(names, []string{own, "default"}) {
			t.Errorf("who may use %s is told of %v", own, names)
		}
	}
}

func TestDrainRefusesNewWorkAndLetsTheRestFinish(t *testing.T) {
	t.Parallel()
	d, ctx := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 1}}"}), t.Context()
	box := d.Box(api.Spec{})

	if drain, err := d.Drain(ctx); err != nil || !drain.Draining || drain.Sandboxes != 1 {
		t.Fatalf("Drain() = %+v, %v", drain, err)
	}

	_, err := d.Run(ctx, api.Run{Command: api.Command{Shell: "true"}})
	if !rig.WantError(t, err, api.CodeDraining).Retryable {
		t.Error("draining is not retryable")
	}
	if status, reply := d.Raw("GET", "/v1/health", ""); status != 503 || !strings.Contains(reply, "drain --cancel") {
		t.Errorf("health = %d %s", status, reply)
	}
	box.Want("echo still", "still")
	_, err = d.Delete(ctx, box.ID)
	rig.Check(t, err)
	rig.Output(t, d.Ctl("drain", "--wait"))
	box.AwaitGone(api.EndDeleted)
	d.AwaitNoContainers()

	rig.Output(t, d.Ctl("drain", "--cancel"))
	d.Box(api.Spec{}).Want("echo again", "again")
}

func TestAReloadChangesNewSandboxesOnlyAndABadFileNothing(t *testing.T) {
	t.Parallel()
	config := func(word string) string { return "profiles: {default: {pool: 1, env: {WORD: " + word + "}}}" }
	d := rig.Start(t, rig.Options{Config: config("old")})
	before := d.Box(api.Spec{})

	if !d.Reload(config("new")) {
		t.Fatal("a good file was refused")
	}
	if d.Reload(config("bad") + "\nretention: soon") {
		t.Fatal("a bad file was taken")
	}

	rig.WantText(t, d.Log(), lineWith(t, d, "soon"), "soon")
	before.Want("echo $WORD", "old")
	d.Box(api.Spec{}).Want("echo $WORD", "new")
	wantFailure(t, d.Command("check-config"), d.ConfigPath, lineWith(t, d, "soon"))
}

// lineWith names a line of the configuration's file, to which the rig may have added.
func lineWith(t *testing.T, d *rig.Daemon, word string) string {
	t.Helper()
	text, err := os.ReadFile(d.ConfigPath)
	rig.Check(t, err)
	before, _, _ := strings.Cut(string(text), word)
	return fmt.Sprint("line ", strings.Count(before, "\n")+1)
}
