package main

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// commandForRoute has a command line that reaches each operation of the API. DIR is an empty directory, and CELL a file.
func commandForRoute() map[string]string {
	return map[string]string{
		"info": "info", "health": "doctor", "metrics": "metrics", "openapi": "openapi", "events": "events", "list_pulls": "pulls",
		"drain": "drain", "undrain": "drain --cancel",

		"run": "run true", "create_sandbox": "create", "list_sandboxes": "ls", "get_sandbox": "inspect box",
		"patch_sandbox": "update box --ttl 1h", "delete_sandbox": "rm box", "get_attestation": "attest box",
		"exec": "exec box true", "fork": "fork box", "pause": "pause box", "resume": "resume box",
		"claim": "claim --owner me box task", "release": "release box task", "dial_port": "forward box 0:80",
		"create_preview": "preview create box 80", "list_previews": "preview ls box", "delete_preview": "preview rm box p",

		"read_file": "file cat box:a", "write_file": "cp CELL box:a", "delete_file": "file rm box:a", "stat": "file stat box:a",
		"list_directory": "file ls box:", "glob": "file glob box:*", "move": "mv box:a box:b", "mkdir": "mkdir box:a", "watch": "watch box:",
		"get_archive": "cp box:a DIR", "put_archive": "cp DIR box:",

		"start_process": "process start box true", "list_processes": "process ls box", "get_process": "process inspect box 1",
		"process_output": "process logs box 1", "write_stdin": "process start box cat", "stream_stdin": "process input box 1",
		"process_terminal": "process attach box 1",
		"signal_process":   "process signal box 1 TERM", "cancel_process": "process stop box 1",

		"run_cell": "cell CELL", "kernel_cell": "cell --in box CELL", "list_kernels": "kernel ls box",
		"interrupt_kernel": "kernel interrupt box", "restart_kernel": "kernel restart box", "delete_kernel": "kernel rm box a",

		"save_snapshot": "snapshot save box: p", "put_snapshot": "snapshot save DIR p", "list_snapshots": "snapshot ls",
		"get_snapshot": "snapshot export p DIR", "delete_snapshot": "snapshot rm p",
		"save_template": "template save box t", "list_templates": "template ls", "get_template": "template inspect t", "delete_template": "template rm t",

		"submit_job": "job submit k", "list_jobs": "job ls", "get_job": "job inspect j", "job_log": "job logs j",
		"cancel_job": "job cancel j", "list_kinds": "job kinds",
	}
}

func TestEveryRouteIsReachedByACommand(t *testing.T) {
	document, err := os.ReadFile("../../docs/openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	var described struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	if err := json.Unmarshal(document, &described); err != nil || len(described.Paths) == 0 {
		t.Fatalf("the document has no paths (%v)", err)
	}
	for path, methods := range described.Paths {
		for method, operation := range methods {
			t.Run(operation.OperationID, func(t *testing.T) {
				route := strings.ToUpper(method) + " " + path
				line, found := commandForRoute()[operation.OperationID]
				if !found {
					t.Fatalf("no command is named for %s", route)
				}
				wantRequest(t, line, route)
			})
		}
	}
}

// wantRequest runs a command line against a daemon that agrees to everything, until it asks for the route.
func wantRequest(t *testing.T, line, route string) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var reached atomic.Bool
	daemon := http.NewServeMux()
	daemon.HandleFunc(route, func(http.ResponseWriter, *http.Request) {
		reached.Store(true)
		stop()
	})
	daemon.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/events" { // their end would say that the sandbox has ended
			<-r.Context().Done()
			return
		}
		_, _ = io.WriteString(w, `{"id": "1", "state": "running", "type": "directory", "tty": true}`)
	})
	words := strings.Fields(line)
	for i, word := range words {
		words[i] = cmp.Or(map[string]string{"DIR": t.TempDir(), "CELL": "routes_test.go"}[word], word)
	}
	root := newCommand()
	root.SetArgs(append([]string{"--socket", serveOnSocket(t, daemon)}, words...))
	root.SetIn(strings.NewReader(""))
	root.SetOut(caller{t})
	root.SetErr(io.Discard)
	if err := root.ExecuteContext(ctx); !reached.Load() {
		t.Errorf("`sandboxctl %s` never asked for %s (%v)", line, route, err)
	}
}

// caller is a standard output that connects to the port that forward announces.
type caller struct{ t *testing.T }

func (c caller) Write(printed []byte) (int, error) {
	if address, _, found := strings.Cut(string(printed), " -> "); found {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return 0, err
		}
		c.t.Cleanup(func() { _ = conn.Close() })
	}
	return len(printed), nil
}
