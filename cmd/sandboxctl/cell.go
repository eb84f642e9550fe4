package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/cells"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/saves"
)

// maxCellBytes is the most that a request can carry.
const maxCellBytes = 32 << 20

// addCellFlags adds a cell's kernel and limits. What cell holds already are their defaults.
func addCellFlags(cmd *cobra.Command, cell *api.Cell) {
	flags := cmd.Flags()
	flags.StringVar(&cell.Kernel, "kernel", "", "with --in: the `NAME` of the kernel, which starts if it is new (default \"default\")")
	flags.Var((*secondsValue)(&cell.TimeoutSeconds), "timeout", "end a cell after this long, such as 5m")
	flags.Var((*secondsValue)(&cell.CPUSeconds), "cpu-time", "end a cell once it has used this much CPU time (default: no limit but --timeout)")
	flags.Var((*sizeValue)(&cell.MaxOutputBytes), "max-output", "keep this much of each of a cell's streams")
}

func cellCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "cell [flags] FILE|-", Short: "Run Python in a new sandbox, or in a sandbox's kernel", Args: operands(1, 1),
		Example: `  echo 'print(6 * 7)' | sandboxctl cell -
  sandboxctl cell --in analysis step2.py`,
	}
	cell, flags := api.Cell{TimeoutSeconds: 30, MaxOutputBytes: 1 << 20}, addSpecFlags(cmd)
	addCellFlags(cmd, &cell)
	id := cmd.Flags().String("in", "", "use the kernel of the sandbox `ID`, which keeps its variables")
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		spec, err := flags.specUnless(cmd, *id)
		if err != nil {
			return err
		}
		content, err := readText(cmd, args[0], maxCellBytes)
		if err != nil {
			return err
		}
		request := cells.WithDefaults(cell, string(content))
		if *id != "" {
			return runInKernel(cmd, g.client(), *id, request, *asJSON)
		}
		return runOneOff(cmd, g.client(), api.CellRun{Cell: request, Sandbox: spec}, *asJSON)
	}
	return cmd
}

func runInKernel(cmd *cobra.Command, c *client.Client, id string, cell api.Cell, asJSON bool) error {
	stdout := cmd.OutOrStdout()
	stderr := cmd.ErrOrStderr()
	var previous api.CellOutput
	result, err := c.CellStream(cmd.Context(), id, cell, func(output api.CellOutput) error {
		repeated := repeatsUpdate(output, previous)
		previous = output
		if asJSON || repeated {
			return nil
		}
		return cells.PrintOutput(stdout, stderr, output)
	})
	if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(stdout, result)
	} else if result.KernelRestarted && result.Error == nil {
		display.Warn(stderr, "the kernel was restarted before this cell, and earlier variables are lost")
	}
	adviser := hints.Adviser{Client: c, SandboxID: id, Way: hints.NewSandbox}
	return cmp.Or(err, cells.Ending(cmd.Context(), stderr, result.CellResult, adviser))
}

// repeatsUpdate says whether output is a display under an old id, whose text has just come as an update of its older places.
func repeatsUpdate(output, previous api.CellOutput) bool {
	if output.OutputType != api.OutputDisplayData || previous.OutputType != api.OutputUpdate {
		return false
	}
	return output.DisplayID == previous.DisplayID && bytes.Equal(output.Data["text/plain"], previous.Data["text/plain"])
}

func runOneOff(cmd *cobra.Command, c *client.Client, run api.CellRun, asJSON bool) error {
	stdout := cmd.OutOrStdout()
	stderr := cmd.ErrOrStderr()
	result, err := c.RunCell(cmd.Context(), run)
	if err != nil {
		return err
	}
	if asJSON {
		err = printJSON(stdout, result)
	} else {
		_, err = io.WriteString(stdout, strings.Join(append(result.Result, ""), "\n"))
		fmt.Fprint(stderr, result.Stderr)
	}
	adviser := hints.Adviser{Client: c, Spec: run.Sandbox, Way: hints.RunAgain}
	ending := cmp.Or(err, cells.Ending(cmd.Context(), stderr, result, adviser))
	if result.Cleanup == nil {
		return ending
	}
	return exit.Then(ending, saves.Failure(*result.Cleanup))
}

// specUnless is spec for a command whose --in may name a sandbox that exists.
func (f *specFlags) specUnless(cmd *cobra.Command, id string) (api.Spec, error) {
	spec, err := f.spec()
	if encoded, _ := json.Marshal(spec); id != "" && string(encoded) != "{}" {
		return spec, misuse(cmd, "--in names a sandbox that exists, so the flags for a new one do not go with it")
	}
	if id == "" && cmd.Flags().Changed("kernel") {
		return spec, misuse(cmd, "--kernel names a kernel of the sandbox that --in names, so it needs --in")
	}
	return spec, err
}

// readText reads a file of UTF-8, or standard input for "-", without its byte order mark.
func readText(cmd *cobra.Command, name string, limit int64) ([]byte, error) {
	source := cmd.InOrStdin()
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	content, err := io.ReadAll(io.LimitReader(source, limit+1))
	switch {
	case err != nil:
		return nil, err
	case int64(len(content)) > limit:
		return nil, fmt.Errorf("%s is larger than %s", name, display.Size(limit))
	case !utf8.Valid(content):
		return nil, fmt.Errorf("%s is not UTF-8; save it in that encoding", name)
	}
	return bytes.TrimPrefix(content, []byte("\uFEFF")), nil
}
