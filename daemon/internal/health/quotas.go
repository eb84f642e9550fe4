package health

import (
	"fmt"
	"math"
	"strings"

	"github.com/docker/go-units"

	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// memoryQuota only warns: a host whose sandboxes use little of their limits is well as it is.
func (f *findings) memoryQuota(current *config.Config, hostMemoryBytes int64) {
	quota := units.BytesSize(float64(current.Quotas.All.MemoryBytes))
	host := units.BytesSize(float64(hostMemoryBytes))
	if current.Quotas.All.MemoryBytes > hostMemoryBytes {
		f.Warn("memory quota", fmt.Sprintf("quotas.memory is %s and the host has %s, so sandboxes within their limits can exhaust it", quota, host),
			"set quotas.memory to what the host can spare")
	} else {
		f.Pass("memory quota", fmt.Sprintf("%s of the host's %s", quota, host))
	}
}

// shares only warns too, since there may be only one caller.
func (f *findings) shares(current *config.Config) {
	if keys := unfairShares(current); len(keys) > 0 {
		f.Warn("fair shares", "one user or tenant can take a whole quota, and the others are then refused",
			"unless there is only one caller, lower "+strings.Join(keys, ", "))
	} else {
		f.Pass("fair shares", "no user or tenant can take a whole quota")
	}
}

// buffers warns where a quota's worth of idle sandboxes would leave their owner little to work with. It
// would show only once they had been made, since a sandbox is never refused for its share of the buffers.
func (f *findings) buffers(quotas config.Quotas, most fair.Limits) {
	all := quotas.All.Sandboxes
	user := min(quotas.User.Sandboxes, all)
	tenant := min(quotas.Tenant.Sandboxes, user)
	for _, level := range []struct {
		who              string
		count, mostBytes int64
		// A user gets at most half of the daemon's buffers, and a tenant half of its user's.
		keys []string
	}{
		{"one tenant", tenant, most.Tenant, []string{"buffers_per_tenant", "buffers_per_user", "buffers"}},
		{"one user", user, most.User, []string{"buffers_per_user", "buffers"}},
		{"the daemon", all, most.All, []string{"buffers"}},
	} {
		idleBytes := level.count * sandboxes.IdleBytes
		if 2*idleBytes <= level.mostBytes {
			continue
		}
		neededMiB := int64(math.Ceil(2 * float64(idleBytes) / units.MiB))
		var least []string
		for i, key := range level.keys {
			least = append(least, fmt.Sprintf("quotas.%s to at least %dMiB", key, neededMiB<<i))
		}
		f.Warn("buffers", fmt.Sprintf("%s may have %d sandboxes, which when idle take %s of its %s of buffers, so commands may be refused",
			level.who, level.count, units.BytesSize(float64(idleBytes)), units.BytesSize(float64(level.mostBytes))),
			"set "+strings.Join(least, ", and "))
	}
}

// unfairShares names the keys that let a user have all that the daemon may, or a tenant all that its user may.
func unfairShares(current *config.Config) (keys []string) {
	var largestBytes int64
	for _, profile := range current.Profiles {
		largestBytes = max(largestBytes, profile.Reserves(profile.MaxLimits))
	}
	// A number of sandboxes bounds their memory too.
	takesMemory := func(part, whole config.Quota) bool {
		return part.MemoryBytes >= whole.MemoryBytes && float64(part.Sandboxes)*float64(largestBytes) >= float64(whole.MemoryBytes)
	}
	all, user, tenant := current.Quotas.All, current.Quotas.User, current.Quotas.Tenant
	user.Sandboxes = min(user.Sandboxes, all.Sandboxes)
	user.MemoryBytes = min(user.MemoryBytes, all.MemoryBytes)
	snapshots, templates := underCap(current.Quotas.Snapshots), underCap(current.Quotas.Templates)
	for _, share := range []struct {
		key      string
		takesAll bool
	}{
		{"sandboxes_per_user", user.Sandboxes == all.Sandboxes},
		{"sandboxes_per_tenant", tenant.Sandboxes >= user.Sandboxes},
		{"memory_per_user", takesMemory(user, all)},
		{"memory_per_tenant", takesMemory(tenant, user)},
		{"snapshots_per_user", snapshots.User == snapshots.All},
		{"snapshots_per_tenant", snapshots.Tenant >= snapshots.User},
		{"templates_per_user", templates.User == templates.All},
		{"templates_per_tenant", templates.Tenant >= templates.User},
	} {
		if share.takesAll {
			keys = append(keys, "quotas."+share.key)
		}
	}
	return keys
}

func underCap(limits fair.Limits) fair.Limits {
	if limits.All != 0 {
		limits.User = min(limits.User, limits.All)
	}
	return limits
}
