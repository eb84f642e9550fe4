package notebook

import (
	"reflect"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

// A notebook that is accepted has all of its code found, and after a run is saved with nothing changed but outputs and counts.
func FuzzNotebook(f *testing.F) {
	for _, seed := range []string{
		`{"nbformat": 4, "cells": []}`,
		`{"nbformat": 4, "metadata": {"kernelspec": {"name": "python3", "language": "python"}, "n": [1.0, 12345678901234567890, null]},
		  "cells": [{"cell_type": "markdown", "source": "<b>é\u2028"}, {"cell_type": "code", "source": ["a\r\n", "b"], "outputs": [{}]}]}`,
		`{"nbformat": 4, "cells": [{"cell_type": "code", "source": "x", "execution_count": 7, "metadata": {"tags": ["skip-execution", {}, []]}}]}`,
		`{"nbformat": 4, "cells": [{"cell_type": "code", "source": " ", "metadata": 3}, {"cell_type": "raw"}]}`,
		`{"nbformat": 4, "cells": [{"cell_type": "code", "source": null}]}`,
		`{"nbformat": 3} []`,
	} {
		f.Add([]byte(seed), "one\ntwo")
	}
	f.Fuzz(func(t *testing.T, file []byte, printed string) {
		book, err := Parse(file)
		if err != nil {
			return
		}
		output := api.CellOutput{OutputType: api.OutputStream, Name: api.Stdout, Text: printed}
		for _, cell := range book.clearForRun() {
			if err := book.fill(cell, api.KernelResult{Outputs: []api.CellOutput{output}, ExecutionCount: 1}); err != nil {
				t.Fatal(err)
			}
		}
		encoded, err := book.encode()
		if err != nil {
			t.Fatal(err)
		}
		saved, err := Parse(encoded.Bytes())
		if err != nil {
			t.Fatalf("what was saved %v:\n%s", err, encoded)
		}

		before, codeCells := withoutResults(t, file)
		after, _ := withoutResults(t, encoded.Bytes())
		if !reflect.DeepEqual(before, after) {
			t.Errorf("the notebook was %v, and is saved as %v", before, after)
		}
		if len(book.code) != codeCells || len(saved.code) != codeCells {
			t.Errorf("of %d code cells, %d were found, and %d in what was saved", codeCells, len(book.code), len(saved.code))
		}
	})
}

// withoutResults decodes a notebook, less what a run may change, and counts its code cells.
func withoutResults(t *testing.T, file []byte) (document object, codeCells int) {
	if err := decodeJSON(file, &document); err != nil {
		t.Fatal(err)
	}
	for _, cell := range document["cells"].([]any) {
		fields := cell.(object)
		if fields["cell_type"] != "code" {
			continue
		}
		codeCells++
		if !(codeCell{fields: fields}).tagged("skip-execution") {
			delete(fields, "outputs")
			delete(fields, "execution_count")
		}
	}
	return document, codeCells
}
