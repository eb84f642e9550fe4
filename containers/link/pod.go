package link

import (
	"context"
	"errors"
	"net/netip"
)

// Reach has the agent try a TCP connection to each target, and says which were made.
func (c *Client) Reach(ctx context.Context, targets []netip.AddrPort) ([]bool, error) {
	reached, err := call[[]bool](ctx, c, c.patience(), Request{Op: OpReach, Targets: targets})
	if err == nil && len(reached) != len(targets) {
		return nil, errors.New("the agent left a target out")
	}
	return reached, err
}

// Image is what an agent finds of its image's settings, in a container that overrides none.
type Image struct {
	Env        []string
	WorkingDir string
	Mounts     []Mount
}

// Image asks the agent for those.
func (c *Client) Image(ctx context.Context) (Image, error) {
	return call[Image](ctx, c, c.patience(), Request{Op: OpImage})
}
