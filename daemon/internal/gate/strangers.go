package gate

import (
	"net/netip"
	"slices"
	"time"
)

// What a connection may cost before a request of its own has been admitted.
const (
	maxStrangers     = 1024
	strangerPatience = 10 * time.Second
	// maxHandshakeBytes is several times a browser's.
	maxHandshakeBytes = 16 << 10
	maxHeadBytes      = 16 << 10
	maxHeadLines      = 100
)

// strangers are the connections that have yet to be admitted. It is not safe for concurrent use.
type strangers struct {
	bySource map[netip.Prefix][]*conn // the oldest first
	count    int
}

// sourceOf takes an IPv6 network for one source, since one host can use all of it.
func sourceOf(address netip.Addr) netip.Prefix {
	address = address.Unmap()
	source, _ := address.Prefix(min(address.BitLen(), 64))
	return source
}

func (s *strangers) add(c *conn) {
	if s.bySource == nil {
		s.bySource = map[netip.Prefix][]*conn{}
	}
	s.bySource[c.source] = append(s.bySource[c.source], c)
	s.count++
	c.strangeSince = time.Now()
}

func (s *strangers) remove(c *conn) {
	if c.strangeSince.IsZero() {
		return
	}
	c.strangeSince = time.Time{}
	s.count--
	s.bySource[c.source] = slices.DeleteFunc(s.bySource[c.source], func(other *conn) bool { return other == c })
	if len(s.bySource[c.source]) == 0 {
		delete(s.bySource, c.source)
	}
}

// surplus returns, if there are too many, the oldest of the source that has the most. So a flood pushes out only its own.
func (s *strangers) surplus() *conn {
	if s.count <= maxStrangers {
		return nil
	}
	var most []*conn
	for _, own := range s.bySource {
		if len(own) > len(most) || len(own) == len(most) && own[0].strangeSince.Before(most[0].strangeSince) {
			most = own
		}
	}
	return most[0]
}

// estrange needs g.mu. It puts a connection among the strangers, and starts its clock.
func (g *Gate) estrange(c *conn) {
	if !c.strangeSince.IsZero() {
		return
	}
	g.strangers.add(c)
	c.expiry.Reset(g.patience)
	if surplus := g.strangers.surplus(); surplus != nil {
		g.drop(surplus)
	}
}
