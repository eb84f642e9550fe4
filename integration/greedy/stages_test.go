//go:build integration

package greedy_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	mostOutput = 32 << 20
	// In JSON a NUL takes six bytes, and what is not UTF-8 is sent twice.
	loudest = `head -c 32M /dev/zero; yes "$(printf '\377')" | head -c 32M >&2`
	lines   = "Accept: " + api.NDJSON + "\r\n"
	pointer = "?pointer=local-snapshot://big"
)

// worstCase is a flood that provokes a route's largest reply, or its longest stay.
type worstCase struct {
	route, query string
	flood
	// keeps says that the daemon rightly holds more afterwards.
	keeps bool
}

// stage is the cases that need the same things made first. They run in order, on a daemon of their own.
type stage struct {
	name        string
	budgetBytes int64
	prepare     func(*scene)
	cases       []worstCase
}

func mostLabels() map[string]string {
	labels := map[string]string{}
	for i := range 256 {
		labels[fmt.Sprint(i)] = strings.Repeat("\x01", 250)
	}
	return labels
}

func reads(route, query string) worstCase {
	return worstCase{route: route, query: query, flood: flood{count: 64, answer: 200}}
}

func posts(route string, count int, body any, answer int) worstCase {
	return worstCase{route: route, flood: flood{count: count, body: asJSON(body), answer: answer}}
}

func answers(route, query string, answer int) worstCase {
	return worstCase{route: route, query: query, flood: flood{count: 64, answer: answer}}
}

// trickles sends the start of an upload, and no more.
func trickles(route, query, start string) worstCase {
	return worstCase{route: route, query: query, flood: flood{count: 200, body: start, owed: 1 << 30, waits: true}}
}

func (c worstCase) with(header string) worstCase {
	c.header = header
	return c
}

func (c worstCase) kept() worstCase {
	c.keeps = true
	return c
}

func (c worstCase) times(count int) worstCase {
	c.count = count
	return c
}

func (s *scene) start(script string) {
	process, err := s.greedy.StartProcess(s.Context(), s.box.ID, api.ProcessSpec{Command: api.Command{Shell: script, MaxOutputBytes: mostOutput}})
	rig.Check(s, err)
	s.processID = process.ID
}

// gzippedTarStart makes the daemon set up a decompressor, and wait inside a file.
func gzippedTarStart() string {
	var start bytes.Buffer
	zipped := gzip.NewWriter(&start)
	_ = tar.NewWriter(zipped).WriteHeader(&tar.Header{Name: "a", Size: 1 << 20, Mode: 0o644})
	_ = zipped.Flush()
	return start.String()
}

func stages() []stage {
	return []stage{commandStage(), processStage(), fileStage(), recordStage(), cellStage()}
}

func commandStage() stage {
	loud := api.Command{Shell: loudest, MaxOutputBytes: mostOutput}
	endless := api.Command{Shell: "cat /dev/zero"}
	artifact := api.Run{Command: api.Command{Shell: "head -c 32M /dev/zero >a"}, Collect: []string{"a"}}
	return stage{"commands", usualBudget, func(*scene) {}, []worstCase{
		posts("run", 8, api.Run{Command: loud}, 200),
		posts("run", 30, artifact, 200),
		posts("exec", 16, loud, 200),
		posts("exec", 64, endless, 200).with(lines),
		posts("exec", 8, api.Command{Shell: "sleep 1000", Stdin: strings.Repeat("x", 31<<20)}, 200).with(lines),
		posts("create_preview", 64, api.PreviewSpec{Port: 8000}, 429),
		reads("list_previews", ""),
		answers("delete_preview", "", 404),
		posts("start_process", 16, api.ProcessSpec{Command: loud}, 201).kept(),
	}}
}

func processStage() stage {
	const (
		webSocket = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
		port      = "Connection: Upgrade\r\nUpgrade: " + api.PortUpgrade + "\r\n"
		server    = `import socket, threading
zeros = bytes(64 << 20)
server = socket.create_server(("", 8000))
open("/tmp/listening", "w")
while True: threading.Thread(target=server.accept()[0].sendall, args=(zeros,)).start()`
	)
	blocked := posts("write_stdin", 8, api.Input{Stdin: strings.Repeat("x", 31<<20)}, 0)
	blocked.waits = true
	return stage{"processes", usualBudget, func(s *scene) {
		s.box.Exec(api.Command{Shell: `python3 -c "$CODE" >/dev/null 2>&1 &`, Env: map[string]string{"CODE": server}})
		s.start(loudest + "; touch /tmp/written; sleep 1000")
		s.box.Out("until [ -e /tmp/written -a -e /tmp/listening ]; do sleep 0.05; done")
	}, []worstCase{
		answers("dial_port", "", 101).with(port),
		blocked,
		trickles("stream_stdin", "", strings.Repeat("x", 100<<10)),
		posts("signal_process", 64, api.Signal{Signal: "CONT"}, 200),
		reads("process_output", "").times(500),
		answers("process_terminal", "", 101).with(webSocket).times(200),
		reads("cancel_process", ""),
		reads("get_process", "").times(500),
		reads("list_processes", ""),
	}}
}

