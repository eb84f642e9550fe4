package main

import (
	"cmp"
	"context"
	"maps"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

// change is what the flags of update ask for.
type change struct {
	ttlSeconds      float64
	network         api.Network
	labels, removed []string
}

func updateCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "update [flags] ID", Short: "Change a sandbox's lifetime, labels or network", SuggestFor: []string{"patch", "extend", "label", "lock"},
		Example: `  sandboxctl update build --ttl 2h --label stage=test
  sandboxctl update build --allow mirror.example.com
  sandboxctl update build --network none --lock`,
		Args: operands(1, 1), ValidArgsFunction: g.completeSandboxes(1),
	}
	var asked change
	flags := cmd.Flags()
	flags.Var((*secondsValue)(&asked.ttlSeconds), "ttl", "let the sandbox live this long from now, such as 30m")
	flags.StringArrayVarP(&asked.labels, "label", "l", nil, "set the label `KEY=VALUE`, and keep the others (repeatable)")
	flags.StringArrayVar(&asked.removed, "remove-label", nil, "take the label `KEY` off (repeatable)")
	addNetworkFlags(cmd, &asked.network)
	flags.Lookup("network").Usage = "replace the network with one of the `MODE` none, allowlist or open"
	asJSON := flags.Bool("json", false, "print the changed sandbox as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if asked.ttlSeconds == 0 && !asked.hasLabels() && !asked.hasNetwork() {
			return misuse(cmd, "name something to change")
		}
		sandbox, err := asked.apply(cmd.Context(), g.client(), args[0])
		if err != nil || !*asJSON {
			return err
		}
		return printJSON(cmd.OutOrStdout(), sandbox)
	}
	return cmd
}

func (ch change) hasLabels() bool { return len(ch.labels)+len(ch.removed) > 0 }

func (ch change) hasNetwork() bool {
	return ch.network.Mode != "" || ch.network.Allow != nil || ch.network.Locked
}

// apply reads the sandbox first, since a patch replaces all of the labels and the whole network.
func (ch change) apply(ctx context.Context, c *client.Client, id string) (api.Sandbox, error) {
	network, networkErr := settleNetwork(ch.network)
	added, labelErr := parseLabels(ch.labels)
	if err := cmp.Or(networkErr, labelErr); err != nil {
		return api.Sandbox{}, err
	}
	sandbox, err := c.Get(ctx, id)
	if err != nil {
		return sandbox, err
	}
	patch := api.Patch{TTLSeconds: ch.ttlSeconds}
	if ch.hasLabels() {
		patch.Labels = map[string]string{}
		maps.Copy(patch.Labels, sandbox.Labels)
		for _, key := range ch.removed {
			delete(patch.Labels, key)
		}
		maps.Copy(patch.Labels, added)
	}
	if ch.hasNetwork() {
		patch.Network = &network
	}
	if network.Locked && network.Mode == "" { // --lock alone keeps what there is
		network.Mode = sandbox.Network.Mode
		if network.Mode == api.NetworkAllowlist {
			network.Allow = sandbox.Network.Allow
		}
	}
	return c.Patch(ctx, sandbox.ID, patch)
}

func claimCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "claim --owner OWNER ID CLAIMANT", Short: "Become a sandbox's one claimant",
		Example: "  sandboxctl create --name build --owner pipeline\n  sandboxctl claim --owner pipeline build task-1",
		Args:    operands(2, 2), ValidArgsFunction: g.completeSandboxes(1),
	}
	owner := cmd.Flags().String("owner", "", "the `OWNER` that the sandbox was created with")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *owner == "" {
			return misuse(cmd, "a claim needs --owner")
		}
		if err := requireUTF8("a claim", *owner, args[1]); err != nil {
			return err
		}
		_, err := g.client().Claim(cmd.Context(), args[0], *owner, args[1])
		return err
	}
	return cmd
}

func releaseCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "release ID CLAIMANT", Short: "Give up a claim; the sandbox runs on", Args: operands(2, 2), ValidArgsFunction: g.completeSandboxes(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, err := g.client().Release(cmd.Context(), args[0], args[1])
			return err
		},
	}
}
