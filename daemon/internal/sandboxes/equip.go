package sandboxes

import (
	"context"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// equip readies a machine that has passed attestation, with all that is the same for whoever gets it.
func (b *machine) equip(ctx context.Context, want api.Policy, origin templates.Content) (err error) {
	for _, place := range coveredPlaces(want, origin.Root != nil) {
		if replaces(origin, place) {
			continue
		}
		if err := b.copyImageFiles(ctx, place); err != nil {
			return err
		}
	}
	if want.Disk == nil {
		return nil
	}
	b.quota = want.Disk.Quota
	b.disk, err = b.instance.(containers.OnDisk).OpenDisk(ctx, b.report)
	if err != nil || b.quota != api.QuotaPoliced {
		return err
	}
	// A file that changes its owner is copied out of the image. That must not end the sandbox later, as if it had written it.
	used, err := b.disk.Measure(ctx, want.Disk.SizeBytes)
	if err == nil && used.Bytes > want.Disk.SizeBytes {
		return api.TooLarge("image: what it has in the workspace and the home, for limits.disk_bytes,", used.Bytes, want.Disk.SizeBytes)
	}
	return err
}

// coveredPlaces lists where a tmpfs hides what the image may have, without those that lie in another.
// What an image has in /tmp is litter, unless it is a template's.
func coveredPlaces(want api.Policy, ofTemplate bool) (places []api.Tmpfs) {
	for _, place := range want.Writable { // in order, so a parent comes first
		holds := func(dir string) bool { return policy.Within(dir, place.Path) }
		scratch := place.Path == "/tmp" && !ofTemplate || place.Path == "/dev/shm"
		inAnother := slices.ContainsFunc(places, func(other api.Tmpfs) bool { return holds(other.Path) })
		if !scratch && !isClosedPlace(want, place) && !inAnother {
			places = append(places, place)
		}
	}
	return places
}

// isClosedPlace says whether Landlock keeps a place from being written.
func isClosedPlace(want api.Policy, place api.Tmpfs) bool {
	return want.Filesystem != nil && !slices.ContainsFunc(want.Filesystem.ReadWrite, func(dir string) bool { return policy.Within(dir, place.Path) })
}

// replaces says whether a template has all of a place in a part.
func replaces(template templates.Content, place api.Tmpfs) bool {
	return slices.ContainsFunc(template.Parts, func(part templates.Part) bool { return part.Replace && part.Path == place.Path })
}

func (b *machine) copyImageFiles(ctx context.Context, place api.Tmpfs) error {
	dir := place.Path
	archive, err := b.instance.ImageFiles(ctx, dir)
	if err != nil || archive == nil {
		return err
	}
	defer archive.Close()
	_, err = b.link.Unpack(ctx, dir, archive)
	switch api.CodeOf(err) {
	case "":
		return err
	case api.CodeNoSpace:
		problem := api.Errorf(api.CodeTooLarge,
			"image: its files in %s do not fit there, since that place is in memory; ask for higher limits, or for a disk", dir)
		problem.SizeBytes, problem.LimitBytes = place.SizeBytes+1, place.SizeBytes // the copy stopped there
		return problem
	}
	return api.Errorf(api.CodeUnenforceable, "image: its files in %s cannot be made writable: %s", dir, containers.Reason(err))
}
