// Package offline tells a user whose program failed for want of a network that the sandbox has none, and how to ask for one.
//
// Such a sandbox has no resolver and no proxy, so the daemon never learns of the attempt. The only evidence is what the
// program printed and its status. That is a guess, so it decides only whether to add a line, and never a status or a
// result. What the line says comes from the daemon.
package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

const (
	// patience bounds how long advice may hold up a result.
	patience = 10 * time.Second
	// maxHostsNamed keeps a long allowlist from filling the line.
	maxHostsNamed = 5
)

// Way is how the reader gets a sandbox with a network, as the words that lead up to the option.
type Way string

// The ways.
const (
	RunAgain   Way = "run it again with"
	NewSandbox Way = "create one with"
	RestartMCP Way = "only the user can add one, by starting `sandboxctl mcp` with"
	ChangeKind Way = "an admin can give the job's kind"
)

// Adviser knows the sandbox in which a program ran.
type Adviser struct {
	Client *client.Client
	// SandboxID names the sandbox, live or ended. Without it, Spec says what it was.
	SandboxID string
	Spec      api.Spec
	Way       Way
}

// Explain returns how a program ended, with the advice as one more reason if there is any.
// An ending that is not an [exit.Error] stays as it is.
func (a Adviser) Explain(ctx context.Context, ending error, command string, outputs ...string) error {
	end, ok := errors.AsType[exit.Error](ending)
	if !ok {
		return ending
	}
	advice := a.Advice(ctx, end.Status, command, outputs...)
	if advice == "" {
		return ending
	}
	end.Reasons = append(end.Reasons, advice)
	return end
}

// Advice returns one line, or "" unless the program seems to have wanted a network and the sandbox is known to have none.
func (a Adviser) Advice(ctx context.Context, status int, command string, outputs ...string) string {
	if !wantedNetwork(status, command, outputs) {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	mode := cmp.Or(a.Spec.Network.Mode, api.NetworkNone)
	name := cmp.Or(a.Spec.Profile, "default")
	if a.SandboxID != "" {
		sandbox, err := a.Client.Get(ctx, a.SandboxID)
		if err != nil {
			return ""
		}
		mode = sandbox.Network.Mode
		name = sandbox.Profile
	}
	if mode != api.NetworkNone {
		return ""
	}
	info, err := a.Client.Info(ctx)
	found := slices.IndexFunc(info.Profiles, func(profile api.Profile) bool { return profile.Name == name })
	if err != nil || found < 0 {
		return fmt.Sprintf("the sandbox has no network; %s %s, if the profile %q permits that", a.Way, a.Way.asking(api.NetworkAllowlist), name)
	}
	return a.Way.advice(info.Profiles[found])
}

func (w Way) asking(mode api.NetworkMode) string {
	if w == ChangeKind {
		return "`network: " + string(mode) + "`"
	}
	return "--network " + string(mode)
}

func (w Way) advice(profile api.Profile) string {
	var choices []string
	if len(profile.Allow) > 0 {
		choices = append(choices, w.asking(api.NetworkAllowlist)+" to reach "+hostList(profile.Allow))
	}
	if profile.AllowOpen {
		choices = append(choices, w.asking(api.NetworkOpen)+" to reach the public internet")
	}
	if choices == nil {
		return fmt.Sprintf("the sandbox has no network, and the profile %q permits none until an admin lists hosts under its network.allow; then %s %s",
			profile.Name, w, w.asking(api.NetworkAllowlist))
	}
	return fmt.Sprintf("the sandbox has no network, but the profile %q permits one; %s %s", profile.Name, w, strings.Join(choices, ", or "))
}

func hostList(hosts []string) string {
	if len(hosts) <= maxHostsNamed {
		return strings.Join(hosts, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(hosts[:maxHostsNamed], ", "), len(hosts)-maxHostsNamed)
}

// CellTexts gives the parts of a cell's result in which a complaint may stand.
func CellTexts(result api.CellResult) []string {
	texts := []string{strings.Join(result.Result, "\n"), result.Stderr}
	if result.Error != nil {
		texts = append(texts, *result.Error)
	}
	return texts
}
