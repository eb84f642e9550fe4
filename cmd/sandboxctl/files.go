package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// placesInSandboxes reads arguments that must each be ID:PATH.
func placesInSandboxes(cmd *cobra.Command, words []string) ([]place, error) {
	var places []place
	for _, word := range words {
		at := parsePlace(word)
		if at.sandbox == "" {
			return nil, misuse(cmd, "%q is not ID:PATH", word)
		}
		places = append(places, at)
	}
	return places, requireUTF8("a path", words...)
}

// onEachPlace gives a command --as, and has it do work on each of its arguments, which are ID:PATH. It goes on after a failure.
func onEachPlace(g *globals, cmd *cobra.Command, work func(*client.Client, place) error) *cobra.Command {
	user := addAsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		places, err := placesInSandboxes(cmd, args)
		if err != nil {
			return err
		}
		c := g.client().As(*user)
		var errs []error
		for i, at := range places {
			at, err := at.expanded(cmd.Context(), c)
			if err == nil {
				err = work(c, at)
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", args[i], err))
			}
		}
		return exit.Failures(errs)
	}
	return cmd
}

func mvCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "mv [flags] ID:SOURCE ID:TARGET", Aliases: []string{"move"}, Short: "Give a path in a sandbox another name", Args: operands(2, 2),
		Long: `Give a path in a sandbox another name.

As with mv -T, TARGET is the whole new path. Its parents are made, and a file
that is there is replaced.`,
		Example: "  sandboxctl mv build:dist/app build:releases/app-1.0",
	}
	user := addAsFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		places, err := placesInSandboxes(cmd, args)
		if err != nil {
			return err
		}
		from, to := places[0], places[1]
		if from.sandbox != to.sandbox {
			return misuse(cmd, "both sides must name the same sandbox")
		}
		c := g.client().As(*user)
		if from, err = from.expanded(cmd.Context(), c); err != nil {
			return err
		}
		if to, err = to.expanded(cmd.Context(), c); err != nil {
			return err
		}
		_, err = c.Move(cmd.Context(), from.sandbox, from.path, to.path)
		return err
	}
	return cmd
}

func mkdirCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "mkdir [flags] ID:PATH...", Short: "Make directories in a sandbox, with their parents", Args: operands(1, unbounded),
		Example: "  sandboxctl mkdir build:out/logs\n  sandboxctl mkdir --mode 0700 build:keys",
	}
	mode := cmd.Flags().StringP("mode", "m", "", "the octal `MODE` of a directory that is new (default 0755)")
	return onEachPlace(g, cmd, func(c *client.Client, at place) error {
		_, err := c.Mkdir(cmd.Context(), at.sandbox, at.path, *mode)
		return err
	})
}

func watchCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch [flags] ID:[PATH]", Short: "Print the changes in a sandbox's directory as they happen", Args: operands(1, 1),
		Example: "  sandboxctl watch --recursive build:src",
	}
	recursive := cmd.Flags().BoolP("recursive", "r", false, "watch the directories under it too")
	asJSON := cmd.Flags().Bool("json", false, "print each change as a line of JSON")
	return onEachPlace(g, cmd, func(c *client.Client, at place) error {
		for change, err := range c.Watch(cmd.Context(), at.sandbox, at.path, *recursive) {
			if err != nil {
				return err
			}
			if *asJSON {
				err = printJSONLine(cmd.OutOrStdout(), change)
			} else {
				err = display.Say(cmd.OutOrStdout(), "%-12s  %s", change.Type, change.Path)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
