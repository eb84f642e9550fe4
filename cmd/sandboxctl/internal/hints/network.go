package hints

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

// maxHostsNamed keeps a long allowlist from filling the line.
const maxHostsNamed = 5

// onNetwork returns one line, or "" unless the program seems to have wanted a network and the sandbox is known to have none.
func (a Adviser) onNetwork(ctx context.Context, status int, command string, outputs []string) string {
	if !wantedNetwork(status, command, outputs) {
		return ""
	}
	mode := cmp.Or(a.Spec.Network.Mode, api.NetworkNone)
	name := cmp.Or(a.Spec.Profile, defaultProfile)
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
	profile, known := a.profile(ctx, name)
	if !known {
		return fmt.Sprintf("the sandbox has no network; %s %s, if the profile %q permits that", a.Way, a.Way.asking(api.NetworkAllowlist), name)
	}
	return a.Way.advice(profile)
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
