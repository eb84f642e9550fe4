// Package egress decides on, makes and relays a sandbox's outbound connections.
package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// MaxConnections is how many outbound connections one sandbox may hold.
	MaxConnections = 128
	// Decisions are paced, so that one sandbox cannot flood the event log.
	decisionsPerSecond = 200
	decisionBurst      = 2000
	maxDeniedListed    = 100
	lookupTimeout      = 10 * time.Second
	dialTimeout        = 10 * time.Second
	maxAddressesTried  = 4
)

// Network is the host's side of egress. Tests put their own in its place.
type Network struct {
	Lookup       func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial         func(ctx context.Context, to netip.AddrPort) (Conn, error)
	OwnAddresses func() ([]netip.Addr, error)
}

// Conn is a connection whose two directions end apart.
type Conn interface {
	net.Conn
	CloseWrite() error
}

// HostNetwork returns the real network.
func HostNetwork() Network {
	return Network{
		Lookup: func(ctx context.Context, name string) ([]netip.Addr, error) {
			if strings.Contains(name, ".") {
				name += "." // or the host's search domains would turn it into another name
			}
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		},
		Dial: func(ctx context.Context, to netip.AddrPort) (Conn, error) {
			return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, to)
		},
		OwnAddresses: func() (own []netip.Addr, err error) {
			addresses, err := net.InterfaceAddrs()
			for _, address := range addresses {
				if prefix, err := netip.ParsePrefix(address.String()); err == nil {
					own = append(own, prefix.Addr().Unmap())
				}
			}
			return own, err
		},
	}
}

// Gate stands between one sandbox and the network. A new Gate allows nothing.
type Gate struct {
	ctx     context.Context
	network Network
	emit    func(api.EventType, any)
	pace    *rate.Limiter

	mu       sync.Mutex
	reach    policy.Reach
	conns    map[*outbound]struct{}
	watchers map[*[]string]struct{}
}

// NewGate returns a gate whose connections all end with ctx.
func NewGate(ctx context.Context, network Network, emit func(api.EventType, any)) *Gate {
	g := &Gate{
		ctx: ctx, network: network, emit: emit, pace: rate.NewLimiter(decisionsPerSecond, decisionBurst),
		conns: map[*outbound]struct{}{}, watchers: map[*[]string]struct{}{},
	}
	context.AfterFunc(ctx, func() { g.Update(policy.Reach{}) })
	return g
}

// Update replaces what is allowed, and closes the connections that no longer are.
func (g *Gate) Update(reach policy.Reach) {
	var revoked []*outbound
	g.mu.Lock()
	g.reach = reach
	for conn := range g.conns {
		if conn.Conn != nil && !reach.Admits(conn.target, conn.address, conn.own) {
			revoked = append(revoked, conn)
		}
	}
	g.mu.Unlock()
	for _, conn := range revoked {
		_ = conn.Close()
	}
}

func (g *Gate) current() policy.Reach {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.reach
}

// Watch gathers what is denied, as host:port, until stop is called.
func (g *Gate) Watch() (stop func() []string) {
	denied := &[]string{}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watchers[denied] = struct{}{}
	return func() []string {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.watchers, denied)
		return *denied
	}
}

// denial is a refusal by policy, as opposed to a failure of the network.
type denial struct{ where, reason string }

func (d *denial) Error() string { return "sandboxd denied egress to " + d.where + ": " + d.reason }

func hostOf(target policy.Target) string {
	if target.Address.IsValid() {
		return target.Address.String()
	}
	return target.Name
}

func (g *Gate) deny(target policy.Target, reason string) error {
	host := hostOf(target)
	where := net.JoinHostPort(host, strconv.Itoa(int(target.Port)))
	g.emit(api.EventEgressDenied, events.Egress{Host: host, Port: target.Port, Reason: reason})
	g.mu.Lock()
	defer g.mu.Unlock()
	for denied := range g.watchers {
		if len(*denied) < maxDeniedListed && !slices.Contains(*denied, where) {
			*denied = append(*denied, where)
		}
	}
	return &denial{where, reason}
}

const notAllowed = "it is not in this sandbox's allowlist"

