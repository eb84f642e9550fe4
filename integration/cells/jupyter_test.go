//go:build integration

package cells_test

import (
	"encoding/json"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// runWithNbclient is a program that runs the notebook on its standard input in ipykernel, and prints it.
const runWithNbclient = `import sys, nbclient, nbformat
book = nbformat.read(sys.stdin, 4)
nbclient.execute(book, kernel_name="python3", allow_errors=True, startup_timeout=600, iopub_timeout=600)
nbformat.write(book, sys.stdout)`

func notebookOf(sources ...string) string {
	var cells []any
	for _, source := range sources {
		cells = append(cells, map[string]any{"cell_type": "code", "metadata": struct{}{}, "source": source, "outputs": []any{}, "execution_count": nil})
	}
	encoded, _ := json.Marshal(map[string]any{"nbformat": 4, "nbformat_minor": 4, "metadata": struct{}{}, "cells": cells})
	return string(encoded)
}

var colours = regexp.MustCompile("\x1b\\[[0-9;]*m")

// joined returns a notebook's text, which may be saved as a list of lines.
func joined(value any, separator string) any {
	lines, isList := value.([]any)
	if !isList {
		return value
	}
	var parts []string
	for _, line := range lines {
		parts = append(parts, line.(string))
	}
	return strings.Join(parts, separator)
}

// comparableCell is a saved cell without what may differ: colours, the \r\n of a terminal,
// and how two streams take turns between other outputs, which Jupyter leaves to a timer.
type comparableCell struct {
	Count   int `json:"execution_count"`
	Outputs []map[string]any
}

func (c *comparableCell) addText(stream, text string) {
	if len(c.Outputs) == 0 || c.Outputs[len(c.Outputs)-1]["output_type"] != nil {
		c.Outputs = append(c.Outputs, map[string]any{"stdout": "", "stderr": ""})
	}
	last := c.Outputs[len(c.Outputs)-1]
	last[stream] = strings.ReplaceAll(last[stream].(string)+text, "\r\n", "\n")
}

func (c *comparableCell) add(output map[string]any) {
	switch output["output_type"] {
	case "stream":
		c.addText(output["name"].(string), joined(output["text"], "").(string))
		return
	case "error":
		traceback := colours.ReplaceAllString(joined(output["traceback"], "\n").(string), "")
		output["traceback"] = strings.TrimSpace(traceback)
	default:
		data := output["data"].(map[string]any)
		for media, value := range data {
			if !strings.HasSuffix(media, "json") {
				data[media] = joined(value, "")
			}
		}
	}
	c.Outputs = append(c.Outputs, output)
}

func comparableCells(t *testing.T, notebook string) (cells []comparableCell) {
	var book struct{ Cells []comparableCell }
	rig.Check(t, json.Unmarshal([]byte(notebook), &book))
	for _, saved := range book.Cells {
		cell := comparableCell{Count: saved.Count}
		for _, output := range saved.Outputs {
			cell.add(output)
		}
		cells = append(cells, cell)
	}
	return cells
}

func TestANotebookComesOutAsItDoesFromIpykernel(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	text, err := os.ReadFile("testdata/jupyter.cells")
	rig.Check(t, err)
	var titles, sources []string
	for _, cell := range strings.Split("\n"+string(text), "\n# %% ")[1:] {
		title, source, _ := strings.Cut(cell, "\n")
		titles = append(titles, title)
		sources = append(sources, source)
	}
	notebook := notebookOf(sources...)

	saved, _ := ctl(t, d, 0, notebook, "notebook", "run", "--allow-errors", "-", "-o", "-")
	reference, err := d.Run(t.Context(), api.Run{
		Command: api.Command{Argv: []string{"python3", "-c", runWithNbclient}, Stdin: notebook, TimeoutSeconds: 600, MaxOutputBytes: 4 << 20},
		Sandbox: api.Spec{Image: dataImage},
	})
	if rig.Check(t, err); reference.ExitCode == nil || *reference.ExitCode != 0 {
		t.Fatalf("nbclient gave %s", describe(reference))
	}

	ours, theirs := comparableCells(t, saved), comparableCells(t, reference.Stdout)
	for i, title := range titles {
		if !reflect.DeepEqual(ours[i], theirs[i]) {
			t.Errorf("%s:\n     ours %s\nJupyter's %s", title, describe(ours[i]), describe(theirs[i]))
		}
		// Two kernels that fail alike, as for a missing library, would show nothing.
		failed := strings.Contains(describe(theirs[i]), `"ename":`)
		if failed != strings.HasPrefix(title, "fails: ") {
			t.Errorf("%s: Jupyter gave %s", title, describe(theirs[i]))
		}
	}
}
