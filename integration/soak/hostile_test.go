//go:build integration

package soak_test

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
)

const (
	hostileTenant = "hostile"
	// roundLength is how long the hostile tenant keeps a sandbox, and leaves its replies unread.
	roundLength = 5 * time.Second
)

// hostile is a tenant who floods, trickles and never reads, under the same uid as some of the others.
// No answer to it is checked. What counts is that the others' stay right.
type hostile struct {
	*client.Client
	socket string

	refused, trickled, unread atomic.Int64
}

// misbehave keeps up each abuse until ctx ends, starting it again after a fault.
func (h *hostile) misbehave(ctx context.Context) {
	var abuses sync.WaitGroup
	defer abuses.Wait()
	keepUp := func(abuse func()) {
		abuses.Go(func() {
			for ctx.Err() == nil {
				abuse()
				idle(ctx, 100*time.Millisecond)
			}
		})
	}
	keepUp(func() { h.floodWithRefusals(ctx) })
	keepUp(func() { h.abuseSandbox(ctx) })
	for i := range 6 { // more than may save at once
		keepUp(func() {
			h.trickle(ctx, fmt.Sprint("PUT /v1/snapshots/content?pointer=local-snapshot://slow", i), tarHead())
		})
		keepUp(func() { h.trickle(ctx, "POST /v1/run", `{"shell":"`) })
	}
}

func idle(ctx context.Context, length time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(length):
	}
}

// lookups asks the sandbox's own resolver for unlisted names, old and new.
const lookups = `
import itertools, socket
for i in itertools.count():
    try: socket.getaddrinfo(f"n{i % 2 * i}.test.", 80, socket.AF_INET)
    except OSError: pass`

func (h *hostile) abuseSandbox(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	var abuses sync.WaitGroup
	defer abuses.Wait()
	defer stop()
	// Few CPUs: it is the daemon's shares that are under test, not the kernel's.
	box, err := h.CreateTethered(ctx, api.Spec{Network: api.Network{Mode: api.NetworkAllowlist}, Limits: api.Limits{CPUs: 0.2}})
	if err != nil {
		return
	}
	defer box.Close()
	_, _ = h.StartProcess(ctx, box.ID, api.ProcessSpec{Command: api.Command{Argv: []string{"python3", "-c", lookups}}})
	_, _ = h.Exec(ctx, box.ID, api.Command{Shell: "truncate -s 32M large"})
	inBox := "/v1/sandboxes/" + box.ID

	for range 3 {
		abuses.Go(func() { h.trickle(ctx, "PUT "+inBox+"/files?path=slow", "") })
		abuses.Go(func() { h.neverRead(ctx, "GET "+inBox+"/files?path=large", "") })
		abuses.Go(func() { h.neverRead(ctx, "POST "+inBox+"/exec", `{"shell":"head -c 1M large"}`) })
		abuses.Go(func() { h.neverRead(ctx, "GET /v1/events?follow=true", "") })
	}
	idle(ctx, roundLength)
}

func (h *hostile) floodWithRefusals(ctx context.Context) {
	for i := 0; ctx.Err() == nil; i++ {
		_, err := h.Create(ctx, api.Spec{Image: fmt.Sprint("sandboxd/unlisted", i)})
		if api.CodeOf(err) == api.CodeForbidden {
			h.refused.Add(1)
		}
		idle(ctx, 5*time.Millisecond)
	}
}

// tarHead is the start of an archive whose one file is yet to come.
func tarHead() string {
	var archive bytes.Buffer
	_ = tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: "slow", Mode: 0o644, Size: 1 << 19})
	return archive.String()
}

// send begins a request on a connection that lasts until ctx ends.
func (h *hostile) send(ctx context.Context, request string, length int, body string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", h.socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: sandboxd\r\nSandboxd-Tenant: %s\r\nContent-Length: %d\r\n\r\n%s", request, hostileTenant, length, body)
	return conn, err
}

func (h *hostile) trickle(ctx context.Context, request, start string) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	conn, err := h.send(ctx, request, 1<<20, start)
	for err == nil && ctx.Err() == nil {
		idle(ctx, 200*time.Millisecond)
		if _, err = conn.Write([]byte("x")); err == nil {
			h.trickled.Add(1)
		}
	}
}

// neverRead takes the status, to know that there is a reply, and none of the rest.
func (h *hostile) neverRead(ctx context.Context, request, body string) {
	conn, err := h.send(ctx, request, len(body), body)
	if err != nil {
		return
	}
	status := make([]byte, len("HTTP/1.1 200"))
	if _, err := conn.Read(status); err == nil && strings.HasSuffix(string(status), "200") {
		h.unread.Add(1)
	}
}
