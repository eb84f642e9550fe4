package api

import (
	"encoding/json"
	"time"
)

// DefaultKernel is the kernel of a cell that names none.
const DefaultKernel = "default"

// Cell is Python code for a sandbox's kernel.
type Cell struct {
	Content        string  `json:"content"`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" exclusiveMinimum:"0" maximum:"1000000000" doc:"30 by default."`
	CPUSeconds     float64 `json:"cpu_seconds,omitempty" exclusiveMinimum:"0" maximum:"1000000000" doc:"60 by default."`
	MaxOutputBytes int64   `json:"max_output_bytes,omitempty" minimum:"1" maximum:"33554432" doc:"For each stream; by default 64 KiB of stdout and 16 KiB of stderr."`
	Kernel         string  `json:"kernel,omitempty" doc:"Which of the sandbox's kernels runs it; default by default. A new name starts a new kernel. Not for a one-off cell."`
}

// CellRun is a cell for a new sandbox that ends with it.
type CellRun struct {
	Cell
	Sandbox Spec `json:"sandbox,omitzero"`
}

// CellResult is what a cell printed and how it ended.
type CellResult struct {
	Result       []string `json:"result" doc:"The lines of standard output."`
	Error        *string  `json:"error" doc:"Null, a traceback, or a sentence on how the cell ended or which limit it hit."`
	Stderr       string   `json:"stderr"`
	Truncated    bool     `json:"truncated" doc:"Whether any output was cut."`
	Outcome      Outcome  `json:"outcome" doc:"A cell that raised has exited too."`
	ExitCode     *int     `json:"exit_code" doc:"0 if the code ran to its end, 1 if it raised, or the status that it exited with. Null unless the outcome is exited."`
	Signal       *string  `json:"signal" doc:"The signal that killed the interpreter."`
	DeniedEgress []string `json:"denied_egress"`
	Cleanup      *Cleanup `json:"cleanup,omitempty" doc:"Only for a one-off cell whose sandbox has persist."`
}

// KernelResult is the result of a cell in a kernel.
type KernelResult struct {
	CellResult
	Outputs         []CellOutput     `json:"outputs" doc:"As a notebook stores them."`
	ExecutionCount  int              `json:"execution_count" doc:"The cell's number in its kernel, from 1; 0 if it never began."`
	KernelRestarted bool             `json:"kernel_restarted" doc:"Whether the variables of earlier cells were lost, before this cell or in it."`
	Displays        map[string][]int `json:"displays,omitempty" doc:"For each display id, its places in outputs, from 0. A later cell may update them."`
	DisplayUpdates  []CellOutput     `json:"display_updates,omitempty" doc:"The latest update_display_data for each display of an earlier cell."`
}

// Kernel is one of a sandbox's kernels. It exists from its first cell until it is ended.
type Kernel struct {
	Name           string    `json:"name"`
	Busy           bool      `json:"busy" doc:"Whether a cell runs or waits in it."`
	ExecutionCount int       `json:"execution_count" doc:"The number of its latest cell that has ended; 0 after a restart."`
	CreatedAt      time.Time `json:"created_at"`
}

// KernelList is all of a sandbox's kernels, by name.
type KernelList struct {
	Kernels []Kernel `json:"kernels"`
}

// OutputType says which fields of a [CellOutput] count.
type OutputType string

// The types of output. The last two are never among a result's outputs, which have them applied.
const (
	OutputStream        OutputType = "stream"              // Name, Text
	OutputExecuteResult OutputType = "execute_result"      // Data, Metadata, ExecutionCount
	OutputDisplayData   OutputType = "display_data"        // Data, Metadata
	OutputError         OutputType = "error"               // EName, EValue, Traceback
	OutputUpdate        OutputType = "update_display_data" // Data, Metadata, DisplayID
	OutputClear         OutputType = "clear_output"
)

// CellOutput is one output, in the shape of Jupyter's notebook format.
type CellOutput struct {
	OutputType     OutputType                 `json:"output_type"`
	Name           Stream                     `json:"name,omitempty"`
	Text           string                     `json:"text,omitempty"`
	Data           map[string]json.RawMessage `json:"data,omitzero" doc:"By media type. Binary types are in base64."`
	Metadata       map[string]json.RawMessage `json:"metadata,omitzero"`
	ExecutionCount int                        `json:"execution_count,omitempty"`
	EName          *string                    `json:"ename,omitempty"`
	EValue         *string                    `json:"evalue,omitempty"`
	Traceback      []string                   `json:"traceback,omitzero"`
	DisplayID      string                     `json:"display_id,omitempty" doc:"Only in a streamed line or an update: what an update refers to."`
}

// CellLine is one line of a kernel's streamed reply: an output, or the whole result or the Error that ends it.
type CellLine struct {
	Output *CellOutput   `json:"output,omitempty"`
	Result *KernelResult `json:"result,omitempty"`
	Error  *Error        `json:"error,omitempty"`
}
