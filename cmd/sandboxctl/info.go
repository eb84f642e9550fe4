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
	if err := printHost(w, info); err != nil {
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

func printHost(w io.Writer, info api.Info) error {
	if info.Engine == api.EngineKubernetes {
		cluster := newTable(w, "VERSION", "KUBERNETES", "DISK QUOTA", "UNENFORCEABLE", "DRAINING")
		cluster.row(info.Version, info.Host.APIVersion, string(info.Host.DiskQuota), strings.Join(info.Unenforceable, ", "), yesOrNo(info.Draining))
		return cluster.flush()
	}
	host := newTable(w, "VERSION", "DOCKER", "DISK QUOTA", "USER NAMESPACES", "DRAINING")
	host.row(info.Version, info.Host.DockerVersion, string(info.Host.DiskQuota), yesOrNo(info.Host.UserNamespaces), yesOrNo(info.Draining))
	return host.flush()
}

// printProfile has a row for each spec flag that the profile rules on.
func printProfile(w io.Writer, profile api.Profile) error {
	usual := profile.Limits
	most := profile.MaxLimits
	others := slices.DeleteFunc(slices.Clone(profile.Images), func(image string) bool { return image == profile.Image })

	title := "PROFILE " + profile.Name
	if profile.Runtime != "" {
		title += " (" + profile.Runtime + ")"
	}
	rows := newTable(w, title, "DEFAULT", "ALLOWS")
	rows.row("--image", profile.Image, strings.Join(append([]string{profile.Image}, others...), ", "))
	rows.row("--memory", sizeIfAny(usual.MemoryBytes), sizeIfAny(most.MemoryBytes))
	rows.row("--disk", cmp.Or(sizeIfAny(usual.DiskBytes), "none"), cmp.Or(sizeIfAny(most.DiskBytes), "none"))
	rows.row("--workspace-size", sizeIfAny(usual.WorkspaceBytes), sizeIfAny(most.WorkspaceBytes))
	rows.row("--tmp-size", sizeIfAny(usual.TmpBytes), sizeIfAny(most.TmpBytes))
	rows.row("--cpus", fmt.Sprint(usual.CPUs), fmt.Sprint(most.CPUs))
	rows.row("--pids", fmt.Sprint(usual.Pids), fmt.Sprint(most.Pids))
	rows.row("--ttl", span(profile.TTLSeconds), span(profile.MaxTTLSeconds))
	rows.row("--as", cmp.Or(profile.User, api.UserSandbox), strings.Join(usersOf(profile), ", "))
	rows.row("--debug", yesOrNo(false), yesOrNo(profile.AllowDebug))
	rows.row("--network", string(api.NetworkNone), strings.Join(networksOf(profile), ", "))
	rows.row("--allow", "", strings.Join(profile.Allow, ", "))
	return rows.flush()
}

func usersOf(profile api.Profile) []string {
	if profile.AllowRoot {
		return []string{api.UserSandbox, api.UserRoot}
	}
	return []string{api.UserSandbox}
}

func networksOf(profile api.Profile) []string {
	networks := []string{string(api.NetworkNone)}
	if len(profile.Allow) > 0 {
		networks = append(networks, string(api.NetworkAllowlist))
	}
	if profile.AllowOpen {
		networks = append(networks, string(api.NetworkOpen))
	}
	return networks
}

func profilesCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "profiles [flags]", Short: "List the profiles that you may use, with their defaults; info adds their ceilings", Args: operands(0, 0)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		info, err := g.client().Info(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), map[string][]api.Profile{"profiles": info.Profiles})
		}
		rows := newTable(cmd.OutOrStdout(), "NAME", "IMAGE", "MEMORY", "CPUS", "DISK", "TTL", "USERS", "NETWORKS")
		for _, profile := range info.Profiles {
			limits := profile.Limits
			rows.row(profile.Name, profile.Image, sizeIfAny(limits.MemoryBytes), fmt.Sprint(limits.CPUs), sizeIfAny(limits.DiskBytes),
				span(profile.TTLSeconds), strings.Join(usersOf(profile), ","), strings.Join(networksOf(profile), ","))
		}
		return rows.flush()
	}
	return cmd
}

func pullsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "pulls [flags]", Short: "List the images that your sandboxes are waiting for", Args: operands(0, 0)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		pulls, err := g.client().Pulls(cmd.Context(), "")
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.PullList{Pulls: pulls})
		}
		rows := newTable(cmd.OutOrStdout(), "IMAGE", "STATE", "LAYERS", "DOWNLOADED", "AGE")
		for _, pull := range pulls {
			rows.row(pull.Image, string(pull.State), fmt.Sprintf("%d/%d", pull.LayersDone, pull.Layers),
				display.Size(pull.DownloadedBytes)+"/"+display.Size(pull.TotalBytes), display.Span(time.Since(pull.CreatedAt)))
		}
		return rows.flush()
	}
	return cmd
}

func metricsCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "metrics", Short: "Print the daemon's metrics, in Prometheus's text format", Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			metrics, err := g.client().Metrics(cmd.Context())
			if err != nil {
				return err
			}
			_, err = io.WriteString(cmd.OutOrStdout(), metrics)
			return err
		},
	}
}

func openapiCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "openapi", Short: "Print the OpenAPI document of the daemon's API", Args: operands(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			document, err := g.client().OpenAPI(cmd.Context())
			if err != nil {
				return err
			}
			return printJSON(cmd.OutOrStdout(), document)
		},
	}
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
