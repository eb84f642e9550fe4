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
	for _, dir := range coveredPlaces(want) {
		if err := b.copyImageFiles(ctx, dir); err != nil {
			return err
		}
	}
	if want.Disk == nil {
		return nil
	}
	b.quota = want.Disk.Quota
	b.disk, err = b.instance.(containers.OnDisk).OpenDisk(ctx, b.report)
	return err
}

// coveredPlaces lists where a tmpfs hides what the image may have, without those that lie in another.
func coveredPlaces(want api.Policy) (dirs []string) {
	for _, place := range want.Writable { // in order, so a parent comes first
		holds := func(dir string) bool { return policy.Within(dir, place.Path) }
		scratch := place.Path == "/tmp" || place.Path == "/dev/shm"
		closed := want.Filesystem != nil && !slices.ContainsFunc(want.Filesystem.ReadWrite, holds)
		if !scratch && !closed && !slices.ContainsFunc(dirs, holds) {
			dirs = append(dirs, place.Path)
		}
	}
	return dirs
}

func (b *machine) copyImageFiles(ctx context.Context, dir string) error {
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
		return api.Errorf(api.CodeTooLarge,
			"image: its files in %s do not fit there, since that place is in memory; ask for higher limits, or for a disk", dir)
	}
	return api.Errorf(api.CodeUnenforceable, "image: its files in %s cannot be made writable: %s", dir, containers.Reason(err))
}
