// Command sandboxctl is the command line of sandboxd.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// version is set by the linker. `go install` leaves it to the module's version.
var version string

func main() {
	os.Exit(untilSignalled(func(ctx context.Context) int {
		err := newCommand().ExecuteContext(ctx)
		if ctx.Err() != nil {
			return exit.OwnError // the signal is the reason, and gives the status
		}
		return exit.Report(os.Stderr, err)
	}))
}

// globals are the flags that every command takes.
// A key has no flag, since every user of the host can read a command line.
type globals struct {
	daemon client.Options
	tenant string
}

// client does not connect. Call it once the flags are parsed.
func (g *globals) client() *client.Client {
	if g.tenant != "" {
		return client.NewWith(g.daemon).WithTenant(g.tenant)
	}
	return client.NewWith(g.daemon)
}

func ownVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, build.Main.Version)
	}
	return version
}

func newCommand() *cobra.Command {
	g := new(globals)
	root := group("sandboxctl", "Run untrusted code in sandboxd's hardened containers",
		runCommand(g),
		createCommand(g),
		lsCommand(g),
		inspectCommand(g),
		updateCommand(g),
		execCommand(g),
		shellCommand(g),
		processCommand(g),
		cpCommand(g),
		fileCommand(g),
		mvCommand(g),
		mkdirCommand(g),
		watchCommand(g),
		forwardCommand(g),
		previewCommand(g),
		forkCommand(g),
		pauseCommand(g),
		resumeCommand(g),
		claimCommand(g),
		releaseCommand(g),
		rmCommand(g),
		templateCommand(g),
		snapshotCommand(g),
		cellCommand(g),
		kernelCommand(g),
		notebookCommand(g),
		jobCommand(g),
		mcpCommand(g),
		attestCommand(g),
		eventsCommand(g),
		drainCommand(g),
		infoCommand(g),
		profilesCommand(g),
		pullsCommand(g),
		metricsCommand(g),
		openapiCommand(g),
		doctorCommand(g),
	)
	g.completeTemplateFlags(root)
	root.Version, root.SilenceUsage, root.SilenceErrors = ownVersion(), true, true
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return refuseEmptyFlags(cmd) }
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return misuse(cmd, "%v", err) })
	flags := root.PersistentFlags()
	flags.StringVar(&g.daemon.Socket, "socket", "", "the daemon's socket `PATH` (default $SANDBOXD_SOCKET, then your own daemon's, then the system's)")
	flags.StringVar(&g.daemon.URL, "url", "", "the `URL` of a daemon on the network, whose key is in $SANDBOXD_KEY (default $SANDBOXD_URL)")
	flags.StringVar(&g.daemon.CAFile, "ca-file", "", "the `FILE` of roots to trust for that URL (default $SANDBOXD_CA_FILE, then the system's)")
	flags.StringVar(&g.tenant, "tenant", "", "see and make only the things of the tenant `NAME`")
	return root
}

// group returns a command that only holds others, and refuses a word that names none of them.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: use, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
			}
			return misuse(cmd, "unknown command %q", args[0])
		},
	}
	parent.AddCommand(commands...)
	return parent
}

// misuse is the error for a command line that is wrong.
func misuse(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s; see `%s --help`", fmt.Sprintf(format, args...), cmd.CommandPath())
}

// unbounded is the most arguments of a command that takes any number.
const unbounded = -1

// operands accepts from least to most arguments, none of them empty.
func operands(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most != unbounded && len(args) > most {
			return fmt.Errorf("usage: %s", cmd.UseLine())
		}
		for i, arg := range args {
			if arg == "" {
				return misuse(cmd, "argument %d is empty", i+1)
			}
		}
		return nil
	}
}

// refuseEmptyFlags keeps an unset shell variable, as in `rm --user "$U"`, from meaning "all" or "the default".
func refuseEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.Type() == "string" && flag.Value.String() == "" {
			err = misuse(cmd, "--%s is empty", flag.Name)
		}
	})
	return err
}
