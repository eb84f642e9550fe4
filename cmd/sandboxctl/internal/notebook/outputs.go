package notebook

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

// cutLines matches the end of a result's error, where a line names each output that was cut.
// It only picks the words to quote: the result's own flag says whether there was a cut.
var cutLines = regexp.MustCompile(`(?m)(^(stdout was|stderr was|outputs were) truncated.*\n?){1,3}\z`)

// withCutsMarked adds an output that says what was cut, since a notebook has no other place for that.
func withCutsMarked(result api.KernelResult) api.KernelResult {
	if result.Truncated && result.Error != nil {
		cuts := cmp.Or(cutLines.FindString(*result.Error), "the output was truncated")
		note := api.CellOutput{OutputType: api.OutputStream, Name: api.Stderr, Text: "\n[" + cuts + "]\n"}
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
			old := &(*s)[i]
			if old.DisplayID != "" && old.DisplayID == output.DisplayID {
				old.Data = output.Data
				old.Metadata = output.Metadata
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
		text.WriteString(output.Text)
		if output.Name != "" && i+1 < len(s) && s[i+1].Name == output.Name {
			continue
		}
		output.Text = text.String()
		output.DisplayID = ""
		result.Outputs = append(result.Outputs, output)
		text.Reset()
	}
	name := "Interrupted"
	value := "the run ended before this cell did"
	result.Outputs = append(result.Outputs, api.CellOutput{OutputType: api.OutputError, EName: &name, EValue: &value, Traceback: []string{name + ": " + value}})
	return result
}
