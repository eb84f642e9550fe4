package api

import "time"

// Keep says which part of an output that is past its cap is returned.
type Keep string

// The parts that can be kept.
const (
	KeepHead Keep = "head"
	KeepTail Keep = "tail"
	KeepEnds Keep = "ends"
)

// Command is one program to run. Set exactly one of Shell and Argv.
type Command struct {
	Shell          string            `json:"shell,omitempty" doc:"A script for bash, or for sh where the image has no bash."`
	Argv           []string          `json:"argv,omitempty"`
	Stdin          string            `json:"stdin,omitempty"`
	StdinBase64    []byte            `json:"stdin_base64,omitempty"`
	Env            map[string]string `json:"env,omitempty"`
	Cwd            string            `json:"cwd,omitempty"`
	TimeoutSeconds float64           `json:"timeout_seconds,omitempty" exclusiveMinimum:"0" maximum:"1000000000"`
	CPUSeconds     float64           `json:"cpu_seconds,omitempty" exclusiveMinimum:"0" maximum:"1000000000" doc:"For all of the command's processes together."`
	MaxOutputBytes int64             `json:"max_output_bytes,omitempty" minimum:"1" maximum:"33554432" doc:"For each stream; 1 MiB by default."`
	Keep           Keep              `json:"keep,omitempty" enum:"head,tail,ends"`
	MergeStderr    bool              `json:"merge_stderr,omitempty"`
	User           string            `json:"user,omitempty" maxLength:"256" doc:"In a root sandbox, any user of the image: a name or a uid, and optionally :GROUP."`
}

// Outcome is the cause of a command's ending.
type Outcome string

// The outcomes.
const (
	OutcomeExited      Outcome = "exited"
	OutcomeSignaled    Outcome = "signaled"
	OutcomeTimedOut    Outcome = "timed_out"
	OutcomeCPUExceeded Outcome = "cpu_exceeded"
	OutcomeOOMKilled   Outcome = "oom_killed"
	OutcomeCancelled   Outcome = "cancelled"
	OutcomeStartFailed Outcome = "start_failed"
	OutcomeSandboxLost Outcome = "sandbox_lost"
)

// The values of [Result.LimitsHit].
const (
	LimitMemory = "memory"
	LimitPids   = "pids"
	LimitDisk   = "disk"
)

// Result is how a command ended and what it wrote.
type Result struct {
	Outcome         Outcome  `json:"outcome"`
	ExitCode        *int     `json:"exit_code" doc:"Null unless the process exited by itself."`
	Signal          *string  `json:"signal"`
	Message         string   `json:"message"`
	Stdout          string   `json:"stdout"`
	StdoutBase64    []byte   `json:"stdout_base64,omitempty" doc:"The kept bytes, when they are not UTF-8."`
	StdoutBytes     int64    `json:"stdout_bytes" doc:"All that was written, kept or not."`
	StdoutTruncated bool     `json:"stdout_truncated"`
	Stderr          string   `json:"stderr"`
	StderrBase64    []byte   `json:"stderr_base64,omitempty"`
	StderrBytes     int64    `json:"stderr_bytes"`
	StderrTruncated bool     `json:"stderr_truncated"`
	Usage           Usage    `json:"usage"`
	LimitsHit       []string `json:"limits_hit"`
	DeniedEgress    []string `json:"denied_egress" doc:"host:port; port 0 stands for a refused name lookup."`
	SandboxID       string   `json:"sandbox_id"`
	SandboxAlive    bool     `json:"sandbox_alive"`

	// Only a run sets these.
	PolicyHash string     `json:"policy_hash,omitempty"`
	Cleanup    *Cleanup   `json:"cleanup,omitempty"`
	Artifacts  []Artifact `json:"artifacts,omitzero"`
}

// RawStdout returns the kept bytes of standard output exactly.
func (r *Result) RawStdout() []byte { return raw(r.Stdout, r.StdoutBase64) }

// RawStderr returns the kept bytes of standard error exactly.
func (r *Result) RawStderr() []byte { return raw(r.Stderr, r.StderrBase64) }

func raw(text string, exact []byte) []byte {
	if exact != nil {
		return exact
	}
	return []byte(text)
}

