package api

import "time"

// EntryType is the kind of a directory entry.
type EntryType string

// The entry types.
const (
	EntryFile      EntryType = "file"
	EntryDirectory EntryType = "directory"
	EntrySymlink   EntryType = "symlink"
	EntryOther     EntryType = "other"
)

// Entry describes a path itself: a symbolic link is not followed.
type Entry struct {
	Name       string    `json:"name"`
	Path       string    `json:"path"`
	Type       EntryType `json:"type"`
	Size       int64     `json:"size"`
	Mode       string    `json:"mode"`
	ModifiedAt time.Time `json:"modified_at"`
	Target     string    `json:"target,omitempty"`
}

// EntryList is one page of entries, in the order of their paths.
type EntryList struct {
	Entries    []Entry `json:"entries"`
	NextCursor string  `json:"next_cursor,omitempty"`
}

// Move asks to give a path another name.
type Move struct {
	From string `json:"from"`
	To   string `json:"to" doc:"The whole new path. Its parents are made, and a file that is there is replaced."`
}

// Mkdir asks for a directory and its parents.
type Mkdir struct {
	Path string `json:"path"`
	Mode string `json:"mode,omitempty" doc:"Octal, for the directory itself if it is new; 0755 by default."`
}

// ChangeType says what has happened to a watched path.
type ChangeType string

// The types of change.
const (
	ChangeReady       ChangeType = "ready" // the first line: from now on, changes are reported
	ChangeCreated     ChangeType = "created"
	ChangeWritten     ChangeType = "written"
	ChangeRemoved     ChangeType = "removed"
	ChangeRenamed     ChangeType = "renamed" // the old path; the new one is created
	ChangeModeChanged ChangeType = "mode_changed"
	ChangeOverflow    ChangeType = "overflow" // changes were missed, so list the directory again
)

// Change is one line of a watch, or the Error that ends it.
type Change struct {
	Type  ChangeType `json:"type,omitempty"`
	Path  string     `json:"path,omitempty" doc:"Absolute."`
	Error *Error     `json:"error,omitempty"`
}

// Unpacked reports on an archive that was unpacked in a sandbox.
type Unpacked struct {
	Entries int64    `json:"entries"`
	Skipped []string `json:"skipped" doc:"Devices and other entries that cannot be made."`
}

// SnapshotSpec asks to save a sandbox's directory.
type SnapshotSpec struct {
	Pointer string `json:"pointer" doc:"local-snapshot://NAME or redis-archive://NAME."`
	Path    string `json:"path,omitempty" doc:"The working directory by default."`
}

// Snapshot describes a saved directory.
type Snapshot struct {
	Pointer   string    `json:"pointer"`
	Digest    string    `json:"digest" doc:"Of the stored, compressed bytes."`
	SizeBytes int64     `json:"size_bytes" doc:"As stored, and as counted against the quota."`
	CreatedAt time.Time `json:"created_at"`
	Skipped   []string  `json:"skipped" doc:"Sockets and other entries that tar cannot hold."`
	User      string    `json:"user"`
	Tenant    string    `json:"tenant"`
}

// SnapshotList is one page of snapshots.
type SnapshotList struct {
	Snapshots  []Snapshot `json:"snapshots"`
	NextCursor string     `json:"next_cursor,omitempty"`
}
