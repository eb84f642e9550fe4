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

func processCommand(g *globals) *cobra.Command {
	cmd := group("process", "Start, list, follow and stop a sandbox's background processes",
		processStartCommand(g), processLsCommand(g), processInspectCommand(g), processLogsCommand(g),
		processInputCommand(g), processAttachCommand(g), processSignalCommand(g), processStopCommand(g))
	cmd.SuggestFor = []string{"ps", "logs", "attach"}
	for _, child := range cmd.Commands() {
		child.ValidArgsFunction = g.completeSandboxes(1)
	}
	return cmd
}

func processStartCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "start [flags] ID -- CMD [ARG...]", Short: "Start a program in the background, and print its number",
		Example: "  sandboxctl process start web -- python3 -m http.server 8000",
	}
	p := addProgramFlags(cmd)
	flags := cmd.Flags()
	flags.Lookup("interactive").Usage = "keep its input open, for sandboxctl process input; without it the input is empty"
	flags.Lookup("tty").Usage = "give the program a terminal, for sandboxctl process attach"
	flags.Lookup("json").Usage = "print the process as JSON"
	flags.Var((*sizeValue)(&p.MaxOutputBytes), "max-output", "keep this much of the latest output (default 1MiB)")
	place := addPlacingFlags(g, cmd, p)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return p.afterOperand(cmd, args, func(id string) error {
			c, err := place(id)
			if err != nil {
				return err
			}
			return p.startIn(cmd, c, id)
		})
	}
	return cmd
}

// startIn leaves the program running. It fails only if the program could not be started.
func (p *program) startIn(cmd *cobra.Command, c *client.Client, id string) error {
	process, err := c.StartProcess(cmd.Context(), id, api.ProcessSpec{Command: p.Command, TTY: p.tty})
	if err != nil {
		return err
	}
	if process.Result != nil && process.Result.Outcome == api.OutcomeStartFailed {
		return exit.Like(*process.Result)
	}
	if !p.interactive && !p.tty {
		err := c.WriteStdin(cmd.Context(), id, process.ID, api.Input{Close: true})
		if err != nil && api.CodeOf(err) != api.CodeConflict { // it may have ended already
			return fmt.Errorf("end the input of the process %s: %w", process.ID, err)
		}
	}
	if p.json {
		return printJSON(cmd.OutOrStdout(), process)
	}
	return display.Say(cmd.OutOrStdout(), "%s", process.ID)
}

func processLsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "ls [flags] ID", Short: "List background processes, oldest first", Args: operands(1, 1), SuggestFor: []string{"list"}}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		processes, err := g.client().Processes(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), api.ProcessList{Processes: processes})
		}
		return printProcesses(cmd.OutOrStdout(), processes, time.Now())
	}
	return cmd
}

func printProcesses(w io.Writer, processes []api.Process, now time.Time) error {
	rows := newTable(w, "PROCESS", "STATE", "STATUS", "TTY", "AGE")
	for _, process := range processes {
		state := string(process.State)
		var status string
		if result := process.Result; result != nil {
			state += ":" + string(result.Outcome)
			status = fmt.Sprint(exit.StatusOf(*result))
		}
		rows.row(process.ID, state, status, yesOrNo(process.TTY), display.Span(now.Sub(process.StartedAt)))
	}
	return rows.flush()
}

func processInspectCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "inspect ID PROCESS", Short: "Print a process as JSON, with its result once it has ended", Args: operands(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			process, err := g.client().Process(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			return printJSON(cmd.OutOrStdout(), process)
		},
	}
}

func processSignalCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "signal ID PROCESS SIGNAL", Short: "Send a signal to a process's group", Args: operands(3, 3),
		Example: "  sandboxctl process signal web 1 TERM",
		RunE: func(cmd *cobra.Command, args []string) error {
			return g.client().Signal(cmd.Context(), args[0], args[1], args[2])
		},
	}
}

func processStopCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "stop ID PROCESS...", Short: "Kill processes and all that they started", Args: operands(2, unbounded), SuggestFor: []string{"kill", "cancel", "rm"},
		RunE: func(cmd *cobra.Command, args []string) error {
			c := g.client()
			var errs []error
			for _, number := range args[1:] {
				if _, err := c.CancelProcess(cmd.Context(), args[0], number); err != nil {
					errs = append(errs, fmt.Errorf("%s: %w", number, err))
				}
			}
			return exit.Failures(errs)
		},
	}
}
