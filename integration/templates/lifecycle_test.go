//go:build integration

package templates_test

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestDeletingATemplateHarmsNoSandbox(t *testing.T) {
	withAndWithoutADisk(t, func(t *testing.T, d *rig.Daemon, spec api.Spec) {
		maker := d.Box(spec)
		maker.Out("echo one >file")
		maker.Save("saved")
		maker.Delete()
		user := d.Box(from("saved", spec))

		rig.Check(t, d.DeleteTemplate(t.Context(), "saved", client.TemplateOptions{}))

		_, err := d.Create(t.Context(), from("saved", spec))
		rig.WantError(t, err, api.CodeTemplateNotFound, "saved")
		user.Want("cat file", "one")
		user.Save("second")
		user.Delete()
		last := d.Box(from("second", spec))
		last.Want("cat file", "one")
		last.Delete()
		wantNothingLeft(t, d)
	})
}

func TestATemplateWhoseImageWasPrunedSaysSo(t *testing.T) {
	t.Parallel()
	d := start(t)
	d.Box(persisting("saved", onDisk)).Delete()

	rig.Docker(t, "rmi", "--no-prune", d.Layers()[0]) // as prune would, which here would take the other tests' too

	for _, spec := range []api.Spec{from("saved", onDisk), persisting("saved", onDisk)} {
		_, err := d.Create(t.Context(), spec)
		rig.WantError(t, err, api.CodeTemplateNotFound, "docker image prune")
	}
	wantNothingLeft(t, d)
}

func TestAnImageThatAnAdminHasNamedStays(t *testing.T) {
	t.Parallel()
	d := start(t)
	d.Box(persisting("named", onDisk)).Delete()
	named := d.Layers()
	rig.Docker(t, "tag", named[0], rig.NewImageName())
	t.Cleanup(func() { rig.Docker(t, "rmi", "--force", "--no-prune", named[0]) })
	d.Box(persisting("other", onDisk)).Delete()

	rig.Check(t, d.DeleteTemplate(t.Context(), "named", client.TemplateOptions{}))
	rig.Check(t, d.DeleteTemplate(t.Context(), "other", client.TemplateOptions{}))

	rig.Eventually(t, "only the named image is left", func() bool { return slices.Equal(slices.Compact(d.Layers()), named) })
}

func TestForksHaveTheFilesAndNoProcess(t *testing.T) {
	withAndWithoutADisk(t, func(t *testing.T, d *rig.Daemon, spec api.Spec) {
		spec.Env = map[string]string{"A": "parent", "B": "parent"}
		parent := d.Box(spec)
		parent.Out("echo shared >~/file; sleep 600 >/dev/null 2>&1 & until grep -qx sleep /proc/$!/comm; do :; done")

		children := parent.Fork(api.Fork{Count: 2, Sandbox: api.Spec{Env: map[string]string{"B": "child"}}})

		parent.Want("pgrep -c sleep; rm ~/file", "1")
		parent.Delete()
		for _, child := range children {
			child.Want("echo $A $B; echo own >>~/file; cat ~/file; pgrep -c sleep; true", "parent child\nshared\nown\n0")
			child.Delete()
		}
		wantNothingLeft(t, d)
	})
}

func TestAPlaceThatAProfileClosesIsNotSavedAsEmpty(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: config + "  closed: {pool: 0, filesystem: {read_only: [/usr, /etc], read_write: [/workspace, /dev/null]}}"})
	first := d.Box(persisting("work", onDisk))
	first.Out("echo kept >~/file")
	first.Delete()

	d.Box(persisting("work", api.Spec{Profile: "closed"})).Delete()

	d.Box(persisting("work", onDisk)).Want("cat ~/file", "kept")
}

func TestAPlaceInsideAnotherIsSavedOnceAndNeverMoved(t *testing.T) {
	t.Parallel()
	image := rig.NewImageName()
	rig.ImportBusyBox(t, image, "mkdir -p workspace/a/volume", "VOLUME /workspace/a/volume")
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, image: " + image + "}}"})
	box := d.Box(inMemory)
	box.Out("head -c 1000000 /dev/urandom >a/volume/file")

	_, err := d.Move(t.Context(), box.ID, "a", "a/volume/b")
	saved := box.Save("saved")

	rig.WantError(t, err, api.CodePermissionDenied)
	d.Box(from("saved", inMemory)).Want("md5sum a/volume/*", box.Out("md5sum a/volume/file"))
	if saved.SizeBytes > 1500_000 {
		t.Errorf("the template has %d bytes", saved.SizeBytes)
	}
}
