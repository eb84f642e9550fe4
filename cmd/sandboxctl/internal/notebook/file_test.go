package notebook

import (
	"strings"
	"testing"
)

func TestWhatIsNotAPythonNotebookIsRefusedByName(t *testing.T) {
	for document, want := range map[string]string{
		"{\n\"cells\": [\n<<<<<<< HEAD\n":   "not JSON: line 3: ",
		"{\n\"nbformat\": \"4\n":            "not JSON: line 2: ",
		`print(1)`:                          "not JSON",
		`{"nbformat": 4, "cells": []} {}`:   "more follows",
		`[]`:                                "no nbformat",
		`{"nbformat": 3, "worksheets": []}`: "format 3",
		`{"nbformat": 4}`:                   "no list of cells",
		`{"nbformat": 4, "cells": [7]}`:     `cell_type "" in cell 1`,
		`{"nbformat": 4, "cells": [{"cell_type": "Code"}]}`: `cell_type "Code"`,
		"\n": "is empty",
		`{"nbformat": 4, "cells": [{"cell_type": "raw"}, {"cell_type": "code", "source": [1]}]}`: "source in cell 2",
		`{"nbformat": 4, "cells": [], "metadata": {"kernelspec": {"language": "R"}}}`:            `"R"`,
		`{"nbformat": 4, "cells": [], "metadata": {"kernelspec": {"name": "ir"}}}`:               `"ir"`,
		`{"nbformat": 4, "cells": [], "metadata": {"language_info": {"name": "julia"}}}`:         `"julia"`,
	} {
		if _, err := Parse([]byte(document)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error = %v, want %q in it", document, err, want)
		}
	}
}

func TestANotebookAsJupyterSavesItIsWrittenBackByteForByte(t *testing.T) {
	const saved = `{
 "cells": [
  {
   "attachments": {},
   "cell_type": "markdown",
   "source": [
    "<b>Größe</b> & \"more\"\r\n"
   ]
  }
 ],
 "metadata": {
  "unknown": [
   12345678901234567890,
   1.0,
   null
  ]
 },
 "nbformat": 4,
 "nbformat_minor": 5
}
`
	book, err := Parse([]byte(saved))
	if err != nil {
		t.Fatal(err)
	}
	if got, err := book.encode(); err != nil || got.String() != saved {
		t.Errorf("encode() = %s, %v", got, err)
	}
}
