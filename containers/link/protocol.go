// Package link is the protocol between the daemon and a sandbox's agent, and
// the daemon's client for it. It is not a public API.
//
// The link runs over any one byte stream, and opens with its [Version]. Each
// operation has a stream of its own, which starts with a [Request] frame. An
// engine may ask for a heartbeat, and for a second byte stream, the bypass,
// which makes uploads quicker.
// The daemon trusts nothing that the agent sends.
package link

import (
	"net/netip"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// Places and counts on which the container's settings and the agent agree.
const (
	// Dir is where the directory with the link's socket is mounted.
	Dir = "/.sandboxd/link"
	// SocketName is the socket's name in that directory.
	SocketName = "sock"
	// ProxyAddress is where the agent offers its HTTP proxy. The port lies
	// above the ephemeral range, so no outgoing connection can take it.
	ProxyAddress = "127.0.0.1:61080"
	// AgentThreads is how many threads the agent starts and then keeps.
	AgentThreads = 20
	// ArchiveWorkers is how many archives the agent packs or unpacks at once.
	ArchiveWorkers = 2
)

// Op names an operation.
type Op string

// The operations that the daemon starts, and what follows each request.
const (
	OpSetup  Op = "setup"  // reply Report
	OpUsage  Op = "usage"  // reply Usage
	OpExec   Op = "exec"   // reply Started, data and stderr, reply Exit; control frames go in
	OpStdin  Op = "stdin"  // data in; reply
	OpRead   Op = "read"   // reply the size; data out
	OpWrite  Op = "write"  // data in; reply api.Entry
	OpMkdir  Op = "mkdir"  // reply api.Entry
	OpMove   Op = "move"   // reply Moved
	OpWatch  Op = "watch"  // replies of Change
	OpRemove Op = "remove" // reply
	OpStat   Op = "stat"   // reply api.Entry
	OpList   Op = "list"   // replies of Page
	OpGlob   Op = "glob"   // replies of Page
	OpPack   Op = "pack"   // reply; data out; reply the skipped paths
	OpUnpack Op = "unpack" // data in; reply api.Unpacked
	OpDial   Op = "dial"   // reply; data both ways
	OpEgress Op = "egress" // reply, once the resolver and the proxy listen
	OpUser   Op = "user"   // reply User
	OpScrub  Op = "scrub"  // reply Evidence

	OpHold      Op = "hold"       // reply
	OpRelease   Op = "release"    // reply
	OpPackPlace Op = "pack place" // data out; reply
	OpRestore   Op = "restore"    // data in; reply the number of entries
)

// The operations that only an engine starts, on the agent of a pod. That agent also answers [OpMeasure].
const (
	OpReach Op = "reach" // reply whether each of Targets took a connection
	OpImage Op = "image" // reply Image
)

// The operations that the daemon starts on a meter.
const (
	OpCPU         Op = "cpu"         // reply a time.Duration
	OpMeasure     Op = "measure"     // reply DiskUse
	OpDescribe    Op = "describe"    // reply a HostProcess for each holder
	OpDifferences Op = "differences" // data out; reply the skipped paths
)

// The operations that the agent starts.
const (
	OpLookup  Op = "lookup"  // reply the ports that Host may be reached on
	OpConnect Op = "connect" // data both ways, meant for Host and Port
	OpProxy   Op = "proxy"   // data both ways, in the HTTP proxy protocol
)

// Request opens an operation. Op says which other fields count.
type Request struct {
	Op      Op       `json:"op"`
	Exec    *Exec    `json:"exec,omitempty"`
	Setup   Setup    `json:"setup,omitzero"`
	Metered *Metered `json:"metered,omitempty"`
	User    string   `json:"user,omitempty"`
	As      *User    `json:"as,omitempty"` // whose rights to use on files, if not the agent's own

	Number uint64 `json:"number,omitempty"` // of a command
	Close  bool   `json:"close,omitempty"`

	StopProcesses bool `json:"stop_processes,omitempty"`

	Path      string  `json:"path,omitempty"`    // absolute
	To        string  `json:"to,omitempty"`      // likewise
	Copy      bool    `json:"copy,omitempty"`    // a move goes by way of a copy
	Replace   bool    `json:"replace,omitempty"` // a restore empties the directory first
	Pattern   string  `json:"pattern,omitempty"`
	Beneath   string  `json:"beneath,omitempty"`
	MaxBytes  *int64  `json:"max_bytes,omitempty"`
	Mode      *uint32 `json:"mode,omitempty"`
	Recursive bool    `json:"recursive,omitempty"`
	FilesOnly bool    `json:"files_only,omitempty"`
	Sparse    bool    `json:"sparse,omitempty"` // a pack leaves holes out
	After     []byte  `json:"after,omitempty"`  // bytes, since a name need not be UTF-8
	Limit     int     `json:"limit,omitempty"`

	Host string `json:"host,omitempty"`
	Port uint16 `json:"port,omitempty"`

	Targets []netip.AddrPort `json:"targets,omitempty"`
}

// Exec describes a command. A zero Timeout or CPU sets no limit.
type Exec struct {
	Shell       []byte        `json:"shell,omitempty"`
	Argv        []string      `json:"argv,omitempty"`
	Env         []string      `json:"env"`
	Cwd         string        `json:"cwd"`
	Timeout     time.Duration `json:"timeout,omitempty"`
	CPU         time.Duration `json:"cpu,omitempty"`
	Stdin       bool          `json:"stdin,omitempty"` // else it reads /dev/null
	MergeStderr bool          `json:"merge_stderr,omitempty"`
	TTY         *Size         `json:"tty,omitempty"`
	As          *User         `json:"as,omitempty"` // nil for the agent's own user
}

// Size is a terminal's size.
type Size struct{ Rows, Cols uint16 }

// Control acts on a running command.
type Control struct {
	Cancel bool  `json:"cancel,omitempty"`
	Signal int   `json:"signal,omitempty"`
	Resize *Size `json:"resize,omitempty"`
	// AskCPU is answered by a control frame with the CPU time that the command has used.
	AskCPU bool `json:"ask_cpu,omitempty"`
}

// Counters are the cgroup's counts of limits that were hit.
type Counters struct{ OOMKills, PidsDenied int64 }

// Started is the first reply to an exec.
type Started struct {
	Number   uint64
	Pid      int
	Failure  string // why nothing was started, in which case only Exit follows
	NotFound bool   // whether the failure is that PATH has no such program
	Counters Counters
}

// Exit is the last reply to an exec.
type Exit struct {
	Code      int
	Signal    int         // zero if the process exited by itself
	Stopped   api.Outcome // set if the agent ended it: timed out, past its CPU time or cancelled
	Wall, CPU time.Duration
	PeakBytes int64
	Counters  Counters
	Survivors bool // some of its processes would not die
	Exhausted bool // files leave no memory to run anything in
	DiskFull  bool // it failed, and a hard quota has been reached
}

// Usage is the reply to OpUsage.
type Usage struct {
	api.SandboxUsage
	Counters Counters
}

// Page is a batch of entries. Next, on the last one, continues the listing.
type Page struct {
	Entries []api.Entry
	Last    bool
	Next    []byte
}

// Moved is the reply to OpMove.
type Moved struct {
	Entry api.Entry
	// NeedsCopy says that nothing was moved, since the two paths are on different filesystems.
	NeedsCopy bool
}
