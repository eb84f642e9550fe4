// Package cells holds what the commands that run Python share: a cell's defaults, its outputs as text, and its ending.
package cells

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
)

// WithDefaults lifts the daemon's limit on CPU time, which would cut a longer --timeout short.
func WithDefaults(cell api.Cell, content string) api.Cell {
	cell.Content = content
	cell.CPUSeconds = cmp.Or(cell.CPUSeconds, 1e9)
	return cell
}

// PrintOutput writes an output's text. An error is left to the result.
func PrintOutput(stdout, stderr io.Writer, output api.CellOutput) (err error) {
	var plain string
	switch {
	case output.Name == api.Stdout:
		_, err = io.WriteString(stdout, output.Text)
	case output.Name == api.Stderr:
		_, err = io.WriteString(stderr, output.Text)
	case json.Unmarshal(output.Data["text/plain"], &plain) == nil:
		_, err = fmt.Fprintln(stdout, plain)
	}
	return err
}

// Ending writes a cell's traceback, if it has one, and returns the error that ends sandboxctl as the cell ended.
func Ending(ctx context.Context, stderr io.Writer, result api.CellResult, adviser hints.Adviser) error {
	ending := exit.LikeCell(stderr, result)
	return adviser.Explain(ctx, ending, "", hints.CellTexts(result)...)
}
