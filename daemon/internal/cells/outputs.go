package cells

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

// What one cell may show, beside the text of its streams.
const (
	maxOutputs    = 10_000
	maxRichBytes  = 32 << 20
	maxMediaTypes = 64
	// outputOverhead is charged for each media type, which costs memory however short it is.
	outputOverhead = 128
	outputLimits   = "a cell may show 10000 outputs, of 16 MiB each and 32 MiB in all"
	// maxHeldBytes is for the outputs that are shown, those that wait for a caller, and those on their way to it.
	maxHeldBytes = 3 * maxRichBytes
)

// richOutput is an output as the kernel sends it.
type richOutput struct {
	Type      api.OutputType `json:"type"`
	Data      bundle         `json:"data"`
	Metadata  bundle         `json:"metadata"`
	DisplayID string         `json:"display_id"`
	Wait      bool           `json:"wait"`    // put off a clearing until the next output
	Earlier   bool           `json:"earlier"` // an update is for a display of an earlier cell too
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
	from, to int // a stream's part of its whole text
	size     int
}

// list is a bounded run of outputs, in which neighbouring text is joined.
type list struct {
	entries []entry
	size    int
	// texts has each stream's whole text so far, which shares the transcript's memory.
	texts map[api.Stream]string
}

// add takes a stream's entry with the whole text so far as its Text.
func (l *list) add(e entry) (fits bool) {
	if e.Name != "" {
		if l.texts == nil {
			l.texts = map[api.Stream]string{}
		}
		l.texts[e.Name], e.Text = e.Text, ""
		if last := len(l.entries) - 1; last >= 0 && l.entries[last].Name == e.Name {
			l.entries[last].to = e.to
			return true
		}
	}
	if len(l.entries) == maxOutputs || l.size+e.size > maxRichBytes {
		return false
	}
	l.entries, l.size = append(l.entries, e), l.size+e.size
	return true
}

func (l *list) outputs() []api.CellOutput {
	outputs := make([]api.CellOutput, len(l.entries))
	for i, e := range l.entries {
		outputs[i] = e.CellOutput
		outputs[i].Text = l.texts[e.Name][e.from:e.to]
	}
	return outputs
}

// outputs is what a kernel's cell shows. Adding never waits for a caller.
type outputs struct {
	shown    list
	displays map[string][]int // where each display id stands in shown
	// earlier has the latest update of each display of earlier cells. They count towards shown's size.
	earlier  map[string]entry
	clearing bool
	dropped  string // why some are missing

	reserve  fair.Reserve
	reserved int

	// unsent is for a caller that streams. One that falls too far behind misses some, until the result.
	mu     sync.Mutex
	unsent *list
	added  chan struct{}
}

func newOutputs(reserve fair.Reserve) *outputs {
	return &outputs{reserve: reserve, displays: map[string][]int{}, earlier: map[string]entry{}, added: make(chan struct{}, 1)}
}

func (o *outputs) drop() { o.dropped = outputLimits }

// afford reserves outputs as they come: few cells show much, and the most for each would leave room for few cells.
func (o *outputs) afford(size int) bool {
	size = min(size, maxHeldBytes-o.reserved)
	if size > 0 && o.reserve(int64(size)) != nil {
		o.dropped = "your other requests take the memory that the daemon buffers for you"
		return false
	}
	o.reserved += size
	return true
}

// addText shows the last bytes of a stream's whole text.
func (o *outputs) addText(name api.Stream, whole string, last int) {
	o.add(entry{CellOutput: api.CellOutput{OutputType: api.OutputStream, Name: name, Text: whole}, from: len(whole) - last, to: len(whole)})
}

func (o *outputs) addError(name, value, traceback string) {
	output := api.CellOutput{OutputType: api.OutputError, EName: &name, EValue: &value, Traceback: strings.Split(traceback, "\n")}
	o.add(entry{CellOutput: output, size: len(name) + len(value) + len(traceback) + stringBytes*len(output.Traceback)})
}

func (o *outputs) addRich(message []byte, count int) {
	rich := richOutput{Data: bundle{}, Metadata: bundle{}}
	if !utf8.Valid(message) || json.Unmarshal(message, &rich) != nil {
		o.drop()
		return
	}
	output := entry{
		CellOutput: api.CellOutput{OutputType: rich.Type, Data: rich.Data, Metadata: rich.Metadata, DisplayID: rich.DisplayID},
		size:       len(message) + outputOverhead*(len(rich.Data)+len(rich.Metadata)),
	}
	switch {
	case rich.Type == api.OutputError && len(message) <= maxErrorBytes:
		o.addError(rich.EName, rich.EValue, rich.Traceback)
	case rich.Type == api.OutputExecuteResult:
		output.ExecutionCount = max(count, 1)
		o.add(output)
	case rich.Type == api.OutputDisplayData:
		o.add(output)
	case rich.Type == api.OutputUpdate:
		o.update(output, rich.Earlier)
	case rich.Type == api.OutputClear && rich.Wait:
		o.clearing = true
	case rich.Type == api.OutputClear:
		o.clear()
	default:
		o.drop()
	}
}

func (o *outputs) add(output entry) {
	if !o.afford(output.size) {
		return
	}
	if o.clearing {
		o.clear()
	}
	stored := output
	stored.DisplayID = "" // a notebook has no place for it
	if !o.shown.add(stored) {
		o.drop()
		return
	}
	if id := output.DisplayID; id != "" {
		o.displays[id] = append(o.displays[id], len(o.shown.entries)-1)
	}
	o.queue(output)
}

func (o *outputs) update(output entry, earlier bool) {
	size := output.size
	if !o.afford(size) {
		return
	}
	for _, i := range o.displays[output.DisplayID] {
		if old := &o.shown.entries[i]; o.shown.size-old.size+size > maxRichBytes {
			o.drop()
		} else {
			o.shown.size += size - old.size
			old.Data, old.Metadata, old.size = output.Data, output.Metadata, size
		}
	}
	if earlier {
		o.updateEarlier(output)
	}
	o.queue(output)
}

func (o *outputs) updateEarlier(update entry) {
	old, known := o.earlier[update.DisplayID]
	growth := update.size - old.size
	if o.shown.size+growth > maxRichBytes || !known && len(o.earlier) == maxOutputs {
		o.drop()
		return
	}
	o.shown.size += growth
	o.earlier[update.DisplayID] = update
}

// fill gives a result the outputs, and what its caller needs to keep those of earlier cells up to date.
func (o *outputs) fill(result *api.KernelResult) {
	result.Outputs = o.shown.outputs()
	result.Displays = o.displays
	for _, id := range slices.Sorted(maps.Keys(o.earlier)) {
		result.DisplayUpdates = append(result.DisplayUpdates, o.earlier[id].CellOutput)
	}
}

func (o *outputs) clear() {
	for _, cleared := range o.shown.entries {
		o.shown.size -= cleared.size
	}
	o.shown = list{size: o.shown.size}
	o.displays = map[string][]int{}
	o.clearing = false
	o.queue(entry{CellOutput: api.CellOutput{OutputType: api.OutputClear}})
}

func (o *outputs) queue(output entry) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unsent == nil {
		return
	}
	o.unsent.add(output)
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
