package egress

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	lookupTimeout = 10 * time.Second
	// briefLookup is for a name that an upstream proxy resolves, where the host's own DNS may never answer.
	briefLookup = time.Second
)

// outbound is a connection that a change of policy can revoke, from before it has a place.
type outbound struct {
	Conn
	gate    *Gate
	target  policy.Target
	address netip.Addr // not valid if only an upstream proxy knows it
	own     []netip.Addr
	// judged are the rules that its requests have passed, and nil if nobody reads them.
	judged *policy.HostRules
	// opened are the sandbox's rules at the time when it was opened.
	opened *policy.HostRules
	// revoked ends with Close, which stops a lookup, a dial, or a relay that is blocked on the sandbox's side.
	revoked context.Context
	revoke  context.CancelFunc
}

func (o *outbound) Close() error {
	o.gate.mu.Lock()
	delete(o.gate.conns, o)
	conn := o.Conn
	o.gate.mu.Unlock()
	o.revoke()
	if conn == nil {
		return nil
	}
	return conn.Close()
}

func (o *outbound) announce() {
	event := events.Egress{Host: hostOf(o.target), Port: o.target.Port}
	if o.address.IsValid() {
		event.Address = o.address.String()
	}
	if rule := o.judged.For(o.target); rule != nil {
		event.Rule = rule.Name
	}
	o.gate.emit(api.EventEgressAllowed, event)
}

// fitsRules says whether the connection is judged by the very rules that reach has for it, if any.
func (o *outbound) fitsRules(reach policy.Reach) bool {
	switch {
	case reach.Rules.For(o.target) != nil:
		return o.judged == reach.Rules
	case o.target.Address.IsValid():
		return reach.Rules == nil || o.opened == reach.Rules // or it may now be a ruled host's address
	}
	return o.judged == nil
}

// standsUnder needs the gate's lock. It says whether reach allows the connection, as far as it has got.
func (o *outbound) standsUnder(reach policy.Reach) bool {
	return reach.Allows(o.target) && o.fitsRules(reach) && (!o.address.IsValid() || reach.Admits(o.target, o.address, o.own))
}

// dial matches the target, resolves it, judges each address, and dials that very address.
// ctx ends only the wait for a place.
func (g *Gate) dial(ctx context.Context, target policy.Target, judged *policy.HostRules) (*outbound, error) {
	conn := &outbound{gate: g, target: target, judged: judged}
	conn.revoked, conn.revoke = context.WithCancel(g.ctx)
	if err := conn.open(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (o *outbound) open(ctx context.Context) error {
	g, target := o.gate, o.target
	g.mu.Lock()
	reach := g.reach
	o.opened = reach.Rules
	if o.standsUnder(reach) {
		g.conns[o] = struct{}{}
	}
	g.mu.Unlock()
	if !reach.Allows(target) {
		return g.deny(target, notAllowed)
	} else if !o.fitsRules(reach) {
		return g.deny(target, rulesChanged)
	}
	if err := o.awaitPlace(ctx); err != nil {
		return err
	}

	if target.Address.IsValid() {
		if rule := g.ruleAt(reach, target.Address); rule != nil {
			return g.denyBy(rule, target, "is for a host at this address; connect to it by name")
		}
	}
	dialled, address, own, err := o.connect(reach)
	if err != nil {
		return err
	}
	g.mu.Lock()
	o.Conn, o.address, o.own = dialled, address, own
	_, counted := g.conns[o]
	stillAllowed := counted && o.standsUnder(g.reach) // the policy may have changed meanwhile
	g.mu.Unlock()
	if !stillAllowed {
		return g.deny(target, notAllowed)
	}
	return nil
}

// connect returns a connection, the address that was judged for it, and the host's own.
func (o *outbound) connect(reach policy.Reach) (conn Conn, address netip.Addr, own []netip.Addr, err error) {
	g, target, patience := o.gate, o.target, lookupTimeout
	_, fixed := reach.Hosts[target.Name]
	byName := target.Name != "" && !fixed && reach.Upstream.Carries(target, netip.Addr{}) && reach.Upstream.ByName
	if byName {
		patience = briefLookup
	}
	ctx, cancel := context.WithTimeout(o.revoked, patience)
	defer cancel()
	addresses := g.resolve(ctx, reach, target)
	if len(addresses) == 0 && !byName || o.revoked.Err() != nil {
		return nil, address, nil, o.failed("the name did not resolve", nil) // the resolver's own error names the host's DNS server
	}
	if own, err = g.network.OwnAddresses(); err != nil {
		return nil, address, nil, o.failed("the host's own addresses cannot be listed", nil)
	}
	var admitted []netip.Addr
	for _, address := range addresses {
		if reach.Admits(target, address, own) {
			admitted = append(admitted, address.Unmap())
		}
	}
	// A proxy that is given the name may pick any of them.
	if len(admitted) < len(addresses) && (byName || len(admitted) == 0) {
		return nil, address, nil, g.deny(target, "its address is loopback, private, link-local or the host's own, and no CIDR in the profile names it")
	}
	if byName {
		admitted = append(admitted, netip.Addr{})[:1] // one attempt, with no address if none is known
	}
	conn, address, err = g.network.through(reach.Upstream, target, byName).dialAny(o.revoked, admitted, target.Port)
	if err != nil {
		err = o.failed("the connection failed", err)
	}
	return conn, address, own, err
}

// failed reports a connection that could not be made. cause may be nil.
func (o *outbound) failed(reason string, cause error) error {
	switch {
	case o.gate.ctx.Err() != nil:
		return o.gate.ctx.Err()
	case o.revoked.Err() != nil:
		return o.gate.deny(o.target, notAllowed)
	}
	o.gate.noteFailure(o.target, reason)
	if cause == nil {
		return errors.New(reason)
	}
	return cause
}

func (g *Gate) noteFailure(target policy.Target, reason string) {
	g.emit(api.EventEgressAllowed, events.Egress{Host: hostOf(target), Port: target.Port, Reason: reason})
}

func (g *Gate) resolve(ctx context.Context, reach policy.Reach, target policy.Target) []netip.Addr {
	if target.Address.IsValid() {
		return []netip.Addr{target.Address}
	}
	if fixed, found := reach.Hosts[target.Name]; found {
		return []netip.Addr{fixed}
	}
	addresses, err := g.network.Lookup(ctx, target.Name)
	if err != nil {
		return nil
	}
	return addresses
}
