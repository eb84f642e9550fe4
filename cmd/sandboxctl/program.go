package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
)

const stdinChunkBytes = 256 << 10

// program is a command for a sandbox, and how it is joined to our own streams.
type program struct {
	api.Command
	interactive, tty, json bool
	printed                hints.Tails
}

func addProgramFlags(cmd *cobra.Command) *program {
	p, flags := new(program), cmd.Flags()
	flags.SetInterspersed(false) // from the program's name on, flags are the program's
	flags.Var((*secondsValue)(&p.TimeoutSeconds), "timeout", "end the program after this long, such as 30s")
	flags.Var((*secondsValue)(&p.CPUSeconds), "cpu-time", "end the program once it has used this much CPU time")
	flags.BoolVarP(&p.interactive, "interactive", "i", false, "pass standard input on; without it the program's input is empty")
	flags.BoolVarP(&p.tty, "tty", "t", false, "give the program a terminal")
	flags.BoolVar(&p.json, "json", false, "print the result, with the output in it, as JSON")
	return p
}

// setArgv completes the program once the flags are parsed.
func (p *program) setArgv(cmd *cobra.Command, argv []string) error {
	switch p.Argv = argv; {
	case len(argv) == 0:
		return fmt.Errorf("usage: %s", cmd.UseLine())
	case p.json && p.tty:
		return misuse(cmd, "--json and --tty do not go together")
	}
	return requireUTF8("the command", argv...)
}

// afterOperand completes a program that follows one operand, such as an id, and then calls work with that operand.
func (p *program) afterOperand(cmd *cobra.Command, args []string, work func(operand string) error) error {
	if len(args) == 0 || args[0] == "" {
		return fmt.Errorf("usage: %s", cmd.UseLine())
	}
	// Parsing stopped at the operand, and more of our flags may follow it.
	if err := cmd.Flags().Parse(args[1:]); err != nil {
		return misuse(cmd, "%v", err)
	}
	if cmd.Flags().Changed("help") {
		return cmd.Help()
	}
	if err := cmp.Or(refuseEmptyFlags(cmd), p.setArgv(cmd, cmd.Flags().Args())); err != nil {
		return err
	}
	return work(args[0])
}

// runIn runs the program in a sandbox. It is cancelled if this process dies.
func (p *program) runIn(cmd *cobra.Command, c *client.Client, id string) (api.Result, error) {
	switch {
	case p.tty:
		return p.runOnTerminal(cmd, c, id)
	case p.interactive:
		return p.runWithInput(cmd, c, id)
	case p.json:
		return c.Exec(cmd.Context(), id, p.Command)
	default:
		stdout, stderr := p.outputs(cmd)
		return c.ExecStream(cmd.Context(), id, p.Command, stdout, stderr)
	}
}

// outputs gives where the program's streams go as they come.
func (p *program) outputs(cmd *cobra.Command) (stdout, stderr io.Writer) {
	if p.json {
		return io.Discard, io.Discard
	}
	return p.printed.Watch(cmd.OutOrStdout()), p.printed.Watch(cmd.ErrOrStderr())
}

func (p *program) runWithInput(cmd *cobra.Command, c *client.Client, id string) (api.Result, error) {
	ctx, stop := context.WithCancelCause(cmd.Context())
	defer stop(nil)
	process, err := c.StartProcess(ctx, id, api.ProcessSpec{Command: p.Command, Tether: true})
	if err != nil {
		return api.Result{}, err
	}
	go func() { // a read of stdin cannot be interrupted, so this may last until we exit
		if err := c.StreamStdin(ctx, id, process.ID, cmd.InOrStdin(), true); err != nil && !stoppedReading(err) {
			stop(err) // a part of the input must not pass for the whole
		}
	}()
	stdout, stderr := p.outputs(cmd)
	result, err := c.Follow(ctx, id, process.ID, stdout, stderr)
	if err != nil && ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	if err == nil && p.json {
		// Only the process's record has the output. It goes with its sandbox.
		if process, err := c.Process(cmd.Context(), id, process.ID); err == nil && process.Result != nil {
			return *process.Result, nil
		}
		result.StdoutTruncated, result.StderrTruncated = result.StdoutBytes > 0, result.StderrBytes > 0
	}
	return result, err
}

// stoppedReading says that the program takes no more input. Its result will say why.
func stoppedReading(err error) bool {
	code := api.CodeOf(err)
	return code == api.CodeConflict || code == api.CodeSandboxGone
}

// feed sends all of stdin, or as much as the program takes.
func feed(stdin io.Reader, send func(api.Input) error) error {
	for buffer := make([]byte, stdinChunkBytes); ; {
		n, err := stdin.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		input := api.Input{StdinBase64: buffer[:n], Close: err != nil}
		err = send(input)
		if stoppedReading(err) {
			return nil
		} else if err != nil || input.Close {
			return err
		}
	}
}

// finish prints the result if that was asked for, and exits as the program did.
func (p *program) finish(cmd *cobra.Command, result api.Result, adviser hints.Adviser) error {
	if p.json {
		if err := printJSON(cmd.OutOrStdout(), result); err != nil {
			return err
		}
	}
	outputs := append(p.printed.Texts(), result.Stdout, result.Stderr)
	return adviser.Explain(cmd.Context(), exit.Like(result), strings.Join(p.Argv, " "), outputs...)
}
