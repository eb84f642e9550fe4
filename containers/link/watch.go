package link

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
)

// Change is one frame of a watch. One with no type is the last.
type Change struct {
	Type api.ChangeType
	Path string
}

// Watch passes a directory's changes to visit, until the directory has gone or ctx ends. The first is [api.ChangeReady].
func (c *Client) Watch(ctx context.Context, path string, recursive bool, visit func(api.Change) error) error {
	op, err := c.open(ctx, Request{Op: OpWatch, Path: path, Recursive: recursive})
	if err != nil {
		return err
	}
	defer op.Close()
	for {
		var change Change
		if err := op.reply(0, &change); err != nil {
			return err
		}
		switch change.Type {
		case "":
			return nil
		case api.ChangeReady, api.ChangeCreated, api.ChangeWritten, api.ChangeRemoved, api.ChangeRenamed, api.ChangeModeChanged, api.ChangeOverflow:
		default:
			return op.broken("a change of no known type")
		}
		if err := visit(api.Change{Type: change.Type, Path: change.Path}); err != nil {
			return err
		}
	}
}
