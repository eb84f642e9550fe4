// Package server is the HTTP API: routes, the caller's identity, and errors as
// HTTP. It holds no lifecycle logic.
package server

import (
	"context"
	"errors"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/cells"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/health"
	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/runs"
	"github.com/sandboxd/sandboxd/daemon/internal/telemetry"
)

// Services are what the routes call.
type Services struct {
	Runs              runs.Service
	Jobs              *jobs.Queue
	Events            *events.Log
	Health            *health.Checker
	Telemetry         *telemetry.Telemetry
	Config            func() *config.Config
	Log               logrus.FieldLogger
	Version, Instance string
}

// Server serves the API on Unix sockets.
type Server struct {
	Services
	HTTP *http.Server

	background  commands.Background
	kernels     cells.Kernels
	openAPI     *huma.OpenAPI
	connections connections
	buffers     buffers
	// closing ends replies that would otherwise go on for ever.
	closing context.Context
}

// New builds the server from its route table.
func New(services Services) *Server {
	// Or a field in another case would be decoded, and not validated.
	huma.ValidateStrictCasing = true
	s := &Server{Services: services}
	routes := s.routes()
	s.openAPI = describe(routes, services.Version)
	mux := http.NewServeMux()
	for _, route := range routes {
		mux.Handle(route.method+" "+route.path, s.handler(route))
	}
	mux.Handle("/", s.handler(route{handle: func(c *call) error { return noRoute(c, mux) }, unknown: true}))

	var closed context.CancelFunc
	s.closing, closed = context.WithCancel(context.Background())
	s.HTTP = &http.Server{
		Handler: mux, ConnContext: withPeer,
		ReadHeaderTimeout: 30 * time.Second, MaxHeaderBytes: 64 << 10,
		// No IdleTimeout: closing a kept-alive connection races with the client's next POST.
		ErrorLog: log.New(logWriter{services.Log}, "", 0),
	}
	s.HTTP.RegisterOnShutdown(closed)
	return s
}

type logWriter struct{ log logrus.FieldLogger }

func (w logWriter) Write(line []byte) (int, error) {
	w.log.Error(strings.TrimSpace(string(line)))
	return len(line), nil
}

func noRoute(c *call, mux *http.ServeMux) error {
	var allowed []string
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: c.request.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		return api.Errorf(api.CodeNotFound, "there is no route %.200q; GET /openapi.json lists them", c.request.URL.Path)
	}
	c.Header().Set("Allow", strings.Join(allowed, ", "))
	problem := api.Errorf(api.CodeInvalidRequest, "this route takes %s, not %.16s", strings.Join(allowed, " and "), c.request.Method)
	problem.Status = http.StatusMethodNotAllowed
	return problem
}

func (s *Server) handler(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		ctx, done := untilHangUp(r.Context())
		defer done()
		c := &call{ResponseWriter: w, control: http.NewResponseController(w), request: r, ctx: ctx, schemas: s.openAPI.Components.Schemas, buffers: &s.buffers}
		c.body = &body{source: r.Body, control: c.control, ended: r.Body == http.NoBody}
		defer func() {
			for _, release := range c.releases {
				release()
			}
			s.Telemetry.Request(route.id, c.status, time.Since(began))
		}()
		err := s.admit(c, route)
		if err == nil {
			err = route.handle(c)
		}
		if err != nil {
			s.fail(c, route, err)
		}
	}
}

// admit is the one place where a request is held to its route's access. No
// handler sees a sandbox or a job that its caller may not.
func (s *Server) admit(c *call, route route) (err error) {
	if c.caller, err = callerOf(c.request, s.Config()); err != nil || route.unknown {
		return err
	}
	if err := c.parseQuery(route.query); err != nil {
		return err
	}
	switch route.access {
	case anyCaller:
		return nil
	case sandboxOwner, sandboxWatcher:
		c.sandbox, err = s.Runs.Sandboxes.Find(c.caller, c.request.PathValue("id"))
		if err == nil && route.access != sandboxWatcher && c.sandbox.ForJob() {
			return api.Errorf(api.CodeForbidden, "this sandbox runs a job, and takes nothing else; use the job's routes")
		}
		return err
	case jobOwner:
		c.job, err = s.Jobs.Find(c.caller, c.request.PathValue("id"))
		return err
	case snapshotOwner:
		if !c.query.Has("user") {
			return nil
		}
		if !c.caller.Admin() {
			return api.Errorf(api.CodeForbidden, "user: only an admin may name one")
		}
		uid, err := config.UserID(strings.TrimPrefix(c.query.Get("user"), "#"))
		if err != nil {
			return api.Errorf(api.CodeInvalidRequest, "user: is neither a user's name nor a uid")
		}
		c.caller = policy.User(uid).ForTenant(c.caller.Tenant())
		return nil
	case admin:
		if c.caller.SeesAll() {
			return nil
		}
	}
	return api.Errorf(api.CodeForbidden, "only root and members of admin_group may do this, and not for a tenant")
}

func (s *Server) fail(c *call, route route, err error) {
	if c.sandbox != nil && c.ctx.Err() == nil {
		err = c.sandbox.Explain(err)
	}
	problem, known := errors.AsType[*api.Error](err)
	if !known && c.ctx.Err() != nil {
		panic(http.ErrAbortHandler) // the caller has gone; never let that look like success
	}
	if !known {
		problem = api.Errorf(api.CodeInternal, "the daemon failed; its log has the cause")
	}
	// An error from a sandbox may quote its files' names, so only the daemon's own are logged.
	if !known || slices.Contains([]api.Code{api.CodeAttestationFailed, api.CodeUnenforceable}, problem.Code) {
		s.Log.WithFields(logrus.Fields{"route": route.id, "caller_uid": c.caller.UID()}).WithError(err).Error("request failed")
	}
	switch {
	case c.status == 0:
		// Answer now, and then take what is still being sent: many clients read nothing until they have sent it all.
		_ = c.control.EnableFullDuplex()
		if !c.body.ended {
			c.Header().Set("Connection", "close")
		}
		c.send(problem.Status, "application/problem+json", problem)
		if !c.body.ended && c.control.Flush() == nil && c.control.SetReadDeadline(time.Now().Add(5*time.Second)) == nil {
			_, _ = io.Copy(io.Discard, c.request.Body)
		}
	case c.Header().Get("Content-Type") == api.NDJSON:
		_ = c.line(api.Line{Error: problem})
	default:
		panic(http.ErrAbortHandler) // part of the bytes has gone out, and only a broken connection can say so
	}
}
