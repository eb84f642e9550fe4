// Command sandboxd runs untrusted code in hardened containers, behind a Unix socket or a TLS listener.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/client/places"
	"github.com/sandboxd/sandboxd/daemon"
	"github.com/sandboxd/sandboxd/systemd"
)

// version is set by the linker. `go install` leaves it to the module's version.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandboxd:", err)
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	options := daemon.Options{Version: version, Log: logrus.New(), Socket: places.SystemSocket, StateDir: places.SystemState}
	if build, ok := debug.ReadBuildInfo(); ok {
		options.Version = cmp.Or(version, build.Main.Version)
	}
	if !places.IsSystem() {
		options.Socket, options.StateDir = places.UserSocket(), places.UserState()
	}
	systemd.UseJournal(options.Log)

	root := &cobra.Command{
		Use: "sandboxd", Short: "Run untrusted code in hardened containers, behind a Unix socket",
		Version: options.Version, Args: cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			reloads := make(chan os.Signal, 1)
			signal.Notify(reloads, syscall.SIGHUP)
			return daemon.Run(cmd.Context(), options, reloads)
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&options.Config, "config", "", "the configuration `FILE` (default "+daemon.DefaultConfig+", if it exists)")
	flags.StringVar(&options.Socket, "socket", options.Socket, "the `PATH` to listen on, unless systemd passes a socket")
	flags.StringVar(&options.StateDir, "state-dir", options.StateDir, "the `DIR` for records, events and snapshots")

	root.AddCommand(newCheckCommand(&options), &cobra.Command{
		Use: "sweep", Short: "Remove the containers that a stopped daemon left", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return daemon.Sweep(cmd.Context(), options) },
	}, newImportCommand(), newKeyCommand())
	return root
}

// newCheckCommand reads options when it runs, after the flags have set them.
func newCheckCommand(options *daemon.Options) *cobra.Command {
	var credentials string
	command := &cobra.Command{
		Use: "check-config [FILE]", Short: "Check the configuration, and name each fault with its line", Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				options.Config = args[0]
			}
			if credentials != "" {
				if err := systemd.UseCredentials(credentials); err != nil {
					return err
				}
			}
			warnings, err := daemon.CheckConfig(options.Config)
			if err != nil {
				return err
			}
			for _, warning := range warnings {
				cmd.PrintErrln("sandboxd: warning:", warning)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), "The configuration is valid.")
			return err
		},
	}
	command.Flags().StringVar(&credentials, "credentials", "", "the `DIR` that holds the service's systemd credentials (default $CREDENTIALS_DIRECTORY)")
	return command
}

func newImportCommand() *cobra.Command {
	var profile string
	var ignore []string
	command := &cobra.Command{
		Use: "import-policy FILE", Short: "Print an OpenShell policy as a profile", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := daemon.ImportPolicy(args[0], profile, ignore)
			if err == nil {
				_, err = fmt.Fprint(cmd.OutOrStdout(), text)
			}
			return err
		},
	}
	command.Flags().StringVar(&profile, "name", "imported", "the profile's `NAME`")
	command.Flags().StringSliceVar(&ignore, "ignore", nil, "leave out a `CLAUSE` that cannot be enforced, such as binaries (repeatable)")
	return command
}

func newKeyCommand() *cobra.Command {
	var admin, forE2B bool
	command := &cobra.Command{
		Use: "new-key NAME", Short: "Print a new key for a caller over the network, and its lines of configuration", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			prefix := "sbxd_"
			if forE2B {
				prefix = "e2b_"
			}
			text, lines, err := daemon.NewKey(args[0], prefix, admin)
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\n\nThat is the key, and it is kept nowhere. Add this to the configuration, and reload:\n\n%s", text, lines)
			return err
		},
	}
	command.Flags().BoolVar(&admin, "admin", false, "give the key an admin's rights")
	command.Flags().BoolVar(&forE2B, "e2b", false, "start the key with e2b_, as some of E2B's SDKs demand")
	return command
}
