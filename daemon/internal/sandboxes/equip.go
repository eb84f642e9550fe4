package sandboxes

import (
	"context"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// equip readies a machine that has passed attestation, with all that is the same for whoever gets it.
func (b *machine) equip(ctx context.Context, want api.Policy) (err error) {
	for _, place := range coveredPlaces(want) {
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
func coveredPlaces(want api.Policy) (places []api.Tmpfs) {
	for _, place := range want.Writable { // in order, so a parent comes first
		holds := func(dir string) bool { return policy.Within(dir, place.Path) }
		scratch := place.Path == "/tmp" || place.Path == "/dev/shm"
		closed := want.Filesystem != nil && !slices.ContainsFunc(want.Filesystem.ReadWrite, holds)
		inAnother := slices.ContainsFunc(places, func(other api.Tmpfs) bool { return holds(other.Path) })
		if !scratch && !closed && !inAnother {
			places = append(places, place)
		}
	}
	return places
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
