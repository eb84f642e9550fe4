package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	dialTimeout       = 10 * time.Second
	maxAddressesTried = 4
	// headStart is how long an address may be silent before the next is tried beside it.
	headStart = 300 * time.Millisecond
)

// Network is the host's side of egress. Tests put their own in its place.
type Network struct {
	Lookup       func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial         func(ctx context.Context, to netip.AddrPort) (Conn, error)
	OwnAddresses func() ([]netip.Addr, error)
}

// Conn is a connection whose two directions end apart.
type Conn = link.Conn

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

// dialAny returns the first connection that one of the addresses gives. A host
// whose IPv6 route drops everything is common, so the families take turns, and
// no attempt waits for a silent one.
func (n Network) dialAny(ctx context.Context, addresses []netip.Addr, port uint16) (Conn, netip.Addr, error) {
	type attempt struct {
		conn    Conn
		address netip.Addr
		err     error
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	waiting, running, finished := alternate(addresses), 0, make(chan attempt)
	defer func() {
		for cancel(); running > 0; running-- {
			if late := <-finished; late.err == nil {
				_ = late.conn.Close()
			}
		}
	}()
	var last attempt
	for len(waiting) > 0 || running > 0 {
		var next <-chan time.Time
		if len(waiting) > 0 {
			address := waiting[0]
			waiting, running, next = waiting[1:], running+1, time.After(headStart)
			go func() {
				conn, err := n.Dial(ctx, netip.AddrPortFrom(address, port))
				finished <- attempt{conn, address, err}
			}()
		}
		select {
		case <-next:
		case last = <-finished:
			if running--; last.err == nil {
				return last.conn, last.address, nil
			}
		}
	}
	if inner, ok := errors.AsType[*net.OpError](last.err); ok {
		last.err = inner.Err // without the addresses, which the sandbox need not learn
	}
	return nil, netip.Addr{}, last.err
}

// alternate picks the addresses to try: the first, then one of the other family, and so on.
func alternate(addresses []netip.Addr) (picked []netip.Addr) {
	left := slices.Clone(addresses)
	for next := 0; len(left) > 0 && len(picked) < maxAddressesTried; {
		address := left[next]
		picked, left = append(picked, address), slices.Delete(left, next, next+1)
		next = max(0, slices.IndexFunc(left, func(other netip.Addr) bool { return other.Is4() != address.Is4() }))
	}
	return picked
}
