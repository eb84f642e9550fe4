package policy

import (
	"math"
	"slices"
)

// Owner is whom a thing belongs to: a user, or one of that user's tenants.
type Owner struct {
	UID    uint32
	Tenant string
}

// User is the owner without its tenant.
func (o Owner) User() Owner { return Owner{UID: o.UID} }

// noUID is (uid_t)-1, which the kernel gives to no process.
const noUID = math.MaxUint32

// Principal is whom a call speaks for. Only a transport that has checked an
// identity makes one. The zero Principal is nobody: it sees nothing, and no profile is open to it.
type Principal struct {
	known  bool
	owner  Owner
	groups []uint32
	admin  bool
}

// User returns the principal of a user of this host.
func User(uid uint32, groups ...uint32) Principal {
	return Principal{known: true, owner: Owner{UID: uid}, groups: groups}
}

// AsAdmin returns the principal with an admin's rights. Nobody stays nobody.
func (p Principal) AsAdmin() Principal {
	p.admin = p.known
	return p
}

// ForTenant narrows the principal to one of its end users, or with "" to none.
func (p Principal) ForTenant(tenant string) Principal {
	p.owner.Tenant = tenant
	return p
}

// Known is false for nobody.
func (p Principal) Known() bool { return p.known }

// Owner is whom the things that the principal makes belong to. Nobody's is no user's, and never root's.
func (p Principal) Owner() Owner {
	if !p.known {
		return Owner{UID: noUID}
	}
	return p.owner
}

// UID is the owner's.
func (p Principal) UID() uint32 { return p.Owner().UID }

// Tenant is the one end user that the principal speaks for, or "".
func (p Principal) Tenant() string { return p.Owner().Tenant }

// Admin says whether the principal has an admin's rights, with a tenant or without.
func (p Principal) Admin() bool { return p.admin }

// Sees is the whole of tenancy: whether the principal may know of a thing that
// belongs to uid and tenant. Tenant names are each uid's own, so a tenant
// narrows an admin to its own uid too.
func (p Principal) Sees(uid uint32, tenant string) bool {
	switch {
	case !p.known:
		return false
	case p.owner.Tenant != "":
		return p.owner == Owner{uid, tenant}
	}
	return p.admin || uid == p.owner.UID
}

// SeesAll says whether the principal has an admin's view.
func (p Principal) SeesAll() bool { return p.admin && p.owner.Tenant == "" }

// Audience is who may use a profile or a kind.
type Audience struct {
	// Restricted admits only Users and Groups, which may be empty.
	Restricted    bool
	Users, Groups []uint32
}

// Admits says whether the principal is among them. Being an admin does not count.
func (a Audience) Admits(p Principal) bool {
	if !p.known {
		return false
	}
	inGroup := slices.ContainsFunc(p.groups, func(gid uint32) bool { return slices.Contains(a.Groups, gid) })
	return !a.Restricted || inGroup || slices.Contains(a.Users, p.owner.UID)
}
