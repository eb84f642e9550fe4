// Package server is the HTTP transport: it decodes a request, names its principal,
// calls the service, and encodes the answer. It holds no state of a sandbox.
package server

import (
	"cmp"
	"errors"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/sirupsen/logrus"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/telemetry"
)

const problemJSON = "application/problem+json"

// Server serves the API on a Unix socket, and as a transport of the gate.
type Server struct {
	HTTP *http.Server

	service         *service.Service
	gate            *gate.Gate
	telemetry       *telemetry.Telemetry
	schemas         huma.Registry
	encodedDocument func() []byte
	connections     connections
}

// New builds the server from its route table.
func New(service *service.Service, gate *gate.Gate, telemetry *telemetry.Telemetry, errorLog logrus.FieldLogger) *Server {
	s := &Server{service: service, gate: gate, telemetry: telemetry}
	routes := s.routes()
	document := describe(routes, service.Version())
	s.schemas = document.Components.Schemas
	s.encodedDocument = sync.OnceValue(func() []byte { return encode(document) })

	mux := http.NewServeMux()
	for _, route := range routes {
		mux.Handle(route.method+" "+route.path, s.handler(route))
	}
	mux.Handle("/", s.handler(route{handle: func(c *call) error { return noRoute(c, mux) }, unknown: true}))
	s.HTTP = &http.Server{
		Handler: mux, ConnContext: withPeer, ConnState: noteState,
		ReadHeaderTimeout: 30 * time.Second, MaxHeaderBytes: 64 << 10,
		// No IdleTimeout: closing a kept-alive connection races with the client's next POST.
		ErrorLog: log.New(logWriter{errorLog}, "", 0),
	}
	s.HTTP.RegisterOnShutdown(service.Close)
	return s
}

// Takes is true for every request, so the API is the gate's last transport.
func (s *Server) Takes(*http.Request) bool { return true }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.HTTP.Handler.ServeHTTP(w, r) }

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
		c := &call{writer: w, control: http.NewResponseController(w), request: r, ctx: ctx, schemas: s.schemas, patience: replyPatience}
		c.body = &body{source: r.Body, control: c.control}
		c.body.ended.Store(r.Body == http.NoBody)
		defer func() {
			if c.Call != nil {
				c.End()
			}
			c.extendDeadline() // for what net/http has yet to write
			s.telemetry.Request(route.id, c.status, time.Since(began))
		}()

		principalOf := s.principalOf
		if route.foreign != nil {
			principalOf = route.foreign.Principal
		}
		caller, err := principalOf(r)
		if err == nil {
			err = s.serve(c, caller, route)
		}
		if err != nil {
			s.service.Failed(caller, cmp.Or(route.id, "unknown"), err)
			s.fail(c, caller, route, err)
		}
	}
}

func (s *Server) serve(c *call, caller policy.Principal, route route) (err error) {
	c.Call, err = s.service.Begin(caller)
	if err != nil {
		return err
	}
	if err := c.Reserve(fair.SizeOf(c.request.Header) + unfoldedQueryBytes*int64(len(c.request.RequestURI))); err != nil {
		return err
	}
	if !route.unknown {
		if err := c.parseQuery(route.query); err != nil {
			return err
		}
	}
	return route.handle(c)
}

func (s *Server) fail(c *call, caller policy.Principal, route route, err error) {
	problem, known := errors.AsType[*api.Error](err)
	_, undelivered := errors.AsType[*net.OpError](err)
	if !known && (c.ctx.Err() != nil || undelivered && c.status != 0) {
		panic(http.ErrAbortHandler) // the caller has gone; never let that look like success
	}
	if !known {
		problem = api.Errorf(api.CodeInternal, "the daemon failed; its log has the cause")
	}
	// An error from a sandbox may quote its files' names, so only the daemon's own are logged.
	if !known || problem.Code == api.CodeAttestationFailed || problem.Code == api.CodeUnenforceable {
		s.telemetry.LogFor(caller.Owner()).WithField("route", route.id).WithError(err).Error("request failed")
	}
	switch {
	case route.foreign != nil && c.status == 0:
		c.refuseBy(problem, func() error { return route.foreign.Fail(Exchange{c}, problem) })
	case route.foreign != nil:
		_ = route.foreign.Fail(Exchange{c}, problem)
	case c.status == 0:
		c.refuse(problem)
	case c.Header().Get("Content-Type") == api.NDJSON:
		_ = c.line(api.Line{Error: problem})
	default:
		panic(http.ErrAbortHandler) // part of the bytes has gone out, and only a broken connection can say so
	}
}

func (c *call) refuse(problem *api.Error) {
	c.refuseBy(problem, func() error { return c.send(problem.Status, problemJSON, problem) })
}

// refuseBy answers now, and then takes what is still being sent: many clients read nothing until they have sent it all.
func (c *call) refuseBy(problem *api.Error, send func() error) {
	if c.Call != nil {
		_ = c.Settle(problem, true) // never refused
	}
	_ = c.control.EnableFullDuplex()
	if problem.Code == api.CodeUnauthenticated {
		c.Header().Set("WWW-Authenticate", "Bearer")
	}
	if !c.body.ended.Load() {
		c.Header().Set("Connection", "close")
	}
	if send() == nil && !c.body.ended.Load() {
		c.body.drain()
	}
}
