package e2b

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

type cellText struct {
	Type      api.Stream `json:"type"`
	Text      string     `json:"text"`
	Timestamp int64      `json:"timestamp"` // in nanoseconds
}

type cellError struct {
	Type      string `json:"type"`
	Name      string `json:"name"`
	Value     string `json:"value"`
	Traceback string `json:"traceback"`
}

// execution turns a cell's outputs into lines. A failed write ends the context, which interrupts the cell.
type execution struct {
	lines  *pulse
	failed bool
}

func (e *execution) show(output api.CellOutput) {
	switch output.OutputType {
	case api.OutputStream:
		_ = e.lines.send(cellText{output.Name, output.Text, time.Now().UnixNano()})
	case api.OutputExecuteResult, api.OutputDisplayData:
		_ = e.lines.send(result(output))
	case api.OutputError:
		e.failed = true
		_ = e.lines.send(cellError{"error", *output.EName, *output.EValue, strings.Join(output.Traceback, "\n")})
	}
}

// result names an output's formats as the SDKs do. Those that they do not know go under extra.
func result(output api.CellOutput) object {
	names := map[string]string{
		"text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
		"image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg",
		"application/pdf": "pdf", "application/json": "json", "application/javascript": "javascript",
	}
	line := object{"type": "result", "is_main_result": output.OutputType == api.OutputExecuteResult}
	extra := map[string]json.RawMessage{}
	for mediaType, content := range output.Data {
		if name := names[mediaType]; name != "" {
			line[name] = content
		} else {
			extra[mediaType] = content
		}
	}
	if text, found := output.Data["text/plain"]; found {
		line["text"] = unquoted(text)
	}
	if len(extra) > 0 {
		line["extra"] = extra
	}
	return line
}

// unquoted takes Python's quotes off a string's value, as E2B does.
func unquoted(encoded json.RawMessage) any {
	var text string
	quoted := bytes.HasPrefix(encoded, []byte(`"'`)) || bytes.HasPrefix(encoded, []byte(`"\"`))
	if !quoted || json.Unmarshal(encoded, &text) != nil || len(text) < 2 || text[len(text)-1] != text[0] {
		return encoded
	}
	return text[1 : len(text)-1]
}

// finish says what the outputs have not: that some were cut, or that the cell was stopped with no exception.
func (e *execution) finish(ended api.KernelResult) error {
	if ended.Truncated {
		notice := fmt.Sprintf("\n[some output was left out: a cell may print %d bytes to each stream, and show 32 MiB]\n", cellOutputBytes)
		_ = e.lines.send(cellText{api.Stderr, notice, time.Now().UnixNano()})
	}
	if !e.failed && (ended.ExitCode == nil || *ended.ExitCode != 0) {
		_ = e.lines.send(cellError{"error", "ExecutionFailed", *cmp.Or(ended.Error, new(string(ended.Outcome))), ""})
	}
	_ = e.lines.send(object{"type": "number_of_executions", "execution_count": ended.ExecutionCount})
	return e.lines.send(object{"type": "end_of_execution"})
}
