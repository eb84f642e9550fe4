package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
)

// access says who may use a route. The zero value admits nobody.
type access int

const (
	anyCaller      access = iota + 1 // the handler passes the caller on, and gets only what it sees
	sandboxOwner                     // whoever sees the sandbox that {id} names, unless it runs a job
	sandboxWatcher                   // likewise, but a job's too: the route reads its record, or ends it
	jobOwner                         // whoever sees the job that {id} names
	snapshotOwner                    // the caller, or the user that an admin names
	admin
)

// raw stands for a body that is not JSON: it is the media type.
type raw string

const (
	rawBytes raw = "application/octet-stream"
	rawTar   raw = "application/x-tar"
	rawText  raw = "text/plain"
	rawJSON  raw = "application/json"
)

// route is one operation. The table drives dispatch, access and the OpenAPI document alike.
type route struct {
	method, path string
	access       access
	id, summary  string
	query        []param
	body         any // a value of the request's type, a raw, or nil
	status       int // of success; 200 if zero
	reply        any // likewise
	line         any // the type of each line, if the reply can stream
	handle       func(*call) error
	unknown      bool // the catch-all
}

func paged(params ...param) []param {
	return append(params, param{name: "limit", kind: numberParam, doc: "The most to return."},
		param{name: "cursor", kind: textParam, doc: "The last page's next_cursor."})
}

