// Package egress decides on, makes and relays a sandbox's outbound connections.
package egress

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// MaxConnections is how many outbound connections one sandbox may hold. More wait.
	MaxConnections = 128
	// Decisions are paced, so that one sandbox cannot flood the event log.
	decisionsPerSecond = 200
	decisionBurst      = 2000
	maxDeniedListed    = 100
)

// Gate stands between one sandbox and the network. A new Gate allows nothing.
type Gate struct {
	ctx     context.Context
	network Network
	emit    func(api.EventType, any)
	pace    *rate.Limiter
	places  chan struct{}

	authority atomic.Pointer[authority] // nil until a host with rules is within reach
	ruled     atomic.Pointer[ruledAddresses]

	mu       sync.Mutex
	reach    policy.Reach
	conns    map[*outbound]struct{}
	watchers map[*[]string]struct{}
}

// NewGate returns a gate whose connections all end with ctx.
func NewGate(ctx context.Context, network Network, emit func(api.EventType, any)) *Gate {
	g := &Gate{
		ctx: ctx, network: network, emit: emit, pace: rate.NewLimiter(decisionsPerSecond, decisionBurst),
		places: make(chan struct{}, MaxConnections), conns: map[*outbound]struct{}{}, watchers: map[*[]string]struct{}{},
	}
	context.AfterFunc(ctx, func() { g.Update(policy.Reach{}) })
	return g
}

// Update replaces what is allowed, and closes the connections that no longer
// are, those still being made among them.
func (g *Gate) Update(reach policy.Reach) {
	var revoked []*outbound
	g.mu.Lock()
	g.reach = reach
	for conn := range g.conns {
		if !conn.standsUnder(reach) {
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

func placeOf(target policy.Target) string {
	return net.JoinHostPort(hostOf(target), strconv.Itoa(int(target.Port)))
}

func (g *Gate) deny(target policy.Target, reason string) error { return g.denyBy(nil, target, reason) }

// denyBy records a refusal. If there is a rule, reason completes "the rule NAME ...".
func (g *Gate) denyBy(rule *policy.HostRule, target policy.Target, reason string) error {
	where, event := placeOf(target), events.Egress{Host: hostOf(target), Port: target.Port, Reason: reason}
	if rule != nil {
		event.Rule, event.Reason = rule.Name, fmt.Sprintf("the rule %q %s", rule.Name, reason)
	}
	g.emit(api.EventEgressDenied, event)
	g.mu.Lock()
	defer g.mu.Unlock()
	for denied := range g.watchers {
		if len(*denied) < maxDeniedListed && !slices.Contains(*denied, where) {
			*denied = append(*denied, where)
		}
	}
	return &denial{where, event.Reason}
}

const (
	notAllowed   = "it is not in this sandbox's allowlist"
	rulesChanged = "its rules have just changed; connect again"
)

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
