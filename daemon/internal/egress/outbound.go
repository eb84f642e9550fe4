package egress

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const lookupTimeout = 10 * time.Second

// outbound is a connection that counts against the cap, from before it is dialled.
type outbound struct {
	Conn
	gate    *Gate
	target  policy.Target
	address netip.Addr
	own     []netip.Addr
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
	o.gate.emit(api.EventEgressAllowed, events.Egress{Host: hostOf(o.target), Port: o.target.Port, Address: o.address.String()})
}

// dial matches the target, resolves it, judges each address, and dials that very address.
func (g *Gate) dial(target policy.Target) (*outbound, error) {
	conn := &outbound{gate: g, target: target}
	conn.revoked, conn.revoke = context.WithCancel(g.ctx)
	if err := conn.open(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (o *outbound) open() error {
	g, target := o.gate, o.target
	g.mu.Lock()
	reach, full := g.reach, len(g.conns) >= MaxConnections
	if reach.Allows(target) && !full {
		g.conns[o] = struct{}{}
	}
	g.mu.Unlock()
	if !reach.Allows(target) {
		return g.deny(target, notAllowed)
	} else if full {
		return g.deny(target, fmt.Sprintf("the sandbox already holds %d connections", MaxConnections))
	}

	addresses := o.resolve(reach)
	if len(addresses) == 0 || o.revoked.Err() != nil {
		return o.failed("the name did not resolve", nil) // the resolver's own error names the host's DNS server
	}
	own, err := g.network.OwnAddresses()
	if err != nil {
		return g.deny(target, "the host's own addresses cannot be listed")
	}
	var admitted []netip.Addr
	for _, address := range addresses {
		if reach.Admits(target, address, own) {
			admitted = append(admitted, address.Unmap())
		}
	}
	if len(admitted) == 0 {
		return g.deny(target, "its address is loopback, private, link-local or the host's own, and no CIDR in the profile names it")
	}
	dialled, address, err := g.network.dialAny(o.revoked, admitted, target.Port)
	if err != nil {
		return o.failed("the connection failed", err)
	}
	g.mu.Lock()
	o.Conn, o.address, o.own = dialled, address, own
	_, counted := g.conns[o]
	stillAllowed := counted && g.reach.Admits(target, address, own) // the policy may have changed meanwhile
	g.mu.Unlock()
	if !stillAllowed {
		return g.deny(target, notAllowed)
	}
	return nil
}

// failed reports a connection that could not be made. cause may be nil.
func (o *outbound) failed(reason string, cause error) error {
	switch {
	case o.gate.ctx.Err() != nil:
		return o.gate.ctx.Err()
	case o.revoked.Err() != nil:
		return o.gate.deny(o.target, notAllowed)
	}
	o.gate.emit(api.EventEgressAllowed, events.Egress{Host: hostOf(o.target), Port: o.target.Port, Reason: reason})
	if cause == nil {
		return errors.New(reason)
	}
	return cause
}

func (o *outbound) resolve(reach policy.Reach) []netip.Addr {
	if o.target.Address.IsValid() {
		return []netip.Addr{o.target.Address}
	}
	if fixed, found := reach.Hosts[o.target.Name]; found {
		return []netip.Addr{fixed}
	}
	ctx, cancel := context.WithTimeout(o.revoked, lookupTimeout)
	defer cancel()
	addresses, err := o.gate.network.Lookup(ctx, o.target.Name)
	if err != nil {
		return nil
	}
	return addresses
}
