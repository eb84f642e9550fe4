package server

import (
	"net/http"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func info(c *call) error { return c.ok(c.Info(c.ctx), nil) }

func health(c *call) error {
	health := c.Health(c.ctx, c.flag("trial", false))
	if !health.Healthy {
		return c.reply(http.StatusServiceUnavailable, health, nil)
	}
	return c.ok(health, nil)
}

func drain(c *call) error { return c.ok(c.Drain(c.request.Method == http.MethodPost)) }

func (s *Server) metrics(c *call) error {
	if err := c.PrepareMetrics(); err != nil {
		return err
	}
	s.telemetry.ServeHTTP(c, c.request)
	return nil
}

// openAPI sends bytes that all callers share.
func (s *Server) openAPI(c *call) error {
	document := s.encodedDocument()
	c.Header().Set("Content-Length", strconv.Itoa(len(document)))
	c.begin(http.StatusOK, string(rawJSON))
	_, err := c.Write(document)
	return err
}

func events(c *call) error {
	if c.number("limit", 1) == 0 {
		return invalid("limit: must be 1 or more")
	}
	query := service.EventQuery{
		Since: uint64(c.number("since", 0)), Follow: c.flag("follow", false), Limit: c.number("limit", 0), SandboxID: c.query.Get("sandbox_id"),
	}
	for _, name := range c.query["type"] {
		query.Types = append(query.Types, api.EventType(name))
	}
	return c.Events(c.ctx, query, c.beginLines, func(event api.Event) error { return c.line(event) })
}
