package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

const reasonWidth = 100

func jobLsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "ls [flags]", Short: "List jobs, oldest first", Args: operands(0, 0), SuggestFor: []string{"list"}}
	var options client.JobOptions
	flags := cmd.Flags()
	flags.StringArrayVarP(&options.Labels, "label", "l", nil, "only jobs with the label `KEY[=VALUE]` (repeatable; all must match)")
	flags.StringVar(&options.User, "user", "", "only the jobs of `USER`, a name, a uid or key:NAME")
	flags.StringVar(&options.Kind, "kind", "", "only jobs of this `KIND`")
	flags.StringVar((*string)(&options.State), "state", "", "only jobs in this `STATE`")
	asJSON := flags.Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		jobs, err := g.client().Jobs(cmd.Context(), options)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.JobList{Jobs: jobs})
		}
		return printJobs(cmd.OutOrStdout(), jobs, time.Now())
	}
	return cmd
}

func printJobs(w io.Writer, jobs []api.Job, now time.Time) error {
	rows, users := newTable(w, "ID", "NAME", "KIND", "STATE", "USER", "AGE", "RAN", "LABELS", "REASON"), userNames{}
	for _, job := range jobs {
		owner, ran := users.of(job.UID, job.Key), ""
		if job.Tenant != "" {
			owner += "/" + job.Tenant
		}
		if job.StartedAt != nil && job.State != api.JobLost { // nobody knows how long a lost one ran
			ran = display.Span(cmp.Or(job.FinishedAt, &now).Sub(*job.StartedAt))
		}
		rows.row(job.ID, job.Name, job.Kind, string(job.State), owner, display.Span(now.Sub(job.CreatedAt)), ran, labelsText(job.Labels), display.Clip(job.Reason, reasonWidth))
	}
	return rows.flush()
}

func jobKindsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "kinds [flags]", Short: "List the kinds of job that you may submit, with their arguments", Args: operands(0, 0)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		kinds, err := g.client().Kinds(cmd.Context())
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.KindList{Kinds: kinds})
		}
		return printKinds(cmd.OutOrStdout(), kinds)
	}
	return cmd
}

// printKinds gives a module that has rules of its own a row of its own.
func printKinds(w io.Writer, kinds []api.Kind) error {
	rows := newTable(w, "KIND", "MODULE", "PROJECT", "INPUT", "TIMEOUT", "CONCURRENCY", "ARGUMENTS")
	for _, kind := range kinds {
		row := func(module string, arguments api.Arguments) {
			rows.row(kind.Name, module, kind.Project, fmt.Sprint(kind.Input), display.Span(time.Duration(kind.TimeoutSeconds)*time.Second),
				fmt.Sprint(kind.Concurrency), argumentsText(arguments))
		}
		if kind.Modules == nil {
			row("", kind.Arguments)
			continue
		}
		row(kind.Modules.Prefix, kind.Arguments)
		for _, module := range slices.Sorted(maps.Keys(kind.Modules.Rules)) {
			row(module, kind.Modules.Rules[module])
		}
	}
	return rows.flush()
}

func argumentsText(arguments api.Arguments) string {
	value := func(rule api.ArgumentRule) string {
		return cmp.Or(strings.Join(rule.Choices, "|"), rule.Pattern, strings.ToUpper(rule.Rule))
	}
	var words []string
	for _, name := range slices.Sorted(maps.Keys(arguments.Options)) {
		if words = append(words, name); arguments.Options[name].Rule != "flag" {
			words = append(words, value(arguments.Options[name]))
		}
	}
	for _, rule := range arguments.Positionals {
		words = append(words, "["+value(rule)+"]")
	}
	if arguments.Undeclared == "path" {
		words = append(words, "[PATH...]")
	}
	return strings.Join(words, " ")
}
