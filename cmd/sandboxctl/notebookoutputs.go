package main

import (
	"regexp"
	"slices"

	"github.com/sandboxd/sandboxd/api"
)

// cutLines matches the end of a result's error, where a line names each output that was cut.
var cutLines = regexp.MustCompile(`(?m)(^(stdout was|stderr was|outputs were) truncated.*\n?){1,3}\z`)

// withCutsMarked adds an output that says what was cut, since a notebook has no other place for that.
func withCutsMarked(result api.KernelResult) api.KernelResult {
	if result.Truncated && result.Error != nil {
		note := api.CellOutput{OutputType: api.OutputStream, Name: api.Stderr, Text: "\n[" + cutLines.FindString(*result.Error) + "]\n"}
		result.Outputs = append(slices.Clip(result.Outputs), note)
	}
	return result
}
