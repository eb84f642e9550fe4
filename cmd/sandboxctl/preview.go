package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/spf13/cobra"
)

func previewCommand(g *globals) *cobra.Command {
	return group("preview", "Make, list and revoke secret URLs by which a browser reaches a sandbox's ports",
		previewCreateCommand(g), previewLsCommand(g), previewRmCommand(g))
}

func previewCreateCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "create [flags] ID PORT", Short: "Print a URL by which anybody who has it reaches the port",
		Example: "  sandboxctl preview create web 5173 --ttl 8h", Args: operands(2, 2), ValidArgsFunction: g.completeSandboxes(1),
	}
	var spec api.PreviewSpec
	cmd.Flags().Var((*secondsValue)(&spec.TTLSeconds), "ttl", "how long it works, such as 30m: an hour by default, and a week at most")
	asJSON := cmd.Flags().Bool("json", false, "print the preview as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		port, err := strconv.ParseUint(args[1], 10, 16)
		if err != nil || port == 0 {
			return misuse(cmd, "%q is not a port from 1 to 65535", args[1])
		}
		spec.Port = int(port)
		preview, err := g.client().CreatePreview(cmd.Context(), args[0], spec)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), preview)
		}
		return display.Say(cmd.OutOrStdout(), "%s", preview.URL)
	}
	return cmd
}

func previewLsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "ls [flags] ID", Short: "List a sandbox's previews", SuggestFor: []string{"list"},
		Args: operands(1, 1), ValidArgsFunction: g.completeSandboxes(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		previews, err := g.client().Previews(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.PreviewList{Previews: previews})
		}
		rows := newTable(cmd.OutOrStdout(), "PREVIEW", "PORT", "EXPIRES", "URL")
		for _, preview := range previews {
			rows.row(preview.ID, strconv.Itoa(preview.Port), "in "+display.Span(time.Until(preview.ExpiresAt)), preview.URL)
		}
		return rows.flush()
	}
	return cmd
}

func previewRmCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "rm ID PREVIEW...", Short: "Revoke previews, and end the connections that came through them", SuggestFor: []string{"revoke", "delete"},
		Args: operands(2, unbounded), ValidArgsFunction: g.completeSandboxes(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c := g.client()
			var errs []error
			for _, id := range args[1:] {
				if err := c.DeletePreview(cmd.Context(), args[0], id); err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", id, err))
				}
			}
			return exit.Failures(errs)
		},
	}
}
