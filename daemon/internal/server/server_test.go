package server

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
	"github.com/sandboxd/sandboxd/daemon/internal/telemetry"
)

// pipes is a listener whose connections buffer nothing, and all come from one user.
type pipes struct {
	server   *Server
	accepted chan net.Conn
	closed   chan struct{}
}

func (p pipes) Accept() (net.Conn, error) {
	select {
	case conn := <-p.accepted:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p pipes) Close() error {
	close(p.closed)
	return nil
}

func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

type pipeEnd struct{ net.Conn }

func (pipeEnd) CloseWrite() error { return nil }

func (p pipes) dial(t *testing.T) net.Conn {
	near, far := net.Pipe()
	t.Cleanup(func() { _ = near.Close() })
	p.accepted <- p.server.admit(pipeEnd{far}, peer{known: true, uid: 1000})
	return near
}

// send opens a connection, and writes to it in the background.
func (p pipes) send(t *testing.T, request string) *bufio.Reader {
	near := p.dial(t)
	go func() { _, _ = io.WriteString(near, request) }()
	return bufio.NewReaderSize(near, 16)
}

func post(path, body string, owed int) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s", path, len(body)+owed, body)
}

func simulate(t *testing.T, test func(*testing.T, *servicetest.Daemon, pipes)) {
	servicetest.Simulate(t, servicetest.NoPool, func(t *testing.T, d *servicetest.Daemon) {
		listener := pipes{New(d.Service, nil, telemetry.New(d.Log), d.Log), make(chan net.Conn), make(chan struct{})}
		go func() { _ = listener.server.HTTP.Serve(listener) }()
		t.Cleanup(func() { _ = listener.server.HTTP.Close() })
		test(t, d, listener)
	})
}

func wantStatus(t *testing.T, from *bufio.Reader, status int) *http.Response {
	t.Helper()
	reply, err := http.ReadResponse(from, nil)
	if err != nil {
		t.Fatal(err)
	}
	if reply.StatusCode != status {
		body, _ := io.ReadAll(reply.Body)
		t.Fatalf("status = %d, want %d: %s", reply.StatusCode, status, body)
	}
	return reply
}

func TestAReplyThatNobodyReadsEndsAndOneReadSlowlyDoesNot(t *testing.T) {
	simulate(t, func(t *testing.T, d *servicetest.Daemon, listener pipes) {
		request := post("/v1/run", `{"argv": ["noise", "1000000"]}`, 0)
		unread := wantStatus(t, listener.send(t, request), http.StatusOK)
		if d.Budget.Held() < 900_000 {
			t.Errorf("an unread reply of a megabyte counts as %d bytes", d.Budget.Held())
		}
		servicetest.Pass(replyPatience + time.Second)
		if held := d.Budget.Held(); held != 0 {
			t.Errorf("past the deadline, %d bytes are held", held)
		}
		if _, err := io.ReadAll(unread.Body); err == nil {
			t.Error("a reply that was cut off looks whole")
		}

		slow := wantStatus(t, listener.send(t, request), http.StatusOK)
		var err error
		for err == nil {
			servicetest.Pass(replyPatience / 2)
			_, err = io.CopyN(io.Discard, slow.Body, 128<<10)
		}
		if !errors.Is(err, io.EOF) {
			t.Errorf("a slow reader got %v", err)
		}
	})
}

func TestAStreamThatNobodyReadsEndsWithItsSandbox(t *testing.T) {
	simulate(t, func(t *testing.T, d *servicetest.Daemon, listener pipes) {
		request := post("/v1/run", `{"argv": ["noise", "8000000"], "sandbox": {"ttl_seconds": 86400}}`, 0)
		request = strings.Replace(request, "Host:", "Accept: "+api.NDJSON+"\r\nHost:", 1)
		wantStatus(t, listener.send(t, request), http.StatusOK)
		servicetest.Pass(streamPatience - time.Second)
		if len(d.Engine.Containers()) != 1 {
			t.Error("the run did not wait for its reader")
		}
		servicetest.Pass(time.Minute)
		if left := len(d.Engine.Containers()); left > 0 || d.Budget.Held() != 0 {
			t.Errorf("%d containers and %d bytes are left", left, d.Budget.Held())
		}
	})
}

func TestABodyThatStallsIsRefusedAndLetGo(t *testing.T) {
	simulate(t, func(t *testing.T, d *servicetest.Daemon, listener pipes) {
		reply := wantStatus(t, listener.send(t, post("/v1/run", `{"stdin": "`, 1<<20)), http.StatusBadRequest)
		body, _ := io.ReadAll(reply.Body)
		servicetest.Pass(10 * time.Second)
		if !strings.Contains(string(body), "stalled") || d.Budget.Held() != 0 {
			t.Errorf("got %s, with %d bytes still held", body, d.Budget.Held())
		}
	})
}

func TestInputThatOutlastsItsProcessIsRefusedOnAConnectionThatStaysOpen(t *testing.T) {
	simulate(t, func(t *testing.T, _ *servicetest.Daemon, listener pipes) {
		wantStatus(t, listener.send(t, post("/v1/sandboxes", `{"name": "box"}`, 0)), http.StatusCreated)
		started := wantStatus(t, listener.send(t, post("/v1/sandboxes/box/processes", `{"argv": ["sleep", "1"]}`, 0)), http.StatusCreated)
		var process api.Process
		if err := json.NewDecoder(started.Body).Decode(&process); err != nil {
			t.Fatal(err)
		}

		conn := listener.dial(t)
		fmt.Fprintf(conn, "PUT /v1/sandboxes/box/processes/%s/stdin HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n", process.ID)
		_, _ = io.Copy(io.Discard, wantStatus(t, bufio.NewReader(conn), http.StatusConflict).Body)
		const chunk = "4\r\nlate\r\n"
		servicetest.Pass(drainPatience - time.Second)
		if _, err := io.WriteString(conn, chunk); err != nil {
			t.Errorf("a caller that is still sending got %v, and so may never read the refusal", err)
		}
		servicetest.Pass(2 * time.Second)
		if _, err := io.WriteString(conn, chunk); err == nil {
			t.Error("the connection was never closed")
		}
	})
}

func TestOnlyTheLinesOfAHeadCountTowardsItsLimit(t *testing.T) {
	simulate(t, func(t *testing.T, _ *servicetest.Daemon, listener pipes) {
		head := func(lines int) string {
			return "GET /v1/info HTTP/1.1\r\nHost: a\r\n" + strings.Repeat("A: b\r\n", lines) + "\r\n"
		}
		for _, step := range []struct {
			request string
			status  int
		}{
			{head(maxHeadLines - 3), http.StatusOK},
			{head(maxHeadLines), http.StatusRequestEntityTooLarge},
			{post("/v1/sandboxes", strings.Repeat("\n", 4*maxHeadLines), 0), http.StatusCreated},
		} {
			_, _ = io.Copy(io.Discard, wantStatus(t, listener.send(t, step.request), step.status).Body)
		}
	})
}
