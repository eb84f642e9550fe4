package cells

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
)

const (
	defaultStdoutBytes = 64 << 10
	defaultStderrBytes = 16 << 10
	// maxErrorBytes is above what the Python side sends, which keeps a traceback's two ends.
	maxErrorBytes = 256 << 10
	// maxLines bounds a result's list, in which even an empty line takes memory.
	maxLines = 1 << 20
	// stringBytes is what each string in a list takes, beside its text.
	stringBytes = 16
)

func streamLimits(cell api.Cell) (stdout, stderr int64) {
	return cmp.Or(cell.MaxOutputBytes, defaultStdoutBytes), cmp.Or(cell.MaxOutputBytes, defaultStderrBytes)
}

// Bytes is the most that a cell's streams can take, with the link's stream for its code. A byte that is not UTF-8 becomes three.
func Bytes(cell api.Cell) int64 {
	stdout, stderr := streamLimits(cell)
	return link.StreamBytes + 3*(stdout+stderr) + stringBytes*min(stdout, maxLines)
}

// text keeps the head of a stream, as valid UTF-8.
type text struct {
	name           api.Stream
	limit, written int64
	newlines       int
	partial        []byte // the start of a character
	kept           strings.Builder
}

// add returns what data adds to the text.
func (t *text) add(data []byte) string {
	before := t.written
	t.written += int64(len(data))
	data = data[:min(int64(len(data)), max(t.limit-before, 0))]
	for i, b := range data {
		if b != '\n' {
			continue
		}
		if t.newlines++; t.newlines == maxLines {
			data, t.limit = data[:i+1], before+int64(i+1)
			break
		}
	}
	data = slices.Concat(t.partial, data)
	whole := commands.WithoutPartialEnd(data)
	t.partial = slices.Clone(data[len(whole):])
	return t.keep(whole)
}

// end returns the last of the text. A character that the cut spoiled is dropped whole.
func (t *text) end() string {
	if t.truncated() {
		return ""
	}
	return t.keep(t.partial)
}

func (t *text) keep(data []byte) string {
	valid := strings.ToValidUTF8(string(data), "\uFFFD")
	t.kept.WriteString(valid)
	return valid
}

func (t *text) truncated() bool { return t.written > t.limit }

func (t *text) lines() []string {
	lines := make([]string, 0, t.newlines+1)
	for line := range strings.Lines(t.kept.String()) {
		lines = append(lines, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
	}
	return lines
}

// transcript gathers what an interpreter says during one cell. Apart from its
// channels and outputs, it may be read only once it hears no more.
type transcript struct {
	stdout, stderr text
	outputs        *outputs // nil for a one-off cell
	count          int
	failure        string // the traceback, if the cell raised
	report         report

	begun, done chan struct{}
	// Whether the cell's part of each pipe has ended.
	reported, flushed bool
}

// report is a kernel's last word on a cell.
type report struct {
	Error string    `json:"error"`
	Usage api.Usage `json:"usage"`
}

// newTranscript takes nil outputs for a one-off cell.
func newTranscript(cell api.Cell, shown *outputs) *transcript {
	stdout, stderr := streamLimits(cell)
	return &transcript{
		stdout:  text{name: api.Stdout, limit: stdout},
		stderr:  text{name: api.Stderr, limit: stderr},
		outputs: shown,
		begun:   make(chan struct{}), done: make(chan struct{}),
	}
}

// hear is a listener.
func (t *transcript) hear(k kind, data []byte) {
	switch {
	case isClosed(t.done):
	case k == kindStdout:
		t.show(&t.stdout, t.stdout.add(data))
	case k == kindStderr:
		t.show(&t.stderr, t.stderr.add(data))
	case k == kindBegun && !isClosed(t.begun):
		count, _ := strconv.ParseUint(string(data), 10, 31)
		t.count = int(count)
		close(t.begun)
	case k == kindTraceback:
		t.failure = strings.ToValidUTF8(string(data[:min(len(data), maxErrorBytes)]), "\uFFFD")
	case t.outputs == nil:
	case k == kindOutput:
		t.outputs.addRich(data, t.count)
	case k == kindOversize:
		t.outputs.drop()
	case k == kindDone:
		if len(data) > maxErrorBytes || json.Unmarshal(data, &t.report) != nil {
			t.report = report{Error: "the kernel's report on the cell is damaged"}
		}
		t.failure, t.reported = t.report.Error, true
	case k == kindFlushed:
		t.flushed = true
	}
	if t.reported && t.flushed && !isClosed(t.done) {
		close(t.done)
	}
}

func (t *transcript) show(stream *text, added string) {
	if t.outputs != nil && added != "" {
		t.outputs.addText(stream.name, stream.kept.String(), len(added))
	}
}

// result puts the output together with how the cell ended.
func (t *transcript) result(ending api.Result) api.CellResult {
	var cuts []string
	for _, stream := range []*text{&t.stdout, &t.stderr} {
		if t.show(stream, stream.end()); stream.truncated() {
			cuts = append(cuts, fmt.Sprintf("%s was truncated to the first %d of its %d bytes", stream.name, stream.limit, stream.written))
		}
	}
	if t.outputs != nil && t.outputs.dropped != "" {
		cuts = append(cuts, "outputs were truncated: "+t.outputs.dropped)
	}
	result := api.CellResult{
		Result: t.stdout.lines(), Stderr: t.stderr.kept.String(), Truncated: len(cuts) > 0,
		Outcome: ending.Outcome, ExitCode: ending.ExitCode, Signal: ending.Signal, DeniedEgress: ending.DeniedEgress,
	}
	reason := ending.Message
	if ending.Outcome == api.OutcomeExited && reason == "" {
		if reason = strings.TrimRight(t.failure, "\n"); reason == "" && *ending.ExitCode != 0 {
			reason = fmt.Sprintf("exited with status %d", *ending.ExitCode)
		}
	}
	if message := strings.Trim(reason+"\n"+strings.Join(cuts, "\n"), "\n"); message != "" {
		result.Error = &message
	}
	return result
}
