package cells

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
)

// What one cell may show, beside the text of its streams.
const (
	maxOutputs    = 10_000
	maxRichBytes  = 32 << 20
	maxMediaTypes = 64
	// outputOverhead is charged for each media type, which costs memory however short it is.
	outputOverhead = 128
	outputLimits   = "a cell may show 10000 outputs, of 16 MiB each and 32 MiB in all"
)

// richOutput is an output as the kernel sends it.
type richOutput struct {
	Type      api.OutputType `json:"type"`
	Data      bundle         `json:"data"`
	Metadata  bundle         `json:"metadata"`
	DisplayID string         `json:"display_id"`
	Wait      bool           `json:"wait"` // put off a clearing until the next output
	EName     string         `json:"ename"`
	EValue    string         `json:"evalue"`
	Traceback string         `json:"traceback"`
}

// bundle is an object with few keys, so that decoding takes no more memory than its text.
type bundle map[string]json.RawMessage

func (b *bundle) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return errors.New("not an object")
	}
	for *b = (bundle{}); decoder.More(); {
		var value json.RawMessage
		key, _ := decoder.Token()
		name, _ := key.(string)
		if err := decoder.Decode(&value); err != nil || len(*b) == maxMediaTypes {
			return errors.New("too many keys")
		}
		(*b)[name] = value
	}
	return nil
}

type entry struct {
	api.CellOutput
	text []byte // of a stream, which grows
	size int
}

// list is a bounded run of outputs, in which neighbouring text is joined.
type list struct {
	entries []entry
	size    int
}

func (l *list) add(output api.CellOutput, size int) (fits bool) {
	if last := len(l.entries) - 1; last >= 0 && output.Name != "" && l.entries[last].Name == output.Name {
		l.entries[last].text = append(l.entries[last].text, output.Text...)
		return true
	}
	if len(l.entries) == maxOutputs || l.size+size > maxRichBytes {
		return false
	}
	l.entries, l.size = append(l.entries, entry{output, []byte(output.Text), size}), l.size+size
	return true
}

func (l *list) outputs() []api.CellOutput {
	outputs := make([]api.CellOutput, len(l.entries))
	for i, e := range l.entries {
		outputs[i] = e.CellOutput
		outputs[i].Text = string(e.text)
	}
	return outputs
}

// outputs is what a kernel's cell shows. Adding never waits for a caller.
type outputs struct {
	shown    list
	displays map[string][]int // where each display id stands in shown
	clearing bool
	dropped  bool

	// unsent is for a caller that streams. One that falls too far behind misses some, until the result.
	mu     sync.Mutex
	unsent *list
	added  chan struct{}
}

func newOutputs() *outputs {
	return &outputs{displays: map[string][]int{}, added: make(chan struct{}, 1)}
}

func (o *outputs) drop() { o.dropped = true }

func (o *outputs) addText(name api.Stream, text string) {
	o.add(api.CellOutput{OutputType: api.OutputStream, Name: name, Text: text}, 0)
}

func (o *outputs) addError(name, value, traceback string) {
	output := api.CellOutput{OutputType: api.OutputError, EName: &name, EValue: &value, Traceback: strings.Split(traceback, "\n")}
	o.add(output, len(name)+len(value)+len(traceback)+16*len(output.Traceback))
}

func (o *outputs) addRich(message []byte, count int) {
	rich := richOutput{Data: bundle{}, Metadata: bundle{}}
	if !utf8.Valid(message) || json.Unmarshal(message, &rich) != nil {
		o.drop()
		return
	}
	output := api.CellOutput{OutputType: rich.Type, Data: rich.Data, Metadata: rich.Metadata, DisplayID: rich.DisplayID}
	size := len(message) + outputOverhead*(len(rich.Data)+len(rich.Metadata))
	switch {
	case rich.Type == api.OutputError && len(message) <= maxErrorBytes:
		o.addError(rich.EName, rich.EValue, rich.Traceback)
	case rich.Type == api.OutputExecuteResult:
		output.ExecutionCount = max(count, 1)
		o.add(output, size)
	case rich.Type == api.OutputDisplayData:
		o.add(output, size)
	case rich.Type == api.OutputUpdate:
		o.update(output, size)
	case rich.Type == api.OutputClear && rich.Wait:
		o.clearing = true
	case rich.Type == api.OutputClear:
		o.clear()
	default:
		o.drop()
	}
}

func (o *outputs) add(output api.CellOutput, size int) {
	if o.clearing {
		o.clear()
	}
	stored := output
	stored.DisplayID = "" // a notebook has no place for it
	if !o.shown.add(stored, size) {
		o.drop()
		return
	}
	if id := output.DisplayID; id != "" {
		o.displays[id] = append(o.displays[id], len(o.shown.entries)-1)
	}
	o.queue(output, size)
}

func (o *outputs) update(output api.CellOutput, size int) {
	for _, i := range o.displays[output.DisplayID] {
		if old := &o.shown.entries[i]; o.shown.size-old.size+size > maxRichBytes {
			o.drop()
		} else {
			o.shown.size += size - old.size
			old.Data, old.Metadata, old.size = output.Data, output.Metadata, size
		}
	}
	o.queue(output, size)
}

func (o *outputs) clear() {
	o.shown, o.displays, o.clearing = list{}, map[string][]int{}, false
	o.queue(api.CellOutput{OutputType: api.OutputClear}, 0)
}

func (o *outputs) queue(output api.CellOutput, size int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unsent == nil {
		return
	}
	o.unsent.add(output, size)
	select {
	case o.added <- struct{}{}:
	default:
	}
}

// takeUnsent returns what was added since its last call. The first call starts the gathering.
func (o *outputs) takeUnsent() []api.CellOutput {
	o.mu.Lock()
	taken := o.unsent
	o.unsent = new(list)
	o.mu.Unlock()
	if taken == nil {
		return nil
	}
	return taken.outputs()
}
