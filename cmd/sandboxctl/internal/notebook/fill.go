package notebook

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
)

// fill stores a cell's result, and applies its updates to the displays of earlier cells.
func (n *Notebook) fill(cell codeCell, result api.KernelResult) error {
	updates, err := stored(result.DisplayUpdates)
	if err != nil {
		return err
	}
	for _, update := range updates {
		for _, output := range n.displays[at[string](update, "display_id")] {
			output["data"] = update["data"]
			output["metadata"] = update["metadata"]
		}
	}
	outputs, err := stored(result.Outputs)
	if err != nil {
		return err
	}
	for id, places := range result.Displays {
		for _, i := range places {
			n.displays[id] = append(n.displays[id], outputs[i])
		}
	}
	cell.fields["outputs"] = outputs
	if result.ExecutionCount > 0 {
		cell.fields["execution_count"] = result.ExecutionCount
	}
	return nil
}

// stored gives outputs with their text in lines, as Jupyter saves them, so that diffs stay small.
func stored(shown []api.CellOutput) ([]object, error) {
	var outputs []object
	encoded, err := json.Marshal(shown)
	if err != nil {
		return nil, err
	}
	if err := decodeJSON(encoded, &outputs); err != nil {
		return nil, err
	}
	split := func(fields object, key string) {
		if text, ok := fields[key].(string); ok && text != "" {
			fields[key] = slices.Collect(strings.Lines(text))
		}
	}
	for _, output := range outputs {
		split(output, "text")
		for mediaType := range at[object](output, "data") {
			if strings.HasPrefix(mediaType, "text/") {
				split(at[object](output, "data"), mediaType)
			}
		}
	}
	return outputs, nil
}
