package templates

import (
	"cmp"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Each template and each part counts for that much beside its data, so that the quota bounds their number too.
const (
	recordBytes = 64 << 10
	partBytes   = 4 << 10
)

// usage is what the saved templates take, and what drafts take beyond those that they will replace.
type usage struct {
	all     int64
	byOwner map[policy.Owner]int64 // a user's includes its tenants'
}

func newUsage() usage { return usage{byOwner: map[policy.Owner]int64{}} }

func (u *usage) add(owner policy.Owner, bytes int64) {
	u.all += bytes
	for _, scope := range slices.Compact([]policy.Owner{owner, owner.User()}) {
		u.byOwner[scope] += bytes
		if u.byOwner[scope] == 0 {
			delete(u.byOwner, scope)
		}
	}
}

// check refuses that many bytes more, if they do not fit. No more always fits, so a lowered quota loses nobody's work.
func (u *usage) check(owner policy.Owner, bytes int64, room Room) error {
	check := func(suffix string, quota, used int64) error {
		if bytes <= 0 || quota == 0 || used+bytes <= quota {
			return nil
		}
		return api.Errorf(api.CodeQuotaExceeded,
			"quotas.templates%s is %d bytes, and this template does not fit; delete a template, or some of the sandbox's files", suffix, quota)
	}
	if owner.Tenant == "" {
		room.TenantBytes = 0
	}
	return cmp.Or(
		check("_per_tenant", room.TenantBytes, u.byOwner[owner]),
		check("_per_user", room.UserBytes, u.byOwner[owner.User()]),
		check("", room.AllBytes, u.all),
	)
}
