// Package cells holds what the commands that run Python share: a cell's defaults, and its outputs as text.
package cells

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"github.com/sandboxd/sandboxd/api"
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
