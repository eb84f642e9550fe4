package server

import (
	"net/http"

	"github.com/sandboxd/sandboxd/api"
)

// raw stands for a body that is not JSON: it is the media type.
type raw string

const (
	rawBytes raw = "application/octet-stream"
	rawTar   raw = "application/x-tar"
	rawText  raw = "text/plain"
	rawJSON  raw = "application/json"
)

// route is one operation. The table drives dispatch and the OpenAPI document alike.
// Its handler shows its access, by what it has the service find for the caller first.
type route struct {
	method, path string
	id, summary  string
	query        []param
	body         any // a value of the request's type, a raw, or nil
	status       int // of success; 200 if zero
	reply        any // likewise
	line         any // the type of each line, if the reply can stream
	handle       func(*call) error
	unknown      bool // the catch-all, or a foreign route: its query is not checked
	foreign      *Foreign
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
		as      = param{name: "user", kind: textParam, doc: "In a root sandbox, whose rights to use: a name or a uid, and optionally :GROUP."}
		offset  = param{name: "offset", kind: numberParam, doc: "Where to start, counting both streams."}
		pointer = param{name: "pointer", kind: textParam, doc: "local-snapshot://NAME or redis-archive://NAME.", required: true}
		user    = param{name: "user", kind: textParam, doc: "For admins: whose they are, by name or uid, or as key:NAME."}
		kernel  = param{name: "kernel", kind: textParam, doc: "The kernel's name; default by default."}
	)
	return []route{
		{method: "POST", path: "/v1/run", id: "run", summary: "Run a command in a new sandbox, and end that",
			body: api.Run{}, reply: api.Result{}, line: api.Line{}, handle: run},
		{method: "POST", path: "/v1/sandboxes", id: "create_sandbox", summary: "Create a sandbox",
			query: []param{{name: "tether", kind: booleanParam, doc: "Keep the reply open, and end the sandbox with the connection."},
				{name: "or_get", kind: booleanParam, doc: "If a live sandbox of yours has the name, answer 200 with that one."}},
			body: api.Spec{}, status: http.StatusCreated, reply: api.Sandbox{}, line: api.Sandbox{}, handle: createSandbox},
		{method: "GET", path: "/v1/sandboxes", id: "list_sandboxes", summary: "List sandboxes",
			query: paged(param{name: "label", kind: textsParam, doc: "KEY=VALUE, or KEY for any value. All must match."},
				param{name: "all", kind: booleanParam, doc: "Add those that have ended."},
				param{name: "user", kind: textParam, doc: "Only this user's, by name or uid, or as key:NAME."}),
			reply: api.SandboxList{}, handle: listSandboxes},
		{method: "GET", path: sandbox, id: "get_sandbox", summary: "Read a sandbox",
			reply: api.Sandbox{}, handle: onRecord(getSandbox)},
		{method: "PATCH", path: sandbox, id: "patch_sandbox", summary: "Replace labels, lifetime or network",
			body: api.Patch{}, reply: api.Sandbox{}, handle: onSandbox(patchSandbox)},
		{method: "DELETE", path: sandbox, id: "delete_sandbox", summary: "Destroy a sandbox",
			reply: api.Cleanup{}, handle: onRecord(deleteSandbox)},
		{method: "POST", path: sandbox + "/exec", id: "exec", summary: "Run a command",
			body: api.Command{}, reply: api.Result{}, line: api.Line{}, handle: onSandbox(exec)},
		{method: "POST", path: sandbox + "/claim", id: "claim", summary: "Become the one claimant",
			body: api.Claim{}, reply: api.Sandbox{}, handle: onSandbox(claim)},
		{method: "POST", path: sandbox + "/release", id: "release", summary: "Give up a claim",
			body: api.Release{}, reply: api.Sandbox{}, handle: onSandbox(release)},
		{method: "POST", path: sandbox + "/pause", id: "pause", summary: "Freeze a sandbox's processes",
			reply: api.Sandbox{}, handle: onSandbox(pause)},
		{method: "POST", path: sandbox + "/resume", id: "resume", summary: "Let a paused sandbox run on",
			reply: api.Sandbox{}, handle: onSandbox(resume)},
		{method: "POST", path: sandbox + "/fork", id: "fork", summary: "Create sandboxes that have this one's files",
			body: api.Fork{}, status: http.StatusCreated, reply: api.Forked{}, handle: onSandbox(fork)},
		{method: "GET", path: sandbox + "/attestation", id: "get_attestation", summary: "Read the policy and its checks",
			reply: api.Attestation{}, handle: onRecord(getAttestation)},

		{method: "POST", path: sandbox + "/processes", id: "start_process", summary: "Start a command in the background",
			body: api.ProcessSpec{}, status: http.StatusCreated, reply: api.Process{}, handle: onSandbox(startProcess)},
		{method: "GET", path: sandbox + "/processes", id: "list_processes", summary: "List background processes",
			query: paged(), reply: api.ProcessList{}, handle: onSandbox(listProcesses)},
		{method: "GET", path: process, id: "get_process", summary: "Read a process's state",
			reply: api.Process{}, handle: onProcess(getProcess)},
		{method: "DELETE", path: process, id: "cancel_process", summary: "Cancel a process, and wait for its end",
			reply: api.Process{}, handle: onProcess(cancelProcess)},
		{method: "GET", path: process + "/output", id: "process_output", summary: "Follow a process's output",
			query: []param{offset, {name: "follow", kind: booleanParam, doc: "True by default. If false, return what there is."}},
			line:  api.Line{}, handle: onProcess(processOutput)},
		{method: "GET", path: process + "/terminal", id: "process_terminal", summary: "Attach over a WebSocket",
			query: []param{offset}, status: http.StatusSwitchingProtocols, handle: onProcess(attachTerminal)},
		{method: "POST", path: process + "/signal", id: "signal_process", summary: "Signal a process",
			body: api.Signal{}, reply: api.Process{}, handle: onProcess(signalProcess)},
		{method: "POST", path: process + "/stdin", id: "write_stdin", summary: "Write to or close a process's input",
			body: api.Input{}, reply: api.Process{}, handle: onProcess(writeStdin)},
		{method: "PUT", path: process + "/stdin", id: "stream_stdin", summary: "Stream the body to a process's input",
			query: []param{{name: "close", kind: booleanParam, doc: "Close the input once the whole body has been written."}},
			body:  rawBytes, reply: api.Process{}, handle: onProcess(streamStdin)},
		{method: "GET", path: sandbox + "/ports/{port}", id: "dial_port", summary: "Upgrade to raw TCP, to a port in the sandbox",
			status: http.StatusSwitchingProtocols, handle: onSandbox(dialPort)},
		{method: "POST", path: sandbox + "/previews", id: "create_preview", summary: "Make a secret URL that leads to a port in the sandbox",
			body: api.PreviewSpec{}, status: http.StatusCreated, reply: api.Preview{}, handle: onSandbox(createPreview)},
		{method: "GET", path: sandbox + "/previews", id: "list_previews", summary: "List the sandbox's previews",
			reply: api.PreviewList{}, handle: onSandbox(listPreviews)},
		{method: "DELETE", path: sandbox + "/previews/{preview_id}", id: "delete_preview", summary: "Revoke a preview",
			status: http.StatusNoContent, handle: onSandbox(deletePreview)},

		{method: "GET", path: sandbox + "/files", id: "read_file", summary: "Read a file",
			query: []param{path, as, {name: "max_bytes", kind: numberParam, doc: "Refuse a larger file."},
				{name: "beneath", kind: textParam, doc: "Refuse a file whose real location is outside this directory."}},
			reply: rawBytes, handle: onFiles(readFile)},
		{method: "PUT", path: sandbox + "/files", id: "write_file", summary: "Write a file atomically",
			query: []param{path, as, {name: "mode", kind: textParam, doc: "Octal. By default a file keeps its mode, and a new one gets 0644."}},
			body:  rawBytes, reply: api.Entry{}, handle: onFiles(writeFile)},
		{method: "DELETE", path: sandbox + "/files", id: "delete_file", summary: "Delete a path",
			query:  []param{path, as, {name: "recursive", kind: booleanParam, doc: "Delete a directory with its contents."}},
			status: http.StatusNoContent, handle: onFiles(deleteFile)},
		{method: "POST", path: sandbox + "/move", id: "move", summary: "Give a path another name",
			query: []param{as}, body: api.Move{}, reply: api.Entry{}, handle: onFiles(move)},
		{method: "POST", path: sandbox + "/mkdir", id: "mkdir", summary: "Make a directory and its parents",
			query: []param{as}, body: api.Mkdir{}, reply: api.Entry{}, handle: onFiles(mkdir)},
		{method: "GET", path: sandbox + "/watch", id: "watch", summary: "Follow the changes in a directory",
			query: []param{dir, as, {name: "recursive", kind: booleanParam, doc: "In the directories below it too."}},
			line:  api.Change{}, handle: onFiles(watch)},
		{method: "GET", path: sandbox + "/stat", id: "stat", summary: "Describe a path",
			query: []param{path, as}, reply: api.Entry{}, handle: onFiles(stat)},
		{method: "GET", path: sandbox + "/list", id: "list_directory", summary: "List a directory",
			query: paged(dir, as), reply: api.EntryList{}, handle: onFiles(listDirectory)},
		{method: "GET", path: sandbox + "/glob", id: "glob", summary: "List a pattern's matches",
			query: paged(as, param{name: "pattern", kind: textParam, doc: "With *, ?, [], {} and **.", required: true}),
			reply: api.EntryList{}, handle: onFiles(glob)},
		{method: "GET", path: sandbox + "/archive", id: "get_archive", summary: "Read a directory's contents as tar",
			query: []param{dir, as}, reply: rawTar, handle: onFiles(getArchive)},
		{method: "PUT", path: sandbox + "/archive", id: "put_archive", summary: "Unpack a tar, plain or gzipped",
			query: []param{dir, as}, body: rawTar, reply: api.Unpacked{}, handle: onFiles(putArchive)},

		{method: "POST", path: sandbox + "/snapshots", id: "save_snapshot", summary: "Save a directory as a snapshot",
			query: []param{as}, body: api.SnapshotSpec{}, status: http.StatusCreated, reply: api.Snapshot{}, handle: onFiles(saveSnapshot)},
		{method: "GET", path: "/v1/snapshots", id: "list_snapshots", summary: "List snapshots",
			query: paged(user, param{name: "scheme", kind: textParam, doc: "Only local-snapshot, or only redis-archive."}),
			reply: api.SnapshotList{}, handle: onSnapshots(listSnapshots)},
		{method: "DELETE", path: "/v1/snapshots", id: "delete_snapshot", summary: "Delete a snapshot",
			query: []param{pointer, user}, status: http.StatusNoContent, handle: onSnapshots(deleteSnapshot)},
		{method: "GET", path: "/v1/snapshots/content", id: "get_snapshot", summary: "Read a snapshot as tar",
			query: []param{pointer, user}, reply: rawTar, handle: onSnapshots(getSnapshot)},
		{method: "PUT", path: "/v1/snapshots/content", id: "put_snapshot", summary: "Save a tar as a snapshot",
			query: []param{pointer, user}, body: rawTar, status: http.StatusCreated, reply: api.Snapshot{}, handle: onSnapshots(putSnapshot)},

		{method: "POST", path: sandbox + "/templates", id: "save_template", summary: "Save the whole filesystem as a template",
			body: api.TemplateSpec{}, status: http.StatusCreated, reply: api.Template{}, handle: onSandbox(saveTemplate)},
		{method: "GET", path: "/v1/templates", id: "list_templates", summary: "List templates",
			query: paged(user), reply: api.TemplateList{}, handle: onTemplates(listTemplates)},
		{method: "GET", path: "/v1/templates/{name}", id: "get_template", summary: "Read a template",
			query: []param{user}, reply: api.Template{}, handle: onTemplates(getTemplate)},
		{method: "DELETE", path: "/v1/templates/{name}", id: "delete_template", summary: "Delete a template",
			query: []param{user}, status: http.StatusNoContent, handle: onTemplates(deleteTemplate)},

		{method: "GET", path: "/v1/pulls", id: "list_pulls", summary: "List the pulls of images that the caller waits for",
			query: []param{{name: "image", kind: textParam, doc: "Only this image, in any spelling."}},
			reply: api.PullList{}, handle: listPulls},

		{method: "GET", path: "/v1/kinds", id: "list_kinds", summary: "List the kinds of job that the caller may submit",
			reply: api.KindList{}, handle: listKinds},
		{method: "POST", path: "/v1/jobs", id: "submit_job", summary: "Queue a job",
			body: api.JobSpec{}, status: http.StatusCreated, reply: api.Job{}, handle: submitJob},
		{method: "GET", path: "/v1/jobs", id: "list_jobs", summary: "List jobs, finished or not",
			query: paged(param{name: "label", kind: textsParam, doc: "KEY=VALUE, or KEY for any value. All must match."},
				param{name: "kind", kind: textParam, doc: "Only this kind's."},
				param{name: "state", kind: textParam, doc: "Only those in this state."},
				param{name: "user", kind: textParam, doc: "Only this user's, by name or uid, or as key:NAME."}),
			reply: api.JobList{}, handle: listJobs},
		{method: "GET", path: "/v1/jobs/{id}", id: "get_job", summary: "Read a job",
			reply: api.Job{}, handle: onJob(getJob)},
		{method: "GET", path: "/v1/jobs/{id}/log", id: "job_log", summary: "Read a job's output",
			query: []param{offset, {name: "follow", kind: booleanParam, doc: "Wait for more, until the job has finished."}},
			reply: rawBytes, handle: onJob(jobLog)},
		{method: "POST", path: "/v1/jobs/{id}/cancel", id: "cancel_job", summary: "Cancel a job, and wait for its end",
			reply: api.Job{}, handle: onJob(cancelJob)},

		{method: "GET", path: "/v1/events", id: "events", summary: "Read the event log",
			query: []param{{name: "since", kind: numberParam, doc: "Only events with a higher seq."},
				{name: "follow", kind: booleanParam, doc: "Wait for more."},
				{name: "limit", kind: numberParam, doc: "The most to return."},
				{name: "sandbox_id", kind: textParam, doc: "Only this sandbox's."},
				{name: "type", kind: textsParam, doc: "Only those of these types."}},
			line: api.Event{}, handle: events},
		{method: "POST", path: "/v1/drain", id: "drain", summary: "Refuse new sandboxes and jobs",
			reply: api.Drain{}, handle: drain},
		{method: "DELETE", path: "/v1/drain", id: "undrain", summary: "Take new sandboxes and jobs again",
			reply: api.Drain{}, handle: drain},
		{method: "GET", path: "/v1/info", id: "info", summary: "Describe the daemon",
			reply: api.Info{}, handle: info},
		{method: "GET", path: "/v1/health", id: "health", summary: "Check that the default profile can run; 503 if not",
			query: []param{{name: "trial", kind: booleanParam, doc: "Also start a new sandbox, and run a command in it."}},
			reply: api.Health{}, handle: health},
		{method: "GET", path: "/metrics", id: "metrics", summary: "Prometheus metrics",
			reply: rawText, handle: s.metrics},
		{method: "GET", path: "/openapi.json", id: "openapi", summary: "This document",
			reply: rawJSON, handle: s.openAPI},

		{method: "POST", path: "/v1/cells", id: "run_cell", summary: "Run Python in a new sandbox, and end that",
			body: api.CellRun{}, reply: api.CellResult{}, handle: runCell},
		{method: "POST", path: sandbox + "/cells", id: "kernel_cell", summary: "Run Python in one of the sandbox's kernels",
			body: api.Cell{}, reply: api.KernelResult{}, line: api.CellLine{}, handle: onSandbox(kernelCell)},
		{method: "POST", path: sandbox + "/kernel/interrupt", id: "interrupt_kernel", summary: "Interrupt the running cell",
			query: []param{kernel}, status: http.StatusNoContent, handle: onSandbox(interruptKernel)},
		{method: "POST", path: sandbox + "/kernel/restart", id: "restart_kernel", summary: "Restart a kernel, which loses its variables",
			query: []param{kernel}, status: http.StatusNoContent, handle: onSandbox(restartKernel)},
		{method: "GET", path: sandbox + "/kernels", id: "list_kernels", summary: "List the sandbox's kernels",
			reply: api.KernelList{}, handle: onSandbox(listKernels)},
		{method: "DELETE", path: sandbox + "/kernels/{name}", id: "delete_kernel", summary: "End a kernel, and free its place",
			status: http.StatusNoContent, handle: onSandbox(deleteKernel)},
	}
}
