package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// detachKey is Ctrl-].
const detachKey = 0x1d

var errDetached = errors.New("detached")

func processLogsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "logs [flags] ID PROCESS", Short: "Print a process's output, unchanged", Args: operands(2, 2), SuggestFor: []string{"follow", "output", "wait"}}
	follow := cmd.Flags().BoolP("follow", "f", false, "wait for more, and exit as the process does; Ctrl-C leaves it running")
	offset := cmd.Flags().Int64("offset", 0, "start at the byte `N` of the output, counting both streams")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		next := *offset
		for line, err := range g.client().Output(cmd.Context(), args[0], args[1], next, *follow) {
			switch {
			case err != nil:
				return err
			case line.Error != nil:
				return line.Error
			case line.Result != nil && *follow:
				return exit.Like(*line.Result)
			case line.Offset != nil:
				if err := printOutputLine(cmd, line, next); err != nil {
					return err
				}
				next = *line.Offset + int64(len(line.Base64))
			}
		}
		if *follow {
			return errors.New("the output ended before the process did")
		}
		return nil
	}
	return cmd
}

// printOutputLine writes a piece of output to its own stream, and tells of any gap before it.
func printOutputLine(cmd *cobra.Command, line api.Line, expected int64) error {
	if dropped := *line.Offset - expected; dropped > 0 {
		display.Warn(cmd.ErrOrStderr(), "%d bytes of output were dropped here; `process start --max-output` keeps more", dropped)
	}
	out := cmd.OutOrStdout()
	if line.Stream == api.Stderr {
		out = cmd.ErrOrStderr()
	}
	_, err := out.Write(line.Base64)
	return err
}

func processInputCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "input [flags] ID PROCESS", Short: "Pass standard input to a process that was started with -i or -t", Args: operands(2, 2),
		Example: "  echo 'print(6 * 7)' | sandboxctl process input dev 1", SuggestFor: []string{"stdin", "write"},
	}
	end := cmd.Flags().Bool("close", false, "then end the process's input")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return g.client().StreamStdin(cmd.Context(), args[0], args[1], cmd.InOrStdin(), *end)
	}
	return cmd
}

func processAttachCommand(g *globals) *cobra.Command {
	return &cobra.Command{
		Use: "attach ID PROCESS", Short: "Join the terminal of a process that was started with -t; Ctrl-] leaves it running", Args: operands(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			c := g.client()
			process, err := c.Process(cmd.Context(), args[0], args[1])
			if err != nil {
				return err
			}
			if !process.TTY {
				return fmt.Errorf("the process %s has no terminal; use `process logs --follow` and `process input`", process.ID)
			}
			p := &program{interactive: true}
			result, err := p.joinTerminal(cmd, c, args[0], process.ID, &untilDetached{keys: cmd.InOrStdin()})
			if errors.Is(err, errDetached) {
				return nil
			}
			if err != nil {
				return err
			}
			return exit.Like(result)
		},
	}
}

// untilDetached gives the keys before the detach key, and then errDetached.
type untilDetached struct {
	keys     io.Reader
	detached bool
}

func (u *untilDetached) Read(p []byte) (int, error) {
	if u.detached {
		return 0, errDetached
	}
	n, err := u.keys.Read(p)
	if at := bytes.IndexByte(p[:n], detachKey); at >= 0 {
		u.detached = true
		return at, nil
	}
	return n, err
}
