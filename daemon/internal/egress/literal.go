package egress

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// addressMemory is how long the addresses of the ruled hosts are taken to hold.
const addressMemory = time.Minute

// ruledAddresses says which ruled host each address belongs to. It is never changed once it is shared.
type ruledAddresses struct {
	rules  *policy.HostRules
	found  time.Time
	owners map[netip.Addr]*policy.HostRule
}

// ruleAt returns the rule of a host that is known to be at address, or nil. A
// sandbox that could connect to the bare address would pass that rule by.
func (g *Gate) ruleAt(reach policy.Reach, address netip.Addr) *policy.HostRule {
	if reach.Rules == nil {
		return nil
	}
	known := g.ruled.Load()
	if known == nil || known.rules != reach.Rules || time.Since(known.found) > addressMemory {
		known = g.findRuled(reach)
		g.ruled.Store(known)
	}
	return known.owners[address.Unmap()]
}

func (g *Gate) findRuled(reach policy.Reach) *ruledAddresses {
	known := &ruledAddresses{rules: reach.Rules, found: time.Now(), owners: map[netip.Addr]*policy.HostRule{}}
	ctx, cancel := context.WithTimeout(g.ctx, lookupTimeout)
	defer cancel()
	var mu sync.Mutex
	var lookups errgroup.Group
	lookups.SetLimit(8)
	find := func(name string) {
		rule := reach.Rules.For(policy.Target{Name: name})
		if rule == nil {
			return
		}
		lookups.Go(func() error {
			addresses := g.resolve(ctx, reach, policy.Target{Name: name})
			mu.Lock()
			defer mu.Unlock()
			for _, address := range addresses {
				known.owners[address.Unmap()] = rule
			}
			return nil
		})
	}
	for name := range reach.Hosts { // those under a wildcard among them
		find(name)
	}
	for _, rule := range reach.Rules.List {
		find(rule.Host.Name())
	}
	_ = lookups.Wait()
	return known
}
