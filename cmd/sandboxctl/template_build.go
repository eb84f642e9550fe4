package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/pulls"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/saves"
)

// build is one program in a sandbox of its own, whose files become a template if it succeeds.
type build struct {
	*program
	name, copyDir string
}

func templateBuildCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "build NAME [flags] -- CMD [ARG...]", Short: "Run a program in a new sandbox, and save that as a template if it exits with 0",
		Example: `  sandboxctl template build tools --as root --disk 10g --network allowlist -- sh -c 'apt-get update && apt-get install -y jq'
  sandboxctl run --template tools -- jq --version`,
	}
	flags := addSpecFlags(cmd)
	b := build{program: addProgramFlags(cmd)}
	cmd.Flags().StringVar(&b.copyDir, "copy", "", "first copy the contents of the host's `DIR` into the working directory")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return b.afterOperand(cmd, args, func(name string) error {
			spec, err := flags.spec()
			if err != nil {
				return err
			}
			if spec.Persist == name {
				return misuse(cmd, "--persist would save %q after a failure too; to build on it, use --template", name)
			}
			b.name = name
			return b.inNewSandbox(cmd, g.client(), spec)
		})
	}
	return cmd
}

// inNewSandbox leaves no sandbox behind. The tether ends it if this process dies.
func (b build) inNewSandbox(cmd *cobra.Command, c *client.Client, spec api.Spec) error {
	ctx := cmd.Context()
	// A name that the daemon refuses should not cost a whole build.
	_, err := c.Template(ctx, b.name, client.TemplateOptions{})
	if api.CodeOf(err) == api.CodeInvalidRequest {
		return err
	}
	pull := pulls.Watch(ctx, c, spec, cmd.ErrOrStderr())
	sandbox, err := c.CreateTethered(ctx, spec)
	pull.Stop()
	if err != nil {
		return err
	}
	defer sandbox.Close()
	buildErr := b.runAndSave(cmd, c, sandbox.ID, spec)
	_, endErr := saves.End(ctx, c, sandbox.Sandbox)
	return exit.Then(buildErr, endErr)
}

func (b build) runAndSave(cmd *cobra.Command, c *client.Client, id string, spec api.Spec) error {
	ctx := cmd.Context()
	stderr := cmd.ErrOrStderr()
	if err := copyWorkdir(ctx, c, b.copyDir, id, stderr); err != nil {
		return err
	}
	result, err := b.runIn(cmd, c, id)
	if err != nil {
		return err
	}
	ending := b.finish(cmd, result, hints.Adviser{Client: c, Spec: spec, Way: hints.RunAgain})
	if status := exit.Report(stderr, ending); status != 0 {
		return exit.Error{Status: status, Reasons: []string{fmt.Sprintf("the template %s was not saved", b.name)}}
	}
	template, err := c.SaveTemplate(ctx, id, b.name)
	if err != nil {
		return fmt.Errorf("save the template %s: %w", b.name, err)
	}
	display.Warn(stderr, "saved the template %s (%s)", template.Name, display.Size(template.SizeBytes))
	return nil
}