// Usage is what one command used.
type Usage struct {
	WallSeconds     float64 `json:"wall_seconds"`
	CPUSeconds      float64 `json:"cpu_seconds"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes" doc:"The peak resident size of its largest process."`
}

// Stream names one of a command's outputs.
type Stream string

// The streams.
const (
	Stdout Stream = "stdout"
	Stderr Stream = "stderr"
)

// Line is one line of a streamed reply: output, or the Result or Error that ends it.
type Line struct {
	Stream Stream  `json:"stream,omitempty"`
	Base64 []byte  `json:"base64,omitempty"`
	Offset *int64  `json:"offset,omitempty" doc:"For a process: where these bytes start in its output."`
	Result *Result `json:"result,omitempty"`
	Error  *Error  `json:"error,omitempty"`
}

// Run is a command for a new sandbox that ends with it.
type Run struct {
	Command
	Sandbox Spec     `json:"sandbox,omitzero"`
	Files   []File   `json:"files,omitempty" maxItems:"10000"`
	Collect []string `json:"collect,omitempty" maxItems:"100" doc:"Globs, relative to the working directory."`
}

// File is written before a run's command starts.
type File struct {
	Path          string `json:"path"`
	Content       string `json:"content,omitempty"`
	ContentBase64 []byte `json:"content_base64,omitempty"`
	Mode          string `json:"mode,omitempty"`
}

// Artifact is a file that a run collected, or the reason that it did not.
type Artifact struct {
	Path          string `json:"path"`
	Size          int64  `json:"size"`
	ContentBase64 []byte `json:"content_base64,omitzero"`
	Skipped       string `json:"skipped,omitempty"`
}

// ProcessSpec is a Command to start in the background.
type ProcessSpec struct {
	Command
	Tether bool   `json:"tether,omitempty" doc:"Tie the process to the first caller that follows its output: no output is dropped, and it is cancelled when that caller leaves."`
	TTY    bool   `json:"tty,omitempty"`
	Rows   uint16 `json:"rows,omitempty" doc:"Of the terminal; 24 by default."`
	Cols   uint16 `json:"cols,omitempty" doc:"Of the terminal; 80 by default."`
}

// ProcessState says whether a background process has ended.
type ProcessState string

// The states of a background process.
const (
	ProcessRunning ProcessState = "running"
	ProcessEnded   ProcessState = "ended"
)

// Process is a background command.
type Process struct {
	ID        string       `json:"id"`
	State     ProcessState `json:"state"`
	TTY       bool         `json:"tty"`
	StartedAt time.Time    `json:"started_at"`
	LimitsHit []string     `json:"limits_hit" doc:"What the sandbox has hit since the process started."`
	Result    *Result      `json:"result" required:"false" doc:"Null until it has ended."`
}

// ProcessList is one page of a sandbox's processes, oldest first.
type ProcessList struct {
	Processes  []Process `json:"processes"`
	NextCursor string    `json:"next_cursor,omitempty"`
}

// Signal is sent to a process's group. SIGKILL ends all that the command started.
type Signal struct {
	Signal string `json:"signal" maxLength:"16" doc:"A name, such as SIGTERM."`
}

// Input is written to a process's standard input.
type Input struct {
	Stdin       string `json:"stdin,omitempty"`
	StdinBase64 []byte `json:"stdin_base64,omitempty"`
	Close       bool   `json:"close,omitempty" doc:"End the input after writing."`
}

// The types of a [TerminalMessage].
const (
	TerminalResize = "resize" // from the caller, with Rows and Cols
	TerminalSignal = "signal" // from the caller, with Signal
	TerminalEOF    = "eof"    // from the caller: the end of input
	TerminalExit   = "exit"   // from the daemon, with Result
)

// TerminalMessage is a text frame on a terminal's WebSocket.
type TerminalMessage struct {
	Type   string  `json:"type"`
	Rows   uint16  `json:"rows,omitempty"`
	Cols   uint16  `json:"cols,omitempty"`
	Signal string  `json:"signal,omitempty"`
	Result *Result `json:"result,omitempty"`
}
