// Package fair shares out what callers have in common, so that none can take it all: the daemon's memory, and turns.
package fair

import (
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Limits are the most bytes that the whole daemon, one user and one tenant may hold.
type Limits struct{ All, User, Tenant int64 }

// Budget counts the memory that the daemon holds for its callers.
//
// Beside its own limit, a user may hold only half of what the other users leave
// of the daemon's, and a tenant half of what the other tenants leave of its
// user's. So however many are greedy, there is room for one more.
type Budget struct {
	limits func() Limits

	mu    sync.Mutex
	total int64
	held  map[policy.Owner]int64 // a user's includes its tenants'
	watch func(total int64)
}

// NewBudget returns a budget that asks for its limits at each use, so that they can change.
func NewBudget(limits func() Limits) *Budget {
	return &Budget{limits: limits, held: map[policy.Owner]int64{}}
}

// Watch has each new total passed to watch, under the budget's lock.
func (b *Budget) Watch(watch func(total int64)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.watch = watch
}

// Held is what all callers hold now.
func (b *Budget) Held() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.total
}

// share needs b.mu. It is the most that owner may hold, given what the others do.
func (b *Budget) share(owner policy.Owner) int64 {
	limits := b.limits()
	user := b.held[owner.User()]
	otherUsers := b.total - user
	userShare := min(limits.User, (limits.All-otherUsers)/2)
	if owner.Tenant == "" {
		return userShare
	}
	otherTenants := user - b.held[owner]
	return min(limits.Tenant, (userShare-otherTenants)/2)
}

// Most is what the daemon, a user and a tenant can hold while nobody else holds anything.
func (b *Budget) Most() Limits {
	idle := NewBudget(b.limits)
	return Limits{All: b.limits().All, User: idle.share(policy.Owner{}), Tenant: idle.share(policy.Owner{Tenant: "any"})}
}

// add needs b.mu.
func (b *Budget) add(owner policy.Owner, bytes int64) {
	b.total += bytes
	b.addTo(owner, bytes)
	if owner.Tenant != "" {
		b.addTo(owner.User(), bytes)
	}
	if b.watch != nil {
		b.watch(b.total)
	}
}

func (b *Budget) addTo(owner policy.Owner, bytes int64) {
	b.held[owner] += bytes
	if b.held[owner] == 0 {
		delete(b.held, owner)
	}
}

// Reserve counts bytes against a caller before they are allocated, or refuses with quota_exceeded.
type Reserve func(bytes int64) error

// Account is the memory of one request, process or connection. It is safe for concurrent use.
type Account struct {
	budget *Budget
	owner  policy.Owner
	// The budget's lock guards these.
	bytes int64
	users int // it is closed at zero
}

// Open returns an empty account, which its owner must close.
func (b *Budget) Open(owner policy.Owner) *Account {
	return &Account{budget: b, owner: owner, users: 1}
}

// Reserve is a [Reserve]. What it takes is held until Resize or Close.
func (a *Account) Reserve(bytes int64) error {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.tryResize(a.bytes + bytes)
}

// Resize makes the account hold exactly bytes. Only growth can be refused.
func (a *Account) Resize(bytes int64) error {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	return a.tryResize(bytes)
}

// Overdraw is Resize for memory that exists already and must not be thrown away. The owner's next requests pay for it.
func (a *Account) Overdraw(bytes int64) {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	a.resize(bytes)
}

func (a *Account) tryResize(bytes int64) error {
	more := bytes - a.bytes
	if more > 0 {
		held := a.budget.held[a.owner]
		share := max(a.budget.share(a.owner), 0)
		if held+more > share {
			return api.Errorf(api.CodeQuotaExceeded,
				"the daemon buffers %d MiB for you, of which your requests, unread replies and processes' output take %d, and this needs %d more; "+
					"let some end, delete a sandbox, or ask for a lower max_output_bytes", share>>20, held>>20, (more+1<<20-1)>>20)
		}
	}
	a.resize(bytes)
	return nil
}

func (a *Account) resize(bytes int64) {
	if a.users == 0 {
		return
	}
	a.budget.add(a.owner, bytes-a.bytes)
	a.bytes = bytes
}

// Pin keeps the account open until one more Close, for somebody else who refers to its memory.
// It says false if the account has been closed, and then no Close is due.
func (a *Account) Pin() bool {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if a.users == 0 {
		return false
	}
	a.users++
	return true
}

// Close gives back all that the account holds, unless it is pinned.
func (a *Account) Close() {
	a.budget.mu.Lock()
	defer a.budget.mu.Unlock()
	if a.users == 1 {
		a.resize(0)
	}
	a.users = max(a.users-1, 0)
}
