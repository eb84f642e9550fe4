// Package paths reads a path in a sandbox as a shell there would. The API itself knows no ~.
package paths

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hostfile"
)

// askSeconds bounds the shell that is asked for a home.
const askSeconds = 30

// homePrefix matches ~ and ~USER as a whole first part. Nothing else in it means anything to a shell.
var homePrefix = regexp.MustCompile(`^(~(?:[A-Za-z_][\w.-]*)?)(?:/|$)`)

// StartsAtHome says whether [Expand] may change a path.
func StartsAtHome(name string) bool { return homePrefix.MatchString(name) }

// Expand replaces a leading ~ or ~USER with that home. It asks the sandbox's shell, since the
// image, the user and $HOME all have a say. As there, ~NAME stays if no user has the name.
func Expand(ctx context.Context, c *client.Client, id, name string) (string, error) {
	match := homePrefix.FindStringSubmatch(name)
	if match == nil {
		return name, nil
	}
	prefix := match[1]
	// The newline parts the answer from whatever the image's BASH_ENV prints.
	result, err := c.Exec(ctx, id, api.Command{Shell: `printf '\n%s' ` + prefix, Cwd: "/", TimeoutSeconds: askSeconds})
	if err != nil {
		return "", err
	}
	home := result.Stdout[strings.LastIndexByte(result.Stdout, '\n')+1:]
	if result.Outcome != api.OutcomeExited || home == "" {
		return "", fmt.Errorf("the sandbox's shell did not say where %s is (%s); give an absolute path", prefix, result.Outcome)
	}
	return home + strings.TrimPrefix(name, prefix), nil
}

// Stat describes what a path leads to, through any links.
func Stat(ctx context.Context, c *client.Client, id, start string) (api.Entry, error) {
	name := start
	for range hostfile.MaxLinkHops {
		entry, err := c.Stat(ctx, id, name)
		if err != nil || entry.Type != api.EntrySymlink {
			return entry, err
		}
		if dir, _ := path.Split(name); path.IsAbs(entry.Target) {
			name = entry.Target
		} else {
			name = dir + entry.Target
		}
	}
	return api.Entry{}, fmt.Errorf("%q: too many levels of symbolic links", start)
}
