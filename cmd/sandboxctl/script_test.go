package main

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// step is a request that a scripted daemon expects, and its reply.
type step struct {
	// request is as much as matters of the method, the target and the body, with a space between each.
	request string
	reply   string
}

// scripted returns the socket of a daemon that fails the test unless it gets just these requests, in order.
func scripted(t *testing.T, steps ...step) string {
	var mu sync.Mutex
	t.Cleanup(func() { // after the server has stopped
		if len(steps) > 0 {
			t.Errorf("never got %q", steps)
		}
	})
	return serveOnSocket(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/pulls" { // asked only on a slow machine
			return
		}
		body, _ := io.ReadAll(r.Body)
		whole := r.Method + " " + r.URL.RequestURI() + " " + string(body)
		mu.Lock()
		defer mu.Unlock()
		if len(steps) == 0 || !strings.HasPrefix(whole, steps[0].request) {
			t.Errorf("got %s, want %q", whole, steps)
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		if strings.HasPrefix(steps[0].reply, `{"code":`) {
			w.WriteHeader(http.StatusBadRequest)
		}
		_, _ = io.WriteString(w, steps[0].reply)
		steps = steps[1:]
	}))
}

// serveOnSocket returns the socket on which handler answers until the test ends.
func serveOnSocket(t *testing.T, handler http.Handler) string {
	server := httptest.NewUnstartedServer(handler)
	dir, err := os.MkdirTemp("", "ctl") // a test's own directory may be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "socket")
	_ = server.Listener.Close()
	server.Listener, err = net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server.Start()
	t.Cleanup(server.Close)
	return socket
}

// conversation is a command line, what it must ask of the daemon, and how it must end.
type conversation struct {
	line   string
	steps  []step
	status int
	stdout string
	// stderr is a part of it, or empty if there must be none.
	stderr string
}

func holdConversations(t *testing.T, conversations ...conversation) {
	for _, c := range conversations {
		t.Run(c.line, func(t *testing.T) {
			status, stdout, stderr := invoke(t, scripted(t, c.steps...), strings.Fields(c.line)...)
			if status != c.status || stdout != c.stdout || !strings.Contains(stderr, c.stderr) || c.stderr == "" && stderr != "" {
				t.Errorf("gave %d, %q and %q, want %d, %q and %q", status, stdout, stderr, c.status, c.stdout, c.stderr)
			}
		})
	}
}
