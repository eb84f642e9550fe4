package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// Hook stands in for Docker. It may answer, wait, or pass the request on to the real engine.
type Hook func(w http.ResponseWriter, r *http.Request, engine http.Handler)

// DockerProxy stands in front of the real engine, so that a test can stall,
// break or alter calls without touching an engine that others use.
type DockerProxy struct {
	// Host is the value for Options.DockerHost.
	Host string

	t      testing.TB
	engine http.Handler
	hook   atomic.Pointer[Hook]
	server *http.Server
}

// NewDockerProxy starts a proxy that passes everything on. Call it before Start, so that it outlives the daemon.
func NewDockerProxy(t testing.TB) *DockerProxy {
	t.Helper()
	socket := strings.TrimPrefix(cmp.Or(os.Getenv("DOCKER_HOST"), "/var/run/docker.sock"), "unix://")
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}
	p := &DockerProxy{t: t, Host: "unix://" + filepath.Join(Dir(t), "docker.sock"), engine: &httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
	}}
	p.Up()
	t.Cleanup(func() {
		p.Down()
		transport.CloseIdleConnections()
	})
	return p
}

// Up listens again after Down.
func (p *DockerProxy) Up() {
	p.t.Helper()
	listener, err := net.Listen("unix", strings.TrimPrefix(p.Host, "unix://"))
	Check(p.t, err)
	listening := make(chan struct{})
	server := &http.Server{
		BaseContext: func(net.Listener) context.Context {
			close(listening)
			return context.Background()
		},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { p.handler().ServeHTTP(w, r) }),
	}
	p.server = server
	go func() { _ = server.Serve(listener) }()
	<-listening
}

// Down removes the socket and cuts every connection, as an engine that has stopped does.
func (p *DockerProxy) Down() { _ = p.server.Close() }

// Use sends new requests through hook, or with nil straight to the engine.
func (p *DockerProxy) Use(hook Hook) { p.hook.Store(&hook) }

// Add puts hook in front of the one in use.
func (p *DockerProxy) Add(hook Hook) {
	rest := p.handler()
	p.Use(func(w http.ResponseWriter, r *http.Request, _ http.Handler) { hook(w, r, rest) })
}

// handler is the engine behind the hook that is in use now.
func (p *DockerProxy) handler() http.Handler {
	hook := p.hook.Load()
	if hook == nil || *hook == nil {
		return p.engine
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*hook)(w, r, p.engine) })
}

// Stall holds every request until resume is called.
func (p *DockerProxy) Stall() (resume func()) {
	stalled, resume := context.WithCancel(p.t.Context())
	p.Use(func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		select {
		case <-stalled.Done():
			engine.ServeHTTP(w, r)
		case <-r.Context().Done():
		}
	})
	return resume
}

// AlterCreate lets change edit the settings of each container that is created.
func (p *DockerProxy) AlterCreate(change func(config, hostConfig map[string]any)) {
	p.Use(AlterCreate(change))
}

// AlterCreate is the hook that [DockerProxy.AlterCreate] uses.
func AlterCreate(change func(config, hostConfig map[string]any)) Hook {
	return func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/containers/create") {
			var config map[string]any
			decoder := json.NewDecoder(r.Body)
			decoder.UseNumber()
			if err := decoder.Decode(&config); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			change(config, config["HostConfig"].(map[string]any))
			body, _ := json.Marshal(config)
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		}
		engine.ServeHTTP(w, r)
	}
}

// AlterReply lets change edit the JSON object that the engine gives for each path that ends in suffix.
func AlterReply(suffix string, change func(map[string]any)) Hook {
	return func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			engine.ServeHTTP(w, r)
			return
		}
		recorded, reply := httptest.NewRecorder(), map[string]any{}
		engine.ServeHTTP(recorded, r)
		_ = json.Unmarshal(recorded.Body.Bytes(), &reply)
		change(reply)
		w.WriteHeader(recorded.Code)
		_ = json.NewEncoder(w).Encode(reply)
	}
}
