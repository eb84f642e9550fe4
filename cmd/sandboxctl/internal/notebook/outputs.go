package notebook

import (
	"cmp"
	"maps"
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

// showsWidget says whether a cell shows a widget, whose later states travel on a comm that nobody reads.
func showsWidget(result api.KernelResult) bool {
	return slices.ContainsFunc(slices.Concat(result.Outputs, result.DisplayUpdates), func(output api.CellOutput) bool {
		return output.Data["application/vnd.jupyter.widget-view+json"] != nil
	})
}

// streamedOutputs is what a cell has shown so far, for when its result never comes.
type streamedOutputs struct {
	outputs []api.CellOutput
	updates map[string]api.CellOutput // the latest for each display id
}

func (s *streamedOutputs) add(output api.CellOutput) error {
	switch output.OutputType {
	case api.OutputClear:
		s.outputs = nil
	case api.OutputUpdate:
		s.updates[output.DisplayID] = output
		for i := range s.outputs {
			old := &s.outputs[i]
			if old.DisplayID != "" && old.DisplayID == output.DisplayID {
				old.Data = output.Data
				old.Metadata = output.Metadata
			}
		}
	default:
		s.outputs = append(s.outputs, output)
	}
	return nil
}

// interrupted gives the outputs as a notebook stores them, and then an error that says why they end.
func (s *streamedOutputs) interrupted() (result api.KernelResult) {
	result.DisplayUpdates = slices.Collect(maps.Values(s.updates))
	var text strings.Builder
	for i, output := range s.outputs {
		text.WriteString(output.Text)
		if output.Name != "" && i+1 < len(s.outputs) && s.outputs[i+1].Name == output.Name {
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