func fileStage() stage {
	const fill = `head -c 32M /dev/urandom >big; mkdir many
python3 -c 'for i in range(30000): open("many/" + str(i).ljust(25, "\1").ljust(250, "x"), "w")'`
	return stage{"files", usualBudget, func(s *scene) { s.box.Out(fill) }, []worstCase{
		reads("read_file", "?path=big").times(250),
		trickles("write_file", "?path=new", strings.Repeat("x", 100<<10)),
		reads("stat", "?path=big"),
		reads("list_directory", "?path=many&limit=100000").times(16),
		reads("glob", "?pattern=many/*&limit=100000").times(16),
		answers("delete_file", "?path=many&recursive=true", 204).times(1),
		{route: "get_archive", flood: flood{count: 200, waits: true}},
		trickles("put_archive", "", gzippedTarStart()),
		posts("save_snapshot", 6, api.SnapshotSpec{Pointer: "local-snapshot://big"}, 201),
		reads("get_snapshot", pointer).times(200),
		trickles("put_snapshot", pointer, gzippedTarStart()),
		reads("list_snapshots", ""),
		answers("delete_snapshot", pointer, 204),
		posts("mkdir", 64, api.Mkdir{Path: "made"}, 200),
		posts("move", 64, api.Move{From: "big", To: "/tmp/big"}, 200),
		reads("watch", "?recursive=true").times(250),
		posts("save_template", 16, api.TemplateSpec{Name: "big"}, 201),
		reads("list_templates", "?limit=10000"),
		reads("get_template", ""),
		answers("delete_template", "", 204),
		posts("fork", 16, api.Fork{Count: 256, Sandbox: api.Spec{Labels: mostLabels()}}, 429),
		posts("fork", 4, api.Fork{Count: 1}, 201).kept(),
		reads("pause", ""),
		reads("resume", ""),
	}}
}

// fillRecords leaves more than a page of ended sandboxes and of jobs, with the largest labels.
func (s *scene) fillRecords() {
	job := api.JobSpec{Kind: "noise", Name: s.box.ID, Labels: mostLabels()} // so one id serves both kinds of route
	_, err := s.greedy.SubmitJob(s.Context(), job)
	rig.Check(s, err)
	_, err = s.greedy.WaitJob(s.Context(), job.Name, io.Discard)
	rig.Check(s, err)

	s.docker.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			http.Error(w, "no", http.StatusBadRequest)
			return
		}
		engine.ServeHTTP(w, r)
	})
	job.Name = ""
	for range 140 {
		_, err := s.greedy.SubmitJob(s.Context(), job)
		rig.Check(s, err)
		_, err = s.greedy.Create(s.Context(), api.Spec{Labels: job.Labels})
		rig.WantError(s, err, api.CodeEngineUnavailable)
	}
	rig.Eventually(s, "the jobs have failed", func() bool {
		_, queued := s.daemon.Raw("GET", "/v1/jobs?state=queued&limit=1", "")
		return !strings.Contains(queued, `"id"`)
	})
	s.docker.Use(nil)
}

func recordStage() stage {
	spec := api.Spec{Labels: mostLabels(), Env: map[string]string{"A": strings.Repeat("x", 120<<10)}}
	tether := posts("create_sandbox", 8, spec, 201)
	tether.query = "?tether=true"
	input := json.RawMessage(asJSON(strings.Repeat("x", 4<<20-2)))
	// The peak includes some 100 MiB of these records' files, which the kernel has cached and the daemon maps.
	return stage{"records", 2 * usualBudget, (*scene).fillRecords, []worstCase{
		reads("list_sandboxes", "?all=true&limit=10000").times(80),
		reads("list_jobs", "?limit=10000").times(80),
		reads("get_job", "").times(500),
		reads("job_log", "").times(500),
		reads("cancel_job", ""),
		reads("list_kinds", ""),
		reads("list_pulls", "?image="+strings.Repeat("a/", 500)+"a"),
		reads("events", "?follow=true").times(600),
		tether,
		reads("get_sandbox", "").times(500),
		posts("patch_sandbox", 64, api.Patch{Labels: mostLabels()}, 200),
		posts("claim", 64, api.Claim{Owner: "me", Claimant: "me"}, 200),
		posts("release", 64, api.Release{Claimant: "me"}, 200),
		reads("get_attestation", ""),
		reads("delete_sandbox", ""),
		answers("drain", "", 403),
		answers("undrain", "", 403),
		reads("info", ""),
		reads("health", ""),
		reads("metrics", "").times(500),
		reads("openapi", "").times(500),
		posts("submit_job", 100, api.JobSpec{Kind: "noise", Input: input}, 201).kept(),
	}}
}

func cellStage() stage {
	const (
		prints   = `import sys; print("\0\n" * (4 << 20)); sys.stderr.write("\0" * (16 << 20))`
		displays = `for _ in range(3): display({"text/plain": "x" * (15 << 20)}, raw=True)`
	)
	printing := api.Cell{Content: prints, MaxOutputBytes: 16 << 20, TimeoutSeconds: 300}
	return stage{"cells", usualBudget, func(*scene) {}, []worstCase{
		posts("run_cell", 8, api.CellRun{Cell: printing}, 200),
		posts("kernel_cell", 8, printing, 200),
		posts("kernel_cell", 8, api.Cell{Content: displays, TimeoutSeconds: 300}, 200),
		answers("interrupt_kernel", "", 204),
		answers("restart_kernel", "", 204),
		posts("kernel_cell", 8, api.Cell{Kernel: "big", TimeoutSeconds: 300}, 200),
		reads("list_kernels", ""),
		answers("delete_kernel", "", 204),
	}}
}
