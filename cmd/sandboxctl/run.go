package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/pulls"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/saves"
)

// run is one program in a sandbox of its own, with the files that go in and come out.
type run struct {
	*program
	copyDir, outDir string
	collect         []string
}

func runCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "run [flags] -- CMD [ARG...]", Short: "Run a program in a new sandbox, which ends with it",
		Example: `  sandboxctl run -- python3 -c 'print(6 * 7)'
  sandboxctl run --copy . --timeout 5m --collect 'dist/**' --out results -- make
  sandboxctl run -it -- bash`,
	}
	flags, r := addSpecFlags(cmd), run{program: addProgramFlags(cmd)}
	cmd.Flags().StringVar(&r.copyDir, "copy", "", "first copy the contents of the host's `DIR` into the working directory")
	cmd.Flags().StringArrayVar(&r.collect, "collect", nil, "afterwards copy the files that match `GLOB` to --out (repeatable)")
	cmd.Flags().StringVar(&r.outDir, "out", "", "the host's `DIR` for collected files")
	cmd.Flags().Lookup("as").Usage = "run the program as `USER`: sandbox, or with a disk root or any user of the image"
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		user := flags.takeImageUser()
		spec, err := flags.spec()
		if err := cmp.Or(err, r.setArgv(cmd, args)); err != nil {
			return err
		}
		if (len(r.collect) == 0) != (r.outDir == "") {
			return misuse(cmd, "--collect and --out go together")
		}
		start := r.atOnce
		if r.interactive || r.tty || r.copyDir != "" || r.outDir != "" {
			start = r.inSteps
		}
		return explainRoot(start(cmd, g.client().As(user), spec), user)
	}
	return cmd
}

// explainRoot adds to a refusal that --as asked for root, which a reader who named another user would not expect.
func explainRoot(err error, user string) error {
	code := api.CodeOf(err)
	if user == "" || code != api.CodeForbidden && code != api.CodeInvalidRequest {
		return err
	}
	return exit.Failures([]error{err, fmt.Errorf("--as %s asks for a root sandbox, and runs the program in it as that user", user)})
}

// atOnce does it all in one request.
func (r run) atOnce(cmd *cobra.Command, c *client.Client, spec api.Spec) (err error) {
	var result api.Result
	whole := api.Run{Command: r.Command, Sandbox: spec}
	pull := pulls.Watch(cmd.Context(), c, spec, cmd.ErrOrStderr())
	if r.json {
		result, err = c.Run(cmd.Context(), whole)
	} else {
		stdout, stderr := r.outputs(cmd)
		result, err = c.RunStream(cmd.Context(), whole, pull.Until(stdout), pull.Until(stderr))
	}
	pull.Stop()
	if err != nil {
		return err
	}
	var saveErr error
	if spec.Persist != "" {
		result.Cleanup, saveErr = settleSave(cmd.Context(), c, result, spec)
	}
	err = r.finish(cmd, result, hints.Adviser{Client: c, Spec: spec, Way: hints.RunAgain})
	return exit.Then(err, saveErr)
}

// settleSave says how the save of a run ended. It asks again only if the result does not tell.
func settleSave(ctx context.Context, c *client.Client, result api.Result, spec api.Spec) (*api.Cleanup, error) {
	if result.Cleanup != nil && result.Cleanup.Saved != api.SavePending {
		return result.Cleanup, saves.Failure(*result.Cleanup)
	}
	return saves.End(ctx, c, api.Sandbox{ID: result.SandboxID, Persist: spec.Persist})
}

// inSteps does what one request cannot. The tether ends the sandbox if this process dies between steps.
func (r run) inSteps(cmd *cobra.Command, c *client.Client, spec api.Spec) error {
	ctx, stderr := cmd.Context(), cmd.ErrOrStderr()
	if r.copyDir != "" {
		if _, err := os.Stat(r.copyDir + "/"); err != nil {
			return fmt.Errorf("--copy: %w", err)
		}
	}
	pull := pulls.Watch(ctx, c, spec, stderr)
	sandbox, err := c.CreateTethered(ctx, spec)
	pull.Stop()
	if err != nil {
		return err
	}
	defer sandbox.Close()
	var files *collector
	if r.outDir != "" {
		if files, err = newCollector(ctx, c, sandbox.Sandbox, r.collect, r.outDir); err != nil {
			return err
		}
		defer files.out.Close()
	}
	if err := copyWorkdir(ctx, c, r.copyDir, sandbox.ID, stderr); err != nil {
		return err
	}
	result, err := r.runIn(cmd, c, sandbox.ID)
	if err != nil {
		return err
	}

	var collectErr error
	if files != nil && result.SandboxAlive {
		result.Artifacts, collectErr = files.collect(ctx, stderr)
	} else if files != nil {
		display.Warn(stderr, "nothing was collected, because the sandbox has ended")
	}
	result.PolicyHash, result.SandboxAlive = sandbox.PolicyHash, false
	cleanup, saveErr := saves.End(ctx, c, sandbox.Sandbox)
	result.Cleanup = cleanup
	err = r.finish(cmd, result, hints.Adviser{Client: c, Spec: spec, Way: hints.RunAgain})
	if collectErr != nil {
		err = exit.Then(err, fmt.Errorf("--collect: %w", collectErr))
	}
	return exit.Then(err, saveErr)
}

// copyWorkdir does what --copy asks, if it was given.
func copyWorkdir(ctx context.Context, c *client.Client, dir, id string, stderr io.Writer) error {
	if dir == "" {
		return nil
	}
	_, err := os.Stat(dir + "/")
	if err == nil {
		err = uploadTree(ctx, c, dir, place{id, "."}, stderr)
	}
	if err != nil {
		return fmt.Errorf("--copy: %w", err)
	}
	return nil
}
