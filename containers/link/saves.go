package link

import (
	"context"
	"io"
)

// LargeHoleBytes is how much of a file must be holes for a template to keep them. An engine's layer keeps none.
const LargeHoleBytes = 32 << 20

// PackPlace streams all of a directory, for Restore. It is for the link's holder, with the processes stopped.
func (c *Client) PackPlace(ctx context.Context, path string) (*Download, error) {
	op, err := c.holdersOperation(ctx, Request{Op: OpPackPlace, Path: path})
	if err != nil {
		return nil, err
	}
	return &Download{op: op, Size: -1}, nil
}

// Restore unpacks what PackPlace or Differences gave into a directory, which with replace it empties first.
// It returns the number of entries.
func (c *Client) Restore(ctx context.Context, path string, replace bool, archive io.Reader) (entries int64, err error) {
	err = c.upload(ctx, Request{Op: OpRestore, Path: path, Replace: replace}, archive, &entries)
	return entries, err
}

// Differences has a meter stream how one frozen container's root differs from another's. It gives either
// the files with large holes, or all else. Once that has been read, Skipped says whether there are such files.
func (c *Client) Differences(ctx context.Context, container Metered, largeHoles bool) (*Download, error) {
	op, err := c.open(ctx, Request{Op: OpDifferences, Metered: &container, Sparse: largeHoles})
	if err != nil {
		return nil, err
	}
	// It is silent while it passes over what has not changed, and a missed deadline would end the link that all disks share.
	return &Download{op: op, Size: -1, patient: true}, nil
}
