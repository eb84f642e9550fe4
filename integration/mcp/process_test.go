//go:build integration

package mcp_test

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func (s session) start(script string) (id int) {
	s.t.Helper()
	_, err := fmt.Sscanf(s.works("start_process", args{"command": script}).text, "started process %d", &id)
	rig.Check(s.t, err)
	return id
}

// awaitOutput reads a process until it gives exactly this text from offset on.
func (s session) awaitOutput(id, offset int, want string) {
	s.t.Helper()
	rig.Eventually(s.t, "the process gives "+want, func() bool {
		return s.works("read_process", args{"process_id": id, "offset": offset, "wait_seconds": 0.01}).text == want
	})
}

func TestBackgroundProcesses(t *testing.T) {
	t.Parallel()
	shared := connect(t, rig.Start(t, rig.Options{}), "mcp")
	shared.gives("list_processes", nil, "[no processes]")

	t.Run("input goes in, and output comes from an offset", func(t *testing.T) {
		s := shared.in(t)
		id := s.start(`echo ready >&2; while read -r word; do echo "got $word"; done; exit 3`)
		s.awaitOutput(id, 0, "ready\n[it is running; read on with offset 6]")
		s.works("write_process", args{"process_id": id, "input": "a\n"})
		s.awaitOutput(id, 6, "got a\n[it is running; read on with offset 12]")
		s.works("list_processes", nil, fmt.Sprintf("process %d has been running", id))
		s.works("write_process", args{"process_id": id, "input": "b\n", "close": true})
		s.gives("read_process", args{"process_id": id, "offset": 12, "wait_seconds": 600}, "got b\n[exit code 3]")
		s.works("list_processes", nil, fmt.Sprintf("process %d has ended with exit code 3", id))
		s.fails("write_process", args{"process_id": id, "input": "late"}, "conflict")
		s.fails("read_process", args{"process_id": 999, "wait_seconds": 600}, "not_found")
		s.fails("read_process", args{"process_id": id, "offset": -1}, "offset")
		s.fails("read_process", args{"process_id": id, "wait_seconds": 1e18}, "wait_seconds")
	})

	t.Run("a signal can be caught, and a stop ends the children too", func(t *testing.T) {
		s := shared.in(t)
		id := s.start(`trap 'echo caught' TERM; setsid sh -c 'echo $$ >child; echo up; exec sleep 600' & while :; do wait; done`)
		s.awaitOutput(id, 0, "up\n[it is running; read on with offset 3]")
		s.works("stop_process", args{"process_id": id, "signal": "SIGTERM"})
		s.awaitOutput(id, 3, "caught\n[it is running; read on with offset 10]")
		s.works("stop_process", args{"process_id": id}, "has ended (cancelled)")
		s.sh("while [ -e /proc/$(cat child) ]; do sleep 0.02; done")
		s.works("read_process", args{"process_id": id}, "up\ncaught\n", "cancelled")
	})

	t.Run("pages lose and split nothing, and dropped output is named", func(t *testing.T) {
		s := shared.in(t)
		id := s.start(`python3 -c 'print("€" * 30000, end="")'`)
		nextOffset := regexp.MustCompile(`up to offset 90000; read on with offset (\d+)\]$`)
		var read string
		for offset := 0; ; {
			page, notes, _ := strings.Cut(s.works("read_process", args{"process_id": id, "offset": offset, "wait_seconds": 600}).text, "\n")
			read += page
			match := nextOffset.FindStringSubmatch(notes)
			if match == nil {
				break
			}
			offset, _ = strconv.Atoi(match[1])
		}
		if read != strings.Repeat("€", 30000) {
			t.Errorf("the pages make %d bytes, and not the output's 90000", len(read))
		}
		flood := s.works("read_process", args{"process_id": s.start("seq 500000"), "wait_seconds": 600}, "were dropped", "up to offset 3388895")
		if len(flood.text) > 33<<10 {
			t.Errorf("a reply has %d bytes", len(flood.text))
		}
	})
}

func TestProgressGoesToAClientThatAsks(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var heard []*mcp.ProgressNotificationParams
	options := &mcp.ClientOptions{ProgressNotificationHandler: func(_ context.Context, note *mcp.ProgressNotificationClientRequest) {
		mu.Lock()
		defer mu.Unlock()
		heard = append(heard, note.Params)
	}}
	s := connectWith(t, rig.Start(t, rig.Options{}), options, "mcp")
	held := args{"command": "until [ -e go ]; do sleep 0.02; done"}
	var calls sync.WaitGroup
	calls.Go(func() { s.works("run_command", held) })
	calls.Go(func() {
		asking := &mcp.CallToolParams{Name: "run_command", Arguments: held}
		asking.SetProgressToken("mine")
		if result, err := s.CallTool(t.Context(), asking); err != nil || result.IsError {
			t.Errorf("the call gave %+v (%v)", result, err)
		}
	})
	rig.Eventually(t, "progress has come twice", func() bool {
		mu.Lock()
		defer mu.Unlock()
		return len(heard) >= 2
	})
	s.sh("touch go")
	calls.Wait()

	mu.Lock()
	defer mu.Unlock()
	for i, note := range heard {
		if note.ProgressToken != "mine" || i > 0 && note.Progress <= heard[i-1].Progress {
			t.Errorf("notification %d is %+v, want the caller's token and more progress", i, note)
		}
	}
}
