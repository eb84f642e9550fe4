package main

import (
	"regexp"
	"slices"
	"strings"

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

// streamedOutputs is what a cell has shown so far, for when its result never comes.
type streamedOutputs []api.CellOutput

func (s *streamedOutputs) add(output api.CellOutput) error {
	switch output.OutputType {
	case api.OutputClear:
		*s = nil
	case api.OutputUpdate:
		for i := range *s {
			if old := &(*s)[i]; old.DisplayID != "" && old.DisplayID == output.DisplayID {
				old.Data, old.Metadata = output.Data, output.Metadata
			}
		}
	default:
		*s = append(*s, output)
	}
	return nil
}

// interrupted gives the outputs as a notebook stores them, and then an error that says why they end.
func (s streamedOutputs) interrupted() (result api.KernelResult) {
	var text strings.Builder
	for i, output := range s {
		if text.WriteString(output.Text); output.Name != "" && i+1 < len(s) && s[i+1].Name == output.Name {
			continue
		}
		output.Text, output.DisplayID = text.String(), ""
		result.Outputs = append(result.Outputs, output)
		text.Reset()
	}
	name, value := "Interrupted", "the run ended before this cell did"
	result.Outputs = append(result.Outputs, api.CellOutput{OutputType: api.OutputError, EName: &name, EValue: &value, Traceback: []string{name + ": " + value}})
	return result
}
