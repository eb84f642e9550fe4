package client

import (
	"cmp"
	"net/url"

	"github.com/sandboxd/sandboxd/api"
)

// As returns a client whose file calls, and whose commands that name no user, have the rights of a user
// of a root sandbox's image: a name or a uid, and optionally :GROUP. An empty one is the sandbox's own.
// Its cells are refused, since only the sandbox's own user can have them.
func (c *Client) As(user string) *Client {
	other := *c
	other.user = user
	return &other
}

// fileQuery is [values] for a call on a sandbox's files.
func (c *Client) fileQuery(pairs ...string) url.Values {
	return values(append(pairs, "user", c.user)...)
}

func (c *Client) withUser(command api.Command) api.Command {
	command.User = cmp.Or(command.User, c.user)
	return command
}

// checkCellUser keeps code that was meant for a lesser user from running as root.
func (c *Client) checkCellUser() error {
	if c.user == "" {
		return nil
	}
	return api.Errorf(api.CodeInvalidRequest, "a cell runs as the sandbox's own user, and not as %q; use a client without As", c.user)
}
