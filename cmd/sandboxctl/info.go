package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

func infoCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "info [flags]", Short: "Show the host, and what each of your profiles gives and allows", Args: operands(0, 0)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info, err := g.client().Info(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), info)
		}
		return printInfo(cmd.OutOrStdout(), info)
	}
	return cmd
}

func printInfo(w io.Writer, info api.Info) error {
	host := newTable(w, "VERSION", "DOCKER", "DISK QUOTA", "USER NAMESPACES", "DRAINING")
	host.row(info.Version, info.Host.DockerVersion, string(info.Host.DiskQuota), yesOrNo(info.Host.UserNamespaces), yesOrNo(info.Draining))
	if err := host.flush(); err != nil {
		return err
	}
	for _, profile := range info.Profiles {
		if err := display.Say(w, ""); err != nil {
			return err
		}
		if err := printProfile(w, profile); err != nil {
			return err
		}
	}
	return nil
}

// printProfile has a row for each spec flag that the profile rules on.
func printProfile(w io.Writer, profile api.Profile) error {
	usual := profile.Limits
	most := profile.MaxLimits
	users := api.UserSandbox
	if profile.AllowRoot {
		users += ", " + api.UserRoot
	}
	networks := []string{string(api.NetworkNone)}
	if len(profile.Allow) > 0 {
		networks = append(networks, string(api.NetworkAllowlist))
	}
	if profile.AllowOpen {
		networks = append(networks, string(api.NetworkOpen))
	}
	others := slices.DeleteFunc(slices.Clone(profile.Images), func(image string) bool { return image == profile.Image })

	rows := newTable(w, "PROFILE "+profile.Name, "DEFAULT", "ALLOWS")
	rows.row("--image", profile.Image, strings.Join(append([]string{profile.Image}, others...), ", "))
	rows.row("--memory", sizeIfAny(usual.MemoryBytes), sizeIfAny(most.MemoryBytes))
	rows.row("--disk", cmp.Or(sizeIfAny(usual.DiskBytes), "none"), cmp.Or(sizeIfAny(most.DiskBytes), "none"))
	rows.row("--workspace-size", sizeIfAny(usual.WorkspaceBytes), sizeIfAny(most.WorkspaceBytes))
	rows.row("--tmp-size", sizeIfAny(usual.TmpBytes), sizeIfAny(most.TmpBytes))
	rows.row("--cpus", fmt.Sprint(usual.CPUs), fmt.Sprint(most.CPUs))
	rows.row("--pids", fmt.Sprint(usual.Pids), fmt.Sprint(most.Pids))
	rows.row("--ttl", span(profile.TTLSeconds), span(profile.MaxTTLSeconds))
	rows.row("--as", cmp.Or(profile.User, api.UserSandbox), users)
	rows.row("--debug", yesOrNo(false), yesOrNo(profile.AllowDebug))
	rows.row("--network", string(api.NetworkNone), strings.Join(networks, ", "))
	rows.row("--allow", "", strings.Join(profile.Allow, ", "))
	return rows.flush()
}

func yesOrNo(yes bool) string {
	if yes {
		return "yes"
	}
	return "no"
}

func sizeIfAny(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return display.Size(bytes)
}

func span(seconds float64) string {
	return display.Span(time.Duration(seconds * float64(time.Second)))
}
