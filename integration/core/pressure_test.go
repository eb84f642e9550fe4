//go:build integration

package core_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestLargestReplyCostsAFewTimesItsCap(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})

	// JSON writes a NUL as six bytes.
	result := box.Exec(api.Command{Shell: `head -c 8M /dev/zero`, MaxOutputBytes: 8 << 20})

	if result.Stdout != strings.Repeat("\x00", 8<<20) || result.StdoutTruncated {
		t.Errorf("kept %d bytes (truncated: %v), want all 8 MiB", len(result.Stdout), result.StdoutTruncated)
	}
	d.WantSmall()
}

func TestOutputCapsCountAgainstTheCallersBuffers(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	start := func() error {
		_, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{Shell: "sleep 600", MaxOutputBytes: 32 << 20}})
		return err
	}
	for range 20 {
		rig.Check(t, start())
	}

	rig.WantError(t, start(), api.CodeQuotaExceeded, "max_output_bytes")

	_, err := d.CancelProcess(t.Context(), box.ID, "1")
	rig.Check(t, err)
	rig.Eventually(t, "there is room again", func() bool { return start() == nil })
}

func TestEveryCommandThatStartsGetsItsInput(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{Limits: api.Limits{Pids: 1024}})
	const count = 160 // more than half of what one sandbox may have under way

	// None reads before all have started.
	box.Out(`exec 3>.gate; flock 3; (until set -- *; [ $# = ` + fmt.Sprint(count) + ` ]; do sleep 0.05; done) >/dev/null 2>&1 &`)

	var callers sync.WaitGroup
	for range count {
		callers.Go(func() {
			result, err := d.Exec(t.Context(), box.ID, api.Command{Shell: `: >$$; flock -s .gate true; wc -c`, StdinBase64: make([]byte, 200_000)})
			if err != nil || result.Stdout != "200000\n" {
				t.Errorf("Exec() = %s %q, %v", result.Outcome, result.Stdout, err)
			}
		})
	}
	callers.Wait()
}

func TestAbandonedWritesToAProcessDoNotPileUp(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	box.Out("mkfifo gate")
	process, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{Shell: `head -c1 >/dev/null; touch begun; cat gate; wc -c`}})
	rig.Check(t, err)
	first, giveUp := context.WithCancel(t.Context())
	go func() { _ = d.WriteStdin(first, box.ID, process.ID, api.Input{StdinBase64: make([]byte, 200_000)}) }()
	box.Out(`until [ -e begun ]; do sleep 0.01; done`)
	giveUp()
	for range 5 {
		conn, err := net.Dial("unix", d.SocketPath)
		rig.Check(t, err)
		_, err = fmt.Fprintf(conn, "POST /v1/sandboxes/%s/processes/%s/stdin HTTP/1.1\r\nHost: x\r\nContent-Length: 13\r\n\r\n"+`{"stdin":"x"}`, box.ID, process.ID)
		rig.Check(t, errors.Join(err, conn.Close()))
	}
	rig.Eventually(t, "the daemon has seen each caller leave", func() bool {
		_, metrics := d.Raw("GET", "/metrics", "")
		return strings.Contains(metrics, `route="write_stdin",status="0"} 6`)
	})

	box.Out(": >gate")
	rig.Check(t, d.WriteStdin(t.Context(), box.ID, process.ID, api.Input{Close: true}))

	var counted strings.Builder
	if _, err = d.Follow(t.Context(), box.ID, process.ID, &counted, io.Discard); err != nil || counted.String() != "199999\n" {
		t.Errorf("the process read %q more bytes (error: %v), want only the rest of the write that had begun", &counted, err)
	}
}

func TestFollowerIsToldOfOutputThatItMissed(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{})
	process, err := d.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{Shell: `head -c 5000000 /dev/zero; echo last >&2`}})
	rig.Check(t, err)
	rig.Eventually(t, "the process has ended", func() bool {
		process, err = d.Process(t.Context(), box.ID, process.ID)
		return err == nil && process.State == api.ProcessEnded
	})

	result, err := d.Follow(t.Context(), box.ID, process.ID, io.Discard, io.Discard)

	if rig.Check(t, err); !result.StdoutTruncated || result.StderrTruncated {
		t.Errorf("truncated = %v and %v, want stdout alone", result.StdoutTruncated, result.StderrTruncated)
	}
}

func TestTetherEndsEvenAfterAStrayByte(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	conn, err := net.Dial("unix", d.SocketPath)
	rig.Check(t, err)
	_, err = fmt.Fprint(conn, "POST /v1/sandboxes?tether=true HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n{}")
	rig.Check(t, err)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	rig.Check(t, err)
	var sandbox api.Sandbox
	if rig.Check(t, json.NewDecoder(reply.Body).Decode(&sandbox)); sandbox.State != api.StateRunning {
		t.Fatalf("sandbox = %+v", sandbox)
	}

	_, err = fmt.Fprint(conn, "\r\n")
	rig.Check(t, err)
	rig.Check(t, conn.Close())

	d.AwaitNoContainers()
}