// parse normalises a host, and paces the decision that follows.
func (g *Gate) parse(host string, port uint16) (policy.Target, error) {
	if err := g.pace.Wait(g.ctx); err != nil {
		return policy.Target{}, err
	}
	target, err := policy.ParseTarget(host, port)
	if err != nil {
		// The text is the sandbox's own, and stays out of logs and results.
		return target, g.deny(policy.Target{Name: "invalid", Port: port}, "that is not a host name or an address")
	}
	return target, nil
}

// Handle serves one stream that the agent opened.
func (g *Gate) Handle(request link.Request, stream *link.Stream) {
	switch request.Op {
	case link.OpLookup:
		_ = stream.SendJSON(link.KindReply, g.ports(request.Host))
	case link.OpConnect:
		g.direct(request, stream)
	case link.OpProxy:
		g.serveProxy(stream)
	}
}

// ports answers the agent's resolver from the policy alone. The host looks nothing up.
func (g *Gate) ports(host string) []uint16 {
	target, err := g.parse(host, 0)
	if err != nil {
		return nil
	}
	ports := g.current().Ports(target.Name)
	if len(ports) == 0 {
		_ = g.deny(target, notAllowed)
	}
	return ports
}

// outbound is a connection that counts against the cap, from before it is dialled.
type outbound struct {
	Conn
	gate    *Gate
	target  policy.Target
	address netip.Addr
	own     []netip.Addr
	// revoked ends with Close, so that a relay which is blocked on the sandbox's side ends too.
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
func (g *Gate) dial(target policy.Target) (_ *outbound, err error) {
	conn := &outbound{gate: g, target: target}
	conn.revoked, conn.revoke = context.WithCancel(g.ctx)
	defer func() {
		if err != nil {
			_ = conn.Close()
		}
	}()
	g.mu.Lock()
	reach, full := g.reach, len(g.conns) >= MaxConnections
	if reach.Allows(target) && !full {
		g.conns[conn] = struct{}{}
	}
	g.mu.Unlock()
	if !reach.Allows(target) {
		return nil, g.deny(target, notAllowed)
	} else if full {
		return nil, g.deny(target, fmt.Sprintf("the sandbox already holds %d connections", MaxConnections))
	}

	addresses, err := g.resolve(reach, target)
	if err != nil {
		return nil, err
	}
	if conn.own, err = g.network.OwnAddresses(); err != nil {
		return nil, errors.New("the host's own addresses cannot be listed")
	}
	addresses = slices.DeleteFunc(addresses, func(address netip.Addr) bool { return !reach.Admits(target, address, conn.own) })
	if len(addresses) == 0 {
		return nil, g.deny(target, "its address is loopback, private, link-local or the host's own, and no CIDR in the profile names it")
	}
	for _, address := range addresses[:min(len(addresses), maxAddressesTried)] {
		ctx, cancel := context.WithTimeout(g.ctx, dialTimeout)
		dialled, dialErr := g.network.Dial(ctx, netip.AddrPortFrom(address.Unmap(), target.Port))
		cancel()
		if err = dialErr; err != nil {
			continue
		}
		g.mu.Lock()
		conn.Conn, conn.address = dialled, address.Unmap()
		stillAllowed := g.reach.Admits(target, address, conn.own) // the policy may have changed meanwhile
		g.mu.Unlock()
		if !stillAllowed {
			return nil, g.deny(target, notAllowed)
		}
		return conn, nil
	}
	g.emit(api.EventEgressAllowed, events.Egress{Host: hostOf(target), Port: target.Port, Reason: "the connection failed"})
	if inner, ok := errors.AsType[*net.OpError](err); ok {
		err = inner.Err // without the addresses
	}
	return nil, err
}

func (g *Gate) resolve(reach policy.Reach, target policy.Target) ([]netip.Addr, error) {
	if target.Address.IsValid() {
		return []netip.Addr{target.Address}, nil
	}
	if fixed, found := reach.Hosts[target.Name]; found {
		return []netip.Addr{fixed}, nil
	}
	ctx, cancel := context.WithTimeout(g.ctx, lookupTimeout)
	defer cancel()
	addresses, err := g.network.Lookup(ctx, target.Name)
	if err != nil || len(addresses) == 0 {
		g.emit(api.EventEgressAllowed, events.Egress{Host: target.Name, Port: target.Port, Reason: "the name did not resolve"})
		return nil, errors.New("the name did not resolve") // the resolver's own error names the host's DNS server
	}
	return addresses, nil
}
