package sandboxes

import (
	"context"
	"maps"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// warmRetry spaces out attempts that fail, since each holds up every profile's refill.
const warmRetry = 5 * time.Minute

// WarmUp starts a profile's Python in an attested container that has no owner
// yet, and returns within a bounded time. What it starts must end with the link.
// The sandbox that gets the container can [Take] it.
type WarmUp func(ctx context.Context, agent *link.Client, plan *policy.Plan, env []string) (Attachment, error)

// warm leaves a container whose Python fails in the pool: cells then start their own.
func (m *Manager) warm(box *machine, plan *policy.Plan) {
	failed := m.pool.warmFailed
	profile := plan.Profile
	maps.DeleteFunc(failed, func(_ *policy.Profile, at time.Time) bool { return time.Since(at) >= warmRetry })
	if profile.Python.Warm == "" || m.WarmUp == nil || !failed[profile].IsZero() {
		return
	}
	warmed, err := m.WarmUp(m.pool.ctx, box.link, plan, plan.Environment(box.image, nil, false))
	if err == nil {
		box.warmed = warmed
	} else if m.pool.ctx.Err() == nil {
		failed[profile] = time.Now()
		m.Log.WithField("profile", profile.Name).WithError(err).Error("python.warm failed, so this profile's cells start cold; check python.imports against the image")
	}
}
