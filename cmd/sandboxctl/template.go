package main

import (
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

func templateCommand(g *globals) *cobra.Command {
	return group("template", "Save, build, list and remove templates, which hold a sandbox's whole filesystem",
		templateSaveCommand(g), templateBuildCommand(g), templateLsCommand(g), templateInspectCommand(g), templateRmCommand(g))
}

func templateSaveCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "save [flags] ID NAME", Short: "Save a sandbox's files as a template, and print its name; the sandbox runs on",
		Example: "  sandboxctl template save build tools\n  sandboxctl run --template tools -- make test",
		Args:    operands(2, 2), ValidArgsFunction: g.completeSandboxes(1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print the template as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		template, err := g.client().SaveTemplate(cmd.Context(), args[0], args[1])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), template)
		}
		return display.Say(cmd.OutOrStdout(), "%s", template.Name)
	}
	return cmd
}

func addTemplateUserFlag(cmd *cobra.Command) *client.TemplateOptions {
	options := new(client.TemplateOptions)
	cmd.Flags().StringVar(&options.User, "user", "", "for admins: the `USER` whose templates are meant: a name, a uid or key:NAME")
	return options
}

func templateLsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "ls [flags]", Short: "List templates", Args: operands(0, 0), SuggestFor: []string{"list"}}
	options := addTemplateUserFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		templates, err := g.client().Templates(cmd.Context(), *options)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.TemplateList{Templates: templates})
		}
		return printTemplates(cmd.OutOrStdout(), templates, time.Now())
	}
	return cmd
}

func printTemplates(w io.Writer, templates []api.Template, now time.Time) error {
	rows := newTable(w, "NAME", "IMAGE", "PROFILE", "SIZE", "AGE", "USER", "TENANT")
	for _, template := range templates {
		age := display.Span(now.Sub(template.CreatedAt))
		rows.row(template.Name, template.Image, template.Profile, display.Size(template.SizeBytes), age, template.User, template.Tenant)
	}
	return rows.flush()
}

func templateInspectCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "inspect [flags] NAME", Short: "Print a template as JSON", Args: operands(1, 1), ValidArgsFunction: g.completeTemplates}
	options := addTemplateUserFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		template, err := g.client().Template(cmd.Context(), args[0], *options)
		if err != nil {
			return err
		}
		return printJSON(cmd.OutOrStdout(), template)
	}
	return cmd
}

func templateRmCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "rm [flags] NAME...", Short: "Remove templates; the sandboxes that started from them work on",
		Args: operands(1, unbounded), ValidArgsFunction: g.completeTemplates, SuggestFor: []string{"delete"},
	}
	options := addTemplateUserFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		c := g.client()
		var errs []error
		for _, name := range names {
			if err := c.DeleteTemplate(cmd.Context(), name, *options); err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
			}
		}
		return exit.Failures(errs)
	}
	return cmd
}
