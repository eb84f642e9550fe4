package main

import (
	"context"
	"fmt"
	"io"
	"path"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/paths"
)

func fileCommand(g *globals) *cobra.Command {
	return group("file", "List, find, read and remove a sandbox's files, with no program of its image",
		listingCommand(g, "ls [flags] ID:[PATH]", "List a directory, dotfiles included", listDirectory),
		listingCommand(g, "glob [flags] ID:PATTERN", "List the matches of a pattern, in which ** spans directories", listMatches),
		fileStatCommand(g), fileCatCommand(g), fileRmCommand(g))
}

// lister gives the entries that a place stands for.
type lister func(context.Context, *client.Client, place) ([]api.Entry, error)

func listDirectory(ctx context.Context, c *client.Client, at place) ([]api.Entry, error) {
	entry, err := paths.Stat(ctx, c, at.sandbox, at.path)
	if err != nil || entry.Type != api.EntryDirectory {
		return []api.Entry{entry}, err
	}
	return c.ReadDir(ctx, at.sandbox, at.path)
}

func listMatches(ctx context.Context, c *client.Client, at place) ([]api.Entry, error) {
	return c.Glob(ctx, at.sandbox, at.path)
}

func listingCommand(g *globals, use, short string, list lister) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: operands(1, 1)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return onEachPlace(g, cmd, func(c *client.Client, at place) error {
		entries, err := list(cmd.Context(), c, at)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.EntryList{Entries: entries})
		}
		return printEntries(cmd.OutOrStdout(), entries)
	})
}

func printEntries(w io.Writer, entries []api.Entry) error {
	rows := newTable(w, "TYPE", "MODE", "BYTES", "MODIFIED", "PATH")
	for _, entry := range entries {
		name := path.Clean(entry.Path)
		if entry.Type == api.EntrySymlink {
			name += " -> " + entry.Target
		}
		rows.row(string(entry.Type), entry.Mode, fmt.Sprint(entry.Size), entry.ModifiedAt.Local().Format(time.RFC3339), name)
	}
	return rows.flush()
}

func fileStatCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "stat [flags] ID:PATH", Short: "Print a path's entry as JSON, without following a link", Args: operands(1, 1)}
	return onEachPlace(g, cmd, func(c *client.Client, at place) error {
		entry, err := c.Stat(cmd.Context(), at.sandbox, at.path)
		if err != nil {
			return err
		}
		return printJSON(cmd.OutOrStdout(), entry)
	})
}

func fileCatCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "cat [flags] ID:PATH...", Short: "Print files, unchanged", Args: operands(1, unbounded)}
	return onEachPlace(g, cmd, func(c *client.Client, at place) error {
		content, err := c.ReadFile(cmd.Context(), at.sandbox, at.path, client.ReadOptions{})
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(cmd.OutOrStdout(), content)
		return err
	})
}

func fileRmCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "rm [flags] ID:PATH...", Short: "Remove files, links and empty directories", Args: operands(1, unbounded)}
	recursive := cmd.Flags().BoolP("recursive", "r", false, "remove a directory with all that it holds")
	return onEachPlace(g, cmd, func(c *client.Client, at place) error {
		if at.path == "." { // as from "ID:$UNSET"
			return misuse(cmd, "name a path after the colon")
		}
		return c.Remove(cmd.Context(), at.sandbox, at.path, *recursive)
	})
}
