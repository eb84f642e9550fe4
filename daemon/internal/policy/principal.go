package policy

import (
	"math"
	"slices"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
)

// Owner is whom a thing belongs to: a user, or one of that user's tenants. A user is
// an account of this host or a key, so compare whole Owners, and never their UIDs.
type Owner struct {
	UID uint32
	// Key is a key's name. UID is then noUID, so that whatever reads only that takes the key for no account.
	Key    string
	Tenant string
}

// User is the owner without its tenant.
func (o Owner) User() Owner { return Owner{UID: o.UID, Key: o.Key} }

// UserID is the uid, or key:NAME. It names the user in what is stored, and is safe as a file's name.
func (o Owner) UserID() string {
	if o.Key != "" {
		return api.KeyUserPrefix + o.Key
	}
	return strconv.FormatUint(uint64(o.UID), 10)
}

// SandboxOwner is whose a sandbox is.
func SandboxOwner(sandbox api.Sandbox) Owner {
	return Owner{UID: sandbox.UID, Key: sandbox.Key, Tenant: sandbox.Tenant}
}

// JobOwner is whose a job is.
func JobOwner(job api.Job) Owner { return Owner{UID: job.UID, Key: job.Key, Tenant: job.Tenant} }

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

// Key returns the principal of the key with that name, or nobody for a name that no key can have.
func Key(name string) Principal {
	return Principal{known: ValidName(name), owner: Owner{UID: noUID, Key: name}}
}

// For returns a principal with just the rights of an owner: no groups, and no admin's.
func For(owner Owner) Principal { return Principal{known: true, owner: owner} }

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

// Name is for messages: "uid 1000" or "key:web".
func (p Principal) Name() string {
	owner := p.Owner()
	if owner.Key != "" {
		return owner.UserID()
	}
	return "uid " + owner.UserID()
}

// Tenant is the one end user that the principal speaks for, or "".
func (p Principal) Tenant() string { return p.Owner().Tenant }

// Admin says whether the principal has an admin's rights, with a tenant or without.
func (p Principal) Admin() bool { return p.admin }

// Sees is the whole of tenancy: whether the principal may know of a thing that
// belongs to owner. Tenant names are each user's own, so a tenant
// narrows an admin to its own user too.
func (p Principal) Sees(owner Owner) bool {
	switch {
	case !p.known:
		return false
	case p.owner.Tenant != "":
		return p.owner == owner
	}
	return p.admin || owner.User() == p.owner
}

// SeesAll says whether the principal has an admin's view.
func (p Principal) SeesAll() bool { return p.admin && p.owner.Tenant == "" }

// Audience is who may use a profile or a kind.
type Audience struct {
	// Restricted admits only Users, Groups and Keys, which may be empty.
	Restricted    bool
	Users, Groups []uint32
	Keys          []string
}

// Admits says whether the principal is among them. Being an admin does not count.
func (a Audience) Admits(p Principal) bool {
	if !p.known {
		return false
	}
	if p.owner.Key != "" {
		return !a.Restricted || slices.Contains(a.Keys, p.owner.Key)
	}
	inGroup := slices.ContainsFunc(p.groups, func(gid uint32) bool { return slices.Contains(a.Groups, gid) })
	return !a.Restricted || inGroup || slices.Contains(a.Users, p.owner.UID)
}
