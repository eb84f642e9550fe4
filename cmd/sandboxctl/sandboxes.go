package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os/user"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/pulls"
)

// labelsWidth keeps a long label, such as a JSON document, from swamping a table.
const labelsWidth = 60

func createCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "create [flags]", Short: "Make a sandbox that lasts until it is removed or expires, and print its id",
		Example: "  sandboxctl create --name build --memory 2g --ttl 30m\n  sandboxctl create --name dev --persist dev --or-get", Args: operands(0, 0),
	}
	flags := addSpecFlags(cmd)
	orGet := cmd.Flags().Bool("or-get", false, "if a live sandbox of yours has the --name, print its id and leave it as it is")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		spec, err := flags.spec()
		if err != nil {
			return err
		}
		if *orGet && spec.Name == "" {
			return misuse(cmd, "--or-get needs --name")
		}
		c := g.client()
		create := c.Create
		if *orGet {
			create = c.CreateOrGet
		}
		pull := pulls.Watch(cmd.Context(), c, spec, cmd.ErrOrStderr())
		sandbox, err := create(cmd.Context(), spec)
		pull.Stop()
		if err != nil {
			return err
		}
		return display.Say(cmd.OutOrStdout(), "%s", sandbox.ID)
	}
	return cmd
}

func inspectCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "inspect ID", Short: "Print a sandbox, live or ended, as JSON", Args: operands(1, 1), ValidArgsFunction: g.completeSandboxes(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			sandbox, err := g.client().Get(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printJSON(cmd.OutOrStdout(), sandbox)
		},
	}
	cmd.Flags().Bool("json", false, "changes nothing: the output is always JSON")
	return cmd
}

func addSelectorFlags(cmd *cobra.Command) *client.ListOptions {
	options := new(client.ListOptions)
	cmd.Flags().StringArrayVarP(&options.Labels, "label", "l", nil, "only sandboxes with the label `KEY[=VALUE]` (repeatable; all must match)")
	cmd.Flags().StringVar(&options.User, "user", "", "only the sandboxes of `USER`, a name, a uid or key:NAME")
	return options
}

func lsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "ls [flags]", Short: "List sandboxes, with their live CPU time, memory and disk", Args: operands(0, 0), SuggestFor: []string{"list"}}
	options := addSelectorFlags(cmd)
	cmd.Flags().BoolVarP(&options.All, "all", "a", false, "add the sandboxes that have ended")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		sandboxes, err := g.client().List(cmd.Context(), *options)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.SandboxList{Sandboxes: sandboxes})
		}
		return printSandboxes(cmd.OutOrStdout(), sandboxes, time.Now())
	}
	return cmd
}

func printSandboxes(w io.Writer, sandboxes []api.Sandbox, now time.Time) error {
	rows, users := newTable(w, "ID", "NAME", "STATE", "USER", "IMAGE", "CPU", "MEMORY", "DISK", "PIDS", "AGE", "EXPIRES", "LABELS"), userNames{}
	for _, sandbox := range sandboxes {
		state, owner := string(sandbox.State), users.of(sandbox.UID, sandbox.Key)
		var cpu, memory, disk, pids, expires string
		if sandbox.EndReason != "" {
			state += ":" + string(sandbox.EndReason)
		} else if sandbox.State == api.StateRunning {
			expires = display.Span(sandbox.ExpiresAt.Sub(now))
			if sandbox.Paused {
				state = "paused"
			}
		}
		if sandbox.Tenant != "" {
			owner += "/" + sandbox.Tenant
		}
		if usage := sandbox.Usage; usage != nil {
			cpu, pids = fmt.Sprintf("%.2fs", usage.CPUSeconds), fmt.Sprint(usage.Pids)
			memory = display.Size(usage.MemoryBytes) + "/" + display.Size(sandbox.Limits.MemoryBytes)
			if sandbox.Limits.DiskBytes > 0 {
				disk = display.Size(usage.DiskBytes) + "/" + display.Size(sandbox.Limits.DiskBytes)
			}
		}
		rows.row(sandbox.ID, sandbox.Name, state, owner, sandbox.Image, cpu, memory, disk, pids,
			display.Span(now.Sub(sandbox.CreatedAt)), expires, labelsText(sandbox.Labels))
	}
	return rows.flush()
}

func labelsText(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return display.Clip(display.Safe(strings.Join(pairs, ",")), labelsWidth)
}

// userNames looks each uid up once.
type userNames map[uint32]string

func (u userNames) of(uid uint32, key string) string {
	if key != "" {
		return api.KeyUserPrefix + key
	}
	if u[uid] == "" {
		if account, err := user.LookupId(fmt.Sprint(uid)); err == nil {
			u[uid] = account.Username
		}
		u[uid] = cmp.Or(u[uid], fmt.Sprint(uid))
	}
	return u[uid]
}