func (s *Server) routes() []route {
	const (
		sandbox = "/v1/sandboxes/{id}"
		process = sandbox + "/processes/{process_id}"
	)
	var (
		path    = param{name: "path", kind: textParam, doc: "Absolute, or relative to the working directory.", required: true}
		dir     = param{name: "path", kind: textParam, doc: "A directory; the working directory by default."}
		offset  = param{name: "offset", kind: numberParam, doc: "Where to start, counting both streams."}
		pointer = param{name: "pointer", kind: textParam, doc: "local-snapshot://NAME or redis-archive://NAME.", required: true}
		user    = param{name: "user", kind: textParam, doc: "For admins: whose snapshots, by name or uid."}
	)
	routes := []route{
		{method: "POST", path: "/v1/run", access: anyCaller, id: "run", summary: "Run a command in a new sandbox, and end that",
			body: api.Run{}, reply: api.Result{}, line: api.Line{}, handle: s.run},
		{method: "POST", path: "/v1/sandboxes", access: anyCaller, id: "create_sandbox", summary: "Create a sandbox",
			query: []param{{name: "tether", kind: booleanParam, doc: "Keep the reply open, and end the sandbox with the connection."}},
			body:  api.Spec{}, status: http.StatusCreated, reply: api.Sandbox{}, line: api.Sandbox{}, handle: s.createSandbox},
		{method: "GET", path: "/v1/sandboxes", access: anyCaller, id: "list_sandboxes", summary: "List sandboxes",
			query: paged(param{name: "label", kind: textsParam, doc: "KEY=VALUE, or KEY for any value. All must match."},
				param{name: "all", kind: booleanParam, doc: "Add those that have ended."},
				param{name: "user", kind: textParam, doc: "Only this user's, by name or uid."}),
			reply: api.SandboxList{}, handle: s.listSandboxes},
		{method: "GET", path: sandbox, access: sandboxWatcher, id: "get_sandbox", summary: "Read a sandbox",
			reply: api.Sandbox{}, handle: getSandbox},
		{method: "PATCH", path: sandbox, access: sandboxOwner, id: "patch_sandbox", summary: "Replace labels, lifetime or network",
			body: api.Patch{}, reply: api.Sandbox{}, handle: patchSandbox},
		{method: "DELETE", path: sandbox, access: sandboxWatcher, id: "delete_sandbox", summary: "Destroy a sandbox",
			reply: api.Cleanup{}, handle: deleteSandbox},
		{method: "POST", path: sandbox + "/exec", access: sandboxOwner, id: "exec", summary: "Run a command",
			body: api.Command{}, reply: api.Result{}, line: api.Line{}, handle: exec},
		{method: "POST", path: sandbox + "/claim", access: sandboxOwner, id: "claim", summary: "Become the one claimant",
			body: api.Claim{}, reply: api.Sandbox{}, handle: claim},
		{method: "POST", path: sandbox + "/release", access: sandboxOwner, id: "release", summary: "Give up a claim",
			body: api.Release{}, reply: api.Sandbox{}, handle: release},
		{method: "GET", path: sandbox + "/attestation", access: sandboxWatcher, id: "get_attestation", summary: "Read the policy and its checks",
			reply: api.Attestation{}, handle: getAttestation},

		{method: "POST", path: sandbox + "/processes", access: sandboxOwner, id: "start_process", summary: "Start a command in the background",
			body: api.ProcessSpec{}, status: http.StatusCreated, reply: api.Process{}, handle: s.startProcess},
		{method: "GET", path: sandbox + "/processes", access: sandboxOwner, id: "list_processes", summary: "List background processes",
			query: paged(), reply: api.ProcessList{}, handle: s.listProcesses},
		{method: "GET", path: process, access: sandboxOwner, id: "get_process", summary: "Read a process's state",
			reply: api.Process{}, handle: s.onProcess(getProcess)},
		{method: "DELETE", path: process, access: sandboxOwner, id: "cancel_process", summary: "Cancel a process, and wait for its end",
			reply: api.Process{}, handle: s.onProcess(cancelProcess)},
		{method: "GET", path: process + "/output", access: sandboxOwner, id: "process_output", summary: "Follow a process's output",
			query: []param{offset, {name: "follow", kind: booleanParam, doc: "True by default. If false, return what there is."}},
			line:  api.Line{}, handle: s.onProcess(processOutput)},
		{method: "GET", path: process + "/terminal", access: sandboxOwner, id: "process_terminal", summary: "Attach over a WebSocket",
			query: []param{offset}, status: http.StatusSwitchingProtocols, handle: s.onProcess(terminal)},
		{method: "POST", path: process + "/signal", access: sandboxOwner, id: "signal_process", summary: "Signal a process",
			body: api.Signal{}, reply: api.Process{}, handle: s.onProcess(signalProcess)},
		{method: "POST", path: process + "/stdin", access: sandboxOwner, id: "write_stdin", summary: "Write to or close a process's input",
			body: api.Input{}, reply: api.Process{}, handle: s.onProcess(writeStdin)},
		{method: "GET", path: sandbox + "/ports/{port}", access: sandboxOwner, id: "dial_port", summary: "Upgrade to raw TCP, to a port in the sandbox",
			status: http.StatusSwitchingProtocols, handle: dialPort},

		{method: "GET", path: sandbox + "/files", access: sandboxOwner, id: "read_file", summary: "Read a file",
			query: []param{path, {name: "max_bytes", kind: numberParam, doc: "Refuse a larger file."},
				{name: "beneath", kind: textParam, doc: "Refuse a file whose real location is outside this directory."}},
			reply: rawBytes, handle: onFiles(readFile)},
		{method: "PUT", path: sandbox + "/files", access: sandboxOwner, id: "write_file", summary: "Write a file atomically",
			query: []param{path, {name: "mode", kind: textParam, doc: "Octal. By default a file keeps its mode, and a new one gets 0644."}},
			body:  rawBytes, reply: api.Entry{}, handle: onFiles(writeFile)},
		{method: "DELETE", path: sandbox + "/files", access: sandboxOwner, id: "delete_file", summary: "Delete a path",
			query:  []param{path, {name: "recursive", kind: booleanParam, doc: "Delete a directory with its contents."}},
			status: http.StatusNoContent, handle: onFiles(deleteFile)},
		{method: "GET", path: sandbox + "/stat", access: sandboxOwner, id: "stat", summary: "Describe a path",
			query: []param{path}, reply: api.Entry{}, handle: onFiles(stat)},
		{method: "GET", path: sandbox + "/list", access: sandboxOwner, id: "list_directory", summary: "List a directory",
			query: paged(dir), reply: api.EntryList{}, handle: onFiles(listDirectory)},
		{method: "GET", path: sandbox + "/glob", access: sandboxOwner, id: "glob", summary: "List a pattern's matches",
			query: paged(param{name: "pattern", kind: textParam, doc: "With *, ?, [], {} and **.", required: true}),
			reply: api.EntryList{}, handle: onFiles(glob)},
		{method: "GET", path: sandbox + "/archive", access: sandboxOwner, id: "get_archive", summary: "Read a directory's contents as tar",
			query: []param{dir}, reply: rawTar, handle: onFiles(getArchive)},
		{method: "PUT", path: sandbox + "/archive", access: sandboxOwner, id: "put_archive", summary: "Unpack a tar, plain or gzipped",
			query: []param{dir}, body: rawTar, reply: api.Unpacked{}, handle: onFiles(putArchive)},

		{method: "POST", path: sandbox + "/snapshots", access: sandboxOwner, id: "save_snapshot", summary: "Save a directory as a snapshot",
			body: api.SnapshotSpec{}, status: http.StatusCreated, reply: api.Snapshot{}, handle: onFiles(s.saveSnapshot)},
		{method: "GET", path: "/v1/snapshots", access: snapshotOwner, id: "list_snapshots", summary: "List snapshots",
			query: paged(user, param{name: "scheme", kind: textParam, doc: "Only local-snapshot, or only redis-archive."}),
			reply: api.SnapshotList{}, handle: s.listSnapshots},
		{method: "DELETE", path: "/v1/snapshots", access: snapshotOwner, id: "delete_snapshot", summary: "Delete a snapshot",
			query: []param{pointer, user}, status: http.StatusNoContent, handle: s.deleteSnapshot},
		{method: "GET", path: "/v1/snapshots/content", access: snapshotOwner, id: "get_snapshot", summary: "Read a snapshot as tar",
			query: []param{pointer, user}, reply: rawTar, handle: s.getSnapshot},
		{method: "PUT", path: "/v1/snapshots/content", access: snapshotOwner, id: "put_snapshot", summary: "Save a tar as a snapshot",
			query: []param{pointer, user}, body: rawTar, status: http.StatusCreated, reply: api.Snapshot{}, handle: s.putSnapshot},

		{method: "GET", path: "/v1/kinds", access: anyCaller, id: "list_kinds", summary: "List the kinds of job that the caller may submit",
			reply: api.KindList{}, handle: s.listKinds},
		{method: "POST", path: "/v1/jobs", access: anyCaller, id: "submit_job", summary: "Queue a job",
			body: api.JobSpec{}, status: http.StatusCreated, reply: api.Job{}, handle: s.submitJob},
		{method: "GET", path: "/v1/jobs", access: anyCaller, id: "list_jobs", summary: "List jobs, finished or not",
			query: paged(param{name: "label", kind: textsParam, doc: "KEY=VALUE, or KEY for any value. All must match."},
				param{name: "kind", kind: textParam, doc: "Only this kind's."},
				param{name: "state", kind: textParam, doc: "Only those in this state."},
				param{name: "user", kind: textParam, doc: "Only this user's, by name or uid."}),
			reply: api.JobList{}, handle: s.listJobs},
		{method: "GET", path: "/v1/jobs/{id}", access: jobOwner, id: "get_job", summary: "Read a job",
			reply: api.Job{}, handle: s.getJob},
		{method: "GET", path: "/v1/jobs/{id}/log", access: jobOwner, id: "job_log", summary: "Read a job's output",
			query: []param{offset, {name: "follow", kind: booleanParam, doc: "Wait for more, until the job has finished."}},
			reply: rawBytes, handle: s.jobLog},
		{method: "POST", path: "/v1/jobs/{id}/cancel", access: jobOwner, id: "cancel_job", summary: "Cancel a job, and wait for its end",
			reply: api.Job{}, handle: s.cancelJob},

		{method: "GET", path: "/v1/events", access: anyCaller, id: "events", summary: "Read the event log",
			query: []param{{name: "since", kind: numberParam, doc: "Only events with a higher seq."},
				{name: "follow", kind: booleanParam, doc: "Wait for more."},
				{name: "limit", kind: numberParam, doc: "The most to return."},
				{name: "sandbox_id", kind: textParam, doc: "Only this sandbox's."}},
			line: api.Event{}, handle: s.events},
		{method: "POST", path: "/v1/drain", access: admin, id: "drain", summary: "Refuse new sandboxes and jobs",
			reply: api.Drain{}, handle: s.drain},
		{method: "DELETE", path: "/v1/drain", access: admin, id: "undrain", summary: "Take new sandboxes and jobs again",
			reply: api.Drain{}, handle: s.drain},
		{method: "GET", path: "/v1/info", access: anyCaller, id: "info", summary: "Describe the daemon",
			reply: api.Info{}, handle: s.info},
		{method: "GET", path: "/v1/health", access: anyCaller, id: "health", summary: "Check that the default profile can run; 503 if not",
			query: []param{{name: "trial", kind: booleanParam, doc: "Also start a new sandbox, and run a command in it."}},
			reply: api.Health{}, handle: s.health},
		{method: "GET", path: "/metrics", access: anyCaller, id: "metrics", summary: "Prometheus metrics",
			reply: rawText, handle: s.metrics},
		{method: "GET", path: "/openapi.json", access: anyCaller, id: "openapi", summary: "This document",
			reply: rawJSON, handle: func(c *call) error { return c.reply(http.StatusOK, s.openAPI, nil) }},
	}
	return append(routes, s.cellRoutes()...)
}
