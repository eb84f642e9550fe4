package snapshots

import (
	"context"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

const (
	maxPerUser = 10_000
	// minPerTenant is the fewest snapshots that a tenant may have, however small its part of its user's bytes.
	minPerTenant = 100
)

// ledger holds the saves under way, whose drafts count against the quotas
// as far as they have come. The zero value is ready for use.
type ledger struct {
	mu     sync.Mutex
	claims map[*claim]bool
}

// claim is one save's room.
type claim struct {
	ledger *ledger
	place  backend
	at     key
	limits fair.Limits

	// The ledger's lock guards the rest.
	stored  usage // as last measured, without the snapshot that this replaces
	written int64
	// credit is the size of the snapshot that this replaces, unless another save has had that already.
	credit int64
}

// usage is bytes in each scope around one key.
type usage struct{ all, user, tenant int64 }

func (u *usage) add(around, at key, bytes int64) {
	u.all += bytes
	if at.owner != around.owner {
		return
	}
	u.user += bytes
	if at.tenant == around.tenant {
		u.tenant += bytes
	}
}

// open returns a claim, which its caller must release.
func (l *ledger) open(place backend, at key, limits fair.Limits) *claim {
	if place.scheme() != LocalScheme {
		limits.All = 0
	}
	c := &claim{ledger: l, place: place, at: at, limits: limits}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.claims == nil {
		l.claims = map[*claim]bool{}
	}
	l.claims[c] = true
	return c
}

// others needs the ledger's lock. It yields the other claims on the same store.
func (c *claim) others(yield func(*claim) bool) {
	for other := range c.ledger.claims {
		if other != c && other.place.scheme() == c.place.scheme() && !yield(other) {
			return
		}
	}
}

func (c *claim) growth() int64 { return max(c.written-c.credit, 0) }

// release ends the claim. What a published one has added is passed on to those who measured before it.
func (c *claim) release(published bool) {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	if c.ledger.claims[c] && published {
		for other := range c.others {
			other.stored.add(other.at, c.at, c.growth())
		}
	}
	delete(c.ledger.claims, c)
}

// measure looks at what the store holds, and refuses a snapshot too many.
func (c *claim) measure(ctx context.Context) error {
	scope := &c.at.owner
	if c.limits.All != 0 {
		scope = nil
	}
	var stored, count usage
	var replaced int64
	err := c.place.scan(ctx, scope, func(at key, size int64) error {
		if at == c.at {
			replaced = size
			return nil
		}
		stored.add(c.at, at, size)
		count.add(c.at, at, 1)
		return nil
	})
	if err != nil {
		return err
	}
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	c.stored = stored
	c.credit = replaced
	for other := range c.others {
		if other.at == c.at && other.credit > 0 {
			c.credit = 0
		}
	}
	return c.checkCount(count)
}

func (c *claim) checkCount(count usage) error {
	if count.user >= maxPerUser {
		return api.Errorf(api.CodeQuotaExceeded, "you have %d snapshots, which is the most; delete some", maxPerUser)
	}
	// Or a tenant could shut out the others with snapshots that are nearly empty.
	most := max(minPerTenant, maxPerUser*float64(c.limits.Tenant)/float64(c.limits.User))
	if c.at.tenant != "" && float64(count.tenant) >= most {
		return api.Errorf(api.CodeQuotaExceeded, "this tenant has %d snapshots, which is the most under quotas.snapshots_per_tenant; delete some", count.tenant)
	}
	return nil
}

// grow makes room for the draft to be of that size.
func (c *claim) grow(ctx context.Context, size int64) error {
	if c.tryGrow(size) == nil {
		return nil
	}
	// The measure is old: a snapshot may have been deleted since, or counted twice as it was published.
	if err := c.measure(ctx); err != nil {
		return err
	}
	return c.tryGrow(size)
}

func (c *claim) tryGrow(size int64) error {
	c.ledger.mu.Lock()
	defer c.ledger.mu.Unlock()
	used := c.stored
	for other := range c.others {
		used.add(c.at, other.at, other.growth())
	}
	const refusal = "the snapshot does not fit quotas.snapshots%s: %d of %d bytes are in use; delete snapshots, or save less"
	switch {
	case used.user+size > c.limits.User:
		return api.Errorf(api.CodeQuotaExceeded, refusal, "_per_user", used.user, c.limits.User)
	case c.at.tenant != "" && used.tenant+size > c.limits.Tenant:
		return api.Errorf(api.CodeQuotaExceeded, refusal, "_per_tenant", used.tenant, c.limits.Tenant)
	case c.limits.All != 0 && used.all+size > c.limits.All:
		// What other users hold is not this one's to know.
		return api.Errorf(api.CodeQuotaExceeded, "the snapshot does not fit quotas.snapshots, which is %d bytes for all users; delete snapshots, save less, or tell an admin", c.limits.All)
	}
	c.written = size
	return nil
}
