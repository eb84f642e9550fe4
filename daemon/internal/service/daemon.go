package service

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Info describes the daemon, as far as the caller may use it.
func (c *Call) Info(ctx context.Context) api.Info {
	options := c.service.options
	info := api.Info{
		Version: options.Version, Instance: options.Instance, Draining: options.Sandboxes.Stats().Draining,
		Profiles: []api.Profile{}, Host: options.Health.Host(ctx),
	}
	engine := options.Sandboxes.Engine.Describe()
	info.Engine = engine.Kind
	info.Unenforceable = engine.Lacks
	profiles := options.Config().Profiles
	for _, name := range slices.Sorted(maps.Keys(profiles)) {
		profile := profiles[name]
		if profile.OpenTo(c.caller) || c.caller.SeesAll() {
			info.Profiles = append(info.Profiles, profile.Describe())
		}
	}
	return info
}

// Health says whether the default profile can run. With trial it also runs a command in a new sandbox of the caller's.
func (c *Call) Health(ctx context.Context, trial bool) api.Health {
	return c.service.options.Health.Check(ctx, c.caller, trial)
}

// Drain is for admins. It turns the refusal of new sandboxes and jobs on or off.
func (c *Call) Drain(on bool) (api.Drain, error) {
	if !c.caller.SeesAll() {
		return api.Drain{}, api.Errorf(api.CodeForbidden, "only root, members of admin_group and admin keys may do this, and not for a tenant")
	}
	options := c.service.options
	options.Sandboxes.Drain(on)
	jobs, err := options.Jobs.Unfinished() // first: a job that ends meanwhile leaves a sandbox to count
	stats := options.Sandboxes.Stats()
	return api.Drain{Draining: stats.Draining, Sandboxes: stats.Admitted + stats.Stopping, Jobs: jobs}, err
}

// metricsBytes is about what gathering the metrics takes.
const metricsBytes = 1 << 20

// PrepareMetrics brings the counters up to date, for a transport that is about to gather them.
func (c *Call) PrepareMetrics() error {
	_ = c.service.options.Events.Flush() // the counters follow the events, whether or not those can be written
	return c.Reserve(metricsBytes)
}

// EventQuery selects events. The zero EventQuery is all that there are now.
type EventQuery struct {
	Since     uint64
	Follow    bool
	Limit     int64
	SandboxID string
	Types     []api.EventType
}

func (q EventQuery) matches(event api.Event) bool {
	return (q.SandboxID == "" || event.SandboxID == q.SandboxID) && (len(q.Types) == 0 || slices.Contains(q.Types, event.Type))
}

var errEnough = errors.New("the limit has been reached")

// Events calls begin once it can no longer be refused, and then passes the events that the caller sees to visit.
func (c *Call) Events(ctx context.Context, query EventQuery, begin func(), visit func(api.Event) error) error {
	if err := c.Reserve(events.ReadBytes); err != nil {
		return err
	}
	closing := c.service.closing
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(closing, stop)()
	begin()

	var visited int64
	err := c.service.options.Events.Read(ctx, query.Since, query.Follow, func(batch []api.Event) error {
		for _, event := range batch {
			if !c.caller.Sees(policy.Owner{UID: event.UID, Key: event.Key, Tenant: event.Tenant}) || !query.matches(event) {
				continue
			}
			if err := visit(event); err != nil {
				return err
			}
			visited++
			if visited == query.Limit {
				return errEnough
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, errEnough):
		return nil
	case err != nil && closing.Err() != nil:
		return api.Errorf(api.CodeDraining, "the daemon is stopping; ask again with since set to the last seq that you saw")
	}
	return err
}

// Supports refuses, by its name, a feature that the engine lacks.
func (c *Call) Supports(feature string) error { return c.service.options.Sandboxes.Supports(feature) }
