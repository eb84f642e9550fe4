package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

func snapshotCommand(g *globals) *cobra.Command {
	return group("snapshot", "Save, list, export and remove snapshots",
		snapshotSaveCommand(g), snapshotLsCommand(g), snapshotExportCommand(g), snapshotRmCommand(g))
}

func snapshotSaveCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "save [flags] {ID:[PATH] | DIR} POINTER", Short: "Save a sandbox's directory, or one of the host's, and print the pointer", Args: operands(2, 2),
		Example: "  sandboxctl snapshot save build: local-snapshot://built\n  sandboxctl snapshot save ./src redis-archive://source",
	}
	asJSON := cmd.Flags().Bool("json", false, "print the snapshot as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		snapshot, err := saveSnapshot(cmd, g.client(), parsePlace(args[0]), args[1])
		if err != nil {
			return err
		}
		if warnSkipped(cmd.ErrOrStderr(), snapshot.Skipped); *asJSON {
			return printJSON(cmd.OutOrStdout(), snapshot)
		}
		return display.Say(cmd.OutOrStdout(), "%s", snapshot.Pointer)
	}
	return cmd
}

func saveSnapshot(cmd *cobra.Command, c *client.Client, source place, pointer string) (snapshot api.Snapshot, err error) {
	if source.sandbox != "" {
		if source, err = source.expanded(cmd.Context(), c); err != nil {
			return snapshot, err
		}
		return c.Snapshot(cmd.Context(), source.sandbox, api.SnapshotSpec{Pointer: pointer, Path: source.path})
	}
	if _, err := os.Stat(source.path); errors.Is(err, fs.ErrNotExist) {
		return snapshot, fmt.Errorf("the host has no directory %q; for a sandbox, write %q", source.path, source.path+":")
	}
	skipped, err := client.PackDir(source.path, func(archive io.Reader) (err error) {
		snapshot, err = withProgress(cmd.ErrOrStderr(), archive, 0, func(archive io.Reader) (api.Snapshot, error) {
			return c.WriteSnapshot(cmd.Context(), pointer, archive)
		})
		return err
	})
	snapshot.Skipped = append(snapshot.Skipped, skipped...)
	return snapshot, err
}

func addSnapshotUserFlag(cmd *cobra.Command) *client.SnapshotOptions {
	options := new(client.SnapshotOptions)
	cmd.Flags().StringVar(&options.User, "user", "", "for admins: the `USER` whose snapshots are meant: a name, a uid or key:NAME")
	return options
}

func snapshotLsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "ls [flags]", Short: "List snapshots", Args: operands(0, 0), SuggestFor: []string{"list"}}
	options, asJSON := addSnapshotUserFlag(cmd), cmd.Flags().Bool("json", false, "print JSON")
	cmd.Flags().StringVar(&options.Scheme, "scheme", "", "only the snapshots of the `SCHEME` local-snapshot or redis-archive")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		snapshots, err := g.client().Snapshots(cmd.Context(), *options)
		if err != nil {
			return err
		} else if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.SnapshotList{Snapshots: snapshots})
		}
		rows := newTable(cmd.OutOrStdout(), "POINTER", "SIZE", "AGE", "USER", "TENANT")
		for _, snapshot := range snapshots {
			rows.row(snapshot.Pointer, display.Size(snapshot.SizeBytes), display.Span(time.Since(snapshot.CreatedAt)), snapshot.User, snapshot.Tenant)
		}
		return rows.flush()
	}
	return cmd
}

func snapshotExportCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "export POINTER [DIR]", Short: "Unpack a snapshot into a host directory, or write it to standard output as tar", Args: operands(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 && display.IsTerminal(cmd.OutOrStdout()) {
				return misuse(cmd, "name a directory, or redirect the tar to a file")
			}
			archive, err := g.client().ReadSnapshot(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			defer archive.Close()
			if len(args) == 1 {
				_, err = io.Copy(cmd.OutOrStdout(), archive)
				return err
			} else if _, err := hostType(args[1]); err != nil {
				return err
			}
			return unpackTree(args[1], archive, cmd.ErrOrStderr())
		},
	}
}

func snapshotRmCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "rm [flags] POINTER...", Short: "Remove snapshots", Args: operands(1, unbounded)}
	options := addSnapshotUserFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, pointers []string) error {
		c, errs := g.client(), make([]error, len(pointers))
		for i, pointer := range pointers {
			errs[i] = c.DeleteSnapshot(cmd.Context(), pointer, *options)
		}
		return exit.Failures(errs)
	}
	return cmd
}
