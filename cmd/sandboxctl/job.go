package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
)

// cancelsAtOnce lets the jobs' grace periods run side by side.
const cancelsAtOnce = 64

func jobCommand(g *globals) *cobra.Command {
	return group("job", "Submit, list, follow and cancel the jobs that the operator has defined",
		jobSubmitCommand(g), jobLsCommand(g), jobInspectCommand(g), jobLogsCommand(g), jobCancelCommand(g), jobKindsCommand(g))
}

func jobSubmitCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "submit [flags] KIND [-- ARG...]", Short: "Queue a job and print its id", Args: cobra.ArbitraryArgs,
		Example: "  sandboxctl job submit --wait --input settings.json report -- --node n1 --out out/n1.pdf",
	}
	var spec api.JobSpec
	flags := cmd.Flags()
	flags.StringVar(&spec.Name, "name", "", "a `NAME` that serves as the job's id; a second job cannot take it")
	flags.StringVar(&spec.Module, "module", "", "the `MODULE` to run, for a kind that lets you pick one")
	flags.StringSliceVar(&spec.After, "after", nil, "start only once the job `ID` has succeeded (repeatable)")
	input := flags.String("input", "", "the `FILE` with the job's input as JSON, or - for standard input")
	labels := flags.StringArrayP("label", "l", nil, "add the label `KEY=VALUE` (repeatable)")
	wait := flags.Bool("wait", false, "print the job's log and exit as it does; Ctrl-C leaves it running")
	asJSON := flags.Bool("json", false, "print the job as JSON, in place of its id or its log")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if err := operands(1, 1)(cmd, args[:min(len(args), 1)]); err != nil {
			return err
		}
		spec.Kind, spec.Args = args[0], args[1:]
		if spec.Labels, err = parseLabels(*labels); err == nil && *input != "" {
			spec.Input, err = readJobInput(cmd.InOrStdin(), *input)
		}
		if err := cmp.Or(err, requireUTF8("an argument", args...)); err != nil {
			return err
		}
		// An empty value of a list flag is no entry, and must not mean "after nothing".
		if flags.Changed("after") && len(spec.After) == 0 {
			return misuse(cmd, "--after is empty")
		}
		job, err := g.client().SubmitJob(cmd.Context(), spec)
		switch {
		case err != nil:
			return err
		case *wait:
			return awaitJob(cmd, g, job.ID, *asJSON)
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), job)
		}
		return display.Say(cmd.OutOrStdout(), "%s", job.ID)
	}
	return cmd
}

func readJobInput(source io.Reader, name string) (json.RawMessage, error) {
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, fmt.Errorf("--input takes a file's name, or -: %w", errors.Unwrap(err))
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), api.MaxBodyBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("--input: %w", err)
	case len(text) > api.MaxBodyBytes:
		return nil, errors.New("--input is too large; put data in the project, and its name in the input")
	case !utf8.Valid(text):
		return nil, errors.New("--input is not UTF-8")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return nil, fmt.Errorf("--input is not valid JSON: it goes wrong at byte %d", syntax.Offset)
	}
	return text, nil
}

func awaitJob(cmd *cobra.Command, g *globals, id string, asJSON bool) error {
	log := cmd.OutOrStdout()
	if asJSON {
		log = nil
	}
	job, err := g.client().WaitJob(cmd.Context(), id, log)
	if cmd.Context().Err() != nil {
		display.Warn(cmd.ErrOrStderr(), "the job goes on; `sandboxctl job cancel %s` ends it", id)
	}
	if err != nil {
		return fmt.Errorf("wait for %s: %w", id, err)
	}
	if asJSON {
		err = printJSON(cmd.OutOrStdout(), job)
	}
	if job.Result != nil && (job.State == api.JobSucceeded || job.State == api.JobFailed) {
		adviser := hints.Adviser{Client: g.client(), SandboxID: job.SandboxID, Way: hints.ChangeKind}
		return cmp.Or(err, adviser.Explain(cmd.Context(), exit.Like(*job.Result), "", job.Result.Stdout))
	}
	return cmp.Or(err, fmt.Errorf("%s: %s (%s)", id, job.Reason, job.State))
}

func jobInspectCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "inspect ID", Short: "Print a job as JSON", Args: operands(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			job, err := g.client().Job(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			return printJSON(cmd.OutOrStdout(), job)
		},
	}
}

func jobLogsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "logs [flags] ID", Short: "Print a job's output, unchanged", Args: operands(1, 1), SuggestFor: []string{"log"}}
	follow := cmd.Flags().BoolP("follow", "f", false, "wait for more, until the job has finished")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		log, err := g.client().JobLog(cmd.Context(), args[0], 0, *follow)
		if err != nil {
			return err
		}
		defer log.Close()
		_, err = io.Copy(cmd.OutOrStdout(), log)
		return err
	}
	return cmd
}

func jobCancelCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "cancel ID...", Short: "End jobs, and print the state that each is left in", Args: operands(1, unbounded),
		RunE: func(cmd *cobra.Command, ids []string) error {
			jobs, errs := cancelJobs(cmd.Context(), g, ids)
			for i, job := range jobs {
				if errs[i] == nil {
					errs[i] = display.Say(cmd.OutOrStdout(), "%s %s", job.ID, job.State)
				}
			}
			return exit.Failures(errs)
		},
	}
}

func cancelJobs(ctx context.Context, g *globals, ids []string) ([]api.Job, []error) {
	c, jobs, errs := g.client(), make([]api.Job, len(ids)), make([]error, len(ids))
	var all sync.WaitGroup
	turns := make(chan struct{}, cancelsAtOnce)
	// From the end, so that in a listing's order those that wait go before those whose places they would take.
	for i := len(ids) - 1; i >= 0; i-- {
		turns <- struct{}{}
		all.Go(func() {
			jobs[i], errs[i] = c.CancelJob(ctx, ids[i])
			<-turns
		})
	}
	all.Wait()
	return jobs, errs
}
