//go:build integration

package cells_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// ctl runs sandboxctl, and ends the test unless it exits with status.
func ctl(t *testing.T, d *rig.Daemon, status int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	command := d.Ctl(args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &out, &errs
	if err := command.Run(); command.ProcessState.ExitCode() != status {
		t.Fatalf("sandboxctl %q: %v, want status %d\n%s", args, err, status, &errs)
	}
	return out.String(), errs.String()
}

type savedCell struct {
	ExecutionCount *int `json:"execution_count"`
	Outputs        []struct {
		Text  []string
		EName string
		Data  struct {
			Plain []string `json:"text/plain"`
			HTML  []string `json:"text/html"`
			PNG   []byte   `json:"image/png"`
		}
	}
}

// validCells returns a notebook's cells once nbformat has accepted it.
func (k kernel) validCells(saved string) []savedCell {
	k.t.Helper()
	_, err := k.d.WriteFile(k.t.Context(), k.ID, "/tmp/saved.ipynb", "", strings.NewReader(saved))
	rig.Check(k.t, err)
	if result := k.want("import json, nbformat; nbformat.validate(json.load(open('/tmp/saved.ipynb')))"); result.Stderr != "" {
		k.t.Errorf("nbformat warns: %s", result.Stderr)
	}
	var book struct{ Cells []savedCell }
	rig.Check(k.t, json.Unmarshal([]byte(saved), &book))
	return book.Cells
}

func TestNotebooksRunAndComeOutValid(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	shared := newKernel(t, d, api.Spec{})

	t.Run("a CSV is loaded and plotted", func(t *testing.T) {
		out := filepath.Join(t.TempDir(), "new dir", "Größe.ipynb")
		_, progress := ctl(t, d, 0, "", "notebook", "run", "testdata/sales.ipynb", "-o", out, "--copy", "testdata")
		rig.WantText(t, progress, "[1/2] %matplotlib inline ... ok", "[2/2]")
		saved, err := os.ReadFile(out)
		rig.Check(t, err)
		cells := shared.in(t).validCells(string(saved))
		rig.WantText(t, string(saved), "# Sales by region", `"id": "plot"`, `"70\n"`)
		rig.WantText(t, strings.Join(cells[1].Outputs[1].Data.HTML, ""), "<td>Süd</td>")
		wantPNG(t, cells[2].Outputs[0].Data.PNG)
	})

	const stale = `"execution_count": 9, "outputs": [{"output_type": "stream", "name": "stdout", "text": ["stale"]}]`
	t.Run("as editors save them", func(t *testing.T) {
		for editor, saved := range map[string]string{
			"Colab": `{"nbformat":4,"nbformat_minor":0,"metadata":{"colab":{"provenance":[]},"kernelspec":{"name":"python3","display_name":"Python 3"}},` +
				`"cells":[{"cell_type":"code","source":"x = 6\nprint(x * 7)","metadata":{"id":"aB3"},` + stale + `}]}`,
			"VS Code on Windows": "\uFEFF{\r\n" + `"cells":[{"cell_type":"code","id":"a1","metadata":{},` + stale + `,"source":["%%bash\r\n","echo 42\r\n"]}],` +
				"\r\n" + `"metadata":{"language_info":{"name":"python"}},"nbformat":4,"nbformat_minor":5}` + "\r\n",
		} {
			out, _ := ctl(t, d, 0, saved, "notebook", "run", "--in", shared.ID, "-", "-o", "-")
			if outputs := shared.in(t).validCells(out)[0].Outputs; len(outputs) != 1 || strings.Join(outputs[0].Text, "") != "42\n" {
				t.Errorf("%s: outputs = %s", editor, describe(outputs))
			}
		}
	})

	t.Run("the first error stops it", func(t *testing.T) {
		cell := func(source, tags string) string {
			return `{"cell_type": "code", "metadata": {"tags": [` + tags + `]}, "source": "` + source + `", ` + stale + `}`
		}
		saved := `{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [` + strings.Join([]string{
			cell("int('x')", `"raises-exception"`), cell("no", `"skip-execution"`), cell("1/0", ""), cell("display({'text/plain': 3}, raw=True)", ""),
		}, ",") + "]}"
		out, stderr := ctl(t, d, 1, saved, "notebook", "run", "--in", shared.ID, "-", "-o", "-")
		rig.WantText(t, stderr, "ZeroDivisionError", "stopped at cell 3")
		if cells := shared.in(t).validCells(out); cells[2].Outputs[0].EName != "ZeroDivisionError" || len(cells[3].Outputs) > 0 || cells[3].ExecutionCount != nil {
			t.Errorf("cells = %s, want the error, and nothing stale after it", describe(cells))
		}
		out, _ = ctl(t, d, 0, saved, "notebook", "run", "--in", shared.ID, "--allow-errors", "-", "-o", "-")
		if cells := shared.in(t).validCells(out); len(cells[3].Outputs) != 1 {
			t.Errorf("cells = %s, want the last one run", describe(cells))
		}
	})

	oneCell := func(source string) string {
		return `{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [{"cell_type": "code", "metadata": {}, "source": ` + describe(source) + `, ` + stale + `}]}`
	}
	t.Run("a cut is marked", func(t *testing.T) {
		out, _ := ctl(t, d, 1, oneCell("print('x' * 99); 1/0"), "notebook", "run", "--in", shared.ID, "--max-output", "10", "-", "-o", "-")
		const want = "\n[stdout was truncated to the first 10 of its 100 bytes]\n"
		if outputs := shared.in(t).validCells(out)[0].Outputs; len(outputs) != 3 || strings.Join(outputs[2].Text, "") != want {
			t.Errorf("outputs = %s, want the last to be %q", describe(outputs), want)
		}
	})

	t.Run("a refusal writes nothing", func(t *testing.T) {
		dir := t.TempDir()
		_, stderr := ctl(t, d, 125, `{"nbformat": 3}`, "notebook", "run", "-", "-o", dir+"/out")
		rig.WantText(t, stderr, "format 3")
		_, stderr = ctl(t, d, 125, "", "notebook", "run", "--in", "absent", "testdata/sales.ipynb", "-o", dir+"/out")
		rig.WantText(t, stderr, "not_found")
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("left %v", left)
		}
	})

	t.Run("the cell command exits as the cell did", func(t *testing.T) {
		if stdout, stderr := ctl(t, d, 3, "print('a\\n'); raise SystemExit(3)", "cell", "-"); stdout != "a\n\n" || stderr != "exited with status 3\n" {
			t.Errorf("stdout %q, stderr %q", stdout, stderr)
		}
		ctl(t, d, 0, "kept = 41", "cell", "--in", shared.ID, "-")
		if stdout, _ := ctl(t, d, 0, "kept + 1", "cell", "--in", shared.ID, "-"); stdout != "42\n" {
			t.Errorf("stdout = %q", stdout)
		}
		ctl(t, d, 0, "bar = display(1, display_id=True)", "cell", "--in", shared.ID, "-")
		if stdout, _ := ctl(t, d, 0, "bar.update(2); bar.display(3)", "cell", "--in", shared.ID, "-"); stdout != "2\n3\n" {
			t.Errorf("stdout = %q, want each state of the display once", stdout)
		}
		ctl(t, d, 124, "import time; time.sleep(999)", "cell", "--in", shared.ID, "--timeout", "0.1", "-")
		ctl(t, d, 125, "1", "cell", "--in", shared.ID, "--memory", "1g", "-")
	})

	t.Run("commands reach a kernel by its name", func(t *testing.T) {
		ctl(t, d, 125, "1", "cell", "--kernel", "side", "-")
		ctl(t, d, 0, "aside = 1", "cell", "--in", shared.ID, "--kernel", "side", "-")
		ctl(t, d, 0, "", "kernel", "interrupt", shared.ID, "side")
		ctl(t, d, 0, oneCell("aside"), "notebook", "run", "--in", shared.ID, "--kernel", "side", "-", "-o", "-")
		listed, _ := ctl(t, d, 0, "", "kernel", "ls", shared.ID)
		rig.WantText(t, strings.Join(strings.Fields(listed), " "), "NAME STATE CELLS AGE default idle", "side idle 2")
		ctl(t, d, 0, "", "kernel", "restart", shared.ID, "side")
		ctl(t, d, 1, "aside", "cell", "--in", shared.ID, "--kernel", "side", "-")
		ctl(t, d, 0, "", "kernel", "rm", shared.ID, "side")
		_, stderr := ctl(t, d, 125, "", "kernel", "rm", shared.ID, "side")
		rig.WantText(t, stderr, "no kernel")
	})
}
