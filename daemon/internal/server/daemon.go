package server

import (
	"context"
	"errors"
	"maps"
	"math"
	"net/http"
	"slices"

	"github.com/sandboxd/sandboxd/api"
)

func (s *Server) info(c *call) error {
	info := api.Info{
		Version: s.Version, Instance: s.Instance, Draining: s.Runs.Sandboxes.Stats().Draining,
		Profiles: []api.Profile{}, Host: s.Health.Host(c.ctx),
	}
	profiles := s.Config().Profiles
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		if profile := profiles[name]; profile.OpenTo(c.caller) || c.caller.SeesAll() {
			info.Profiles = append(info.Profiles, profile.Describe())
		}
	}
	return c.reply(http.StatusOK, info, nil)
}

func (s *Server) health(c *call) error {
	health, status := s.Health.Check(c.ctx, c.caller, c.flag("trial", false)), http.StatusOK
	if !health.Healthy {
		status = http.StatusServiceUnavailable
	}
	return c.reply(status, health, nil)
}

func (s *Server) drain(c *call) error {
	s.Runs.Sandboxes.Drain(c.request.Method == http.MethodPost)
	jobs, err := s.Jobs.Unfinished() // first: a job that ends meanwhile leaves a sandbox to count
	stats := s.Runs.Sandboxes.Stats()
	return c.reply(http.StatusOK, api.Drain{Draining: stats.Draining, Sandboxes: stats.Admitted + stats.Stopping, Jobs: jobs}, err)
}

func (s *Server) metrics(c *call) error {
	_ = s.Events.Flush() // the counters follow the events, whether or not those can be written
	c.status = http.StatusOK
	s.Telemetry.ServeHTTP(c.ResponseWriter, c.request)
	return nil
}

func (s *Server) events(c *call) error {
	ctx, stop := context.WithCancel(c.ctx)
	defer stop()
	defer context.AfterFunc(s.closing, stop)()
	left, only := c.number("limit", math.MaxInt64), c.query.Get("sandbox_id")
	if left == 0 {
		return invalid("limit: must be 1 or more")
	}
	c.beginLines(http.StatusOK)
	enough := errors.New("enough")
	err := s.Events.Read(ctx, uint64(c.number("since", 0)), c.flag("follow", false), func(batch []api.Event) error {
		for _, event := range batch {
			if !c.caller.Sees(event.UID, event.Tenant) || only != "" && event.SandboxID != only {
				continue
			}
			if err := c.line(event); err != nil {
				return err
			}
			if left--; left == 0 {
				return enough
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, enough):
		return nil
	case err != nil && s.closing.Err() != nil:
		return api.Errorf(api.CodeDraining, "the daemon is stopping; ask again with since set to the last seq that you saw")
	}
	return err
}
