package agent

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

const (
	maxNames = 2048
	// maxWaiting is how many connections wait here for a relay, each for relayPatience. More wait in the kernel.
	maxWaiting    = 256
	relayPatience = time.Minute
	resolvers     = 2
)

// egress gives programs two ways to the link: a resolver that hands out
// loopback addresses on which the agent listens, and an HTTP proxy. It decides
// nothing. The daemon judges every name and connection.
type egress struct {
	mu        sync.Mutex
	relays    chan struct{} // nil until enabled
	waiting   chan struct{}
	addresses map[string]netip.Addr
	listening map[netip.AddrPort]bool
}

func (a *agent) enableEgress() error {
	e := &a.egress
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.relays != nil {
		return nil
	}
	resolver, err := net.ListenPacket("udp4", "127.0.0.1:53")
	if err != nil {
		return api.Errorf(api.CodeConflict, "the sandbox's resolver cannot start: %v", err)
	}
	proxy, err := net.Listen("tcp4", link.ProxyAddress)
	if err != nil {
		_ = resolver.Close()
		return api.Errorf(api.CodeConflict, "the sandbox's proxy cannot start: %v", err)
	}
	e.relays = make(chan struct{}, a.sizes.Relays())
	e.waiting = make(chan struct{}, maxWaiting)
	e.addresses = map[string]netip.Addr{}
	e.listening = map[netip.AddrPort]bool{}
	go a.relayFrom(proxy, link.Request{Op: link.OpProxy})
	for range resolvers {
		go a.resolve(resolver)
	}
	return nil
}

// relayFrom passes a listener's connections to the daemon, for the agent's life.
func (a *agent) relayFrom(listener net.Listener, request link.Request) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors or memory, for now
			continue
		}
		a.egress.waiting <- struct{}{}
		go a.relay(newResetTCP(conn), &request)
	}
}

func (a *agent) relay(conn resetTCP, request *link.Request) {
	defer conn.Close()
	if !a.egress.awaitRelay() {
		return
	}
	defer func() { <-a.egress.relays }()
	stream, err := a.session.Open(*request)
	if err != nil {
		return
	}
	defer finish(stream)
	link.RelayUpTo(a.sizes.Relay, conn, stream)
}

// awaitRelay gives up a place among the waiting, and says whether it got one among the relays.
func (e *egress) awaitRelay() bool {
	defer func() { <-e.waiting }()
	select {
	case e.relays <- struct{}{}:
		return true
	case <-time.After(relayPatience):
		return false
	}
}

// finish returns once a stream no longer counts against link.MaxAgentStreams, past which the daemon ends the sandbox.
func finish(stream *link.Stream) {
	_ = stream.Close()
	<-stream.Gone()
}

// resetTCP is reset by a close that no CloseWrite came before, so that a program
// never takes a connection that was cut or refused for one that ended.
type resetTCP struct{ rawTCP }

func newResetTCP(conn net.Conn) resetTCP {
	c := resetTCP{newRawTCP(conn)}
	_ = c.tcp.SetLinger(0)
	return c
}

func (c resetTCP) CloseWrite() error { return errors.Join(c.tcp.SetLinger(-1), c.tcp.CloseWrite()) }

func (a *agent) resolve(conn net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		n, client, err := conn.ReadFrom(packet)
		if err != nil {
			continue
		}
		if reply := respond(packet[:n], a.addressOf); reply != nil {
			_, _ = conn.WriteTo(reply, client)
		}
	}
}

// respond returns the answer to a DNS packet, or nil if it is not a query with one question.
func respond(packet []byte, addressOf func(string) (netip.Addr, error)) []byte {
	// Not Message.Unpack, which would expand every record that a program put in its query.
	var parser dnsmessage.Parser
	header, err := parser.Start(packet)
	if err != nil || header.Response {
		return nil
	}
	question, err := parser.Question()
	if err != nil || !errors.Is(parser.SkipQuestion(), dnsmessage.ErrSectionDone) {
		return nil
	}
	reply, err := answer(header, question, addressOf).Pack()
	if err != nil {
		return nil
	}
	return reply
}

func answer(query dnsmessage.Header, question dnsmessage.Question, addressOf func(string) (netip.Addr, error)) *dnsmessage.Message {
	reply := &dnsmessage.Message{Questions: []dnsmessage.Question{question}, Header: dnsmessage.Header{
		ID: query.ID, Response: true, Authoritative: true, RecursionDesired: query.RecursionDesired, RecursionAvailable: true,
	}}
	if question.Type != dnsmessage.TypeA {
		return reply // no such record; the A query that goes with it gets the verdict
	}
	address, err := addressOf(strings.ToLower(strings.TrimSuffix(question.Name.String(), ".")))
	switch {
	case err != nil:
		reply.RCode = dnsmessage.RCodeServerFailure
	case !address.IsValid():
		reply.RCode = dnsmessage.RCodeNameError
	default:
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET},
			Body:   &dnsmessage.AResource{A: address.As4()},
		}}
	}
	return reply
}

// addressOf returns the loopback address that stands for a name, or the zero
// address if the daemon refuses the name.
func (a *agent) addressOf(name string) (netip.Addr, error) {
	stream, err := a.session.Open(link.Request{Op: link.OpLookup, Host: name})
	if err != nil {
		return netip.Addr{}, err
	}
	defer finish(stream)
	var ports []uint16
	if err := stream.Receive(link.KindReply, &ports); err != nil || len(ports) == 0 {
		return netip.Addr{}, err
	}

	e := &a.egress
	e.mu.Lock()
	defer e.mu.Unlock()
	address, known := e.addresses[name]
	if !known {
		n := len(e.addresses)
		if n >= maxNames {
			return netip.Addr{}, errors.New("too many names")
		}
		address = netip.AddrFrom4([4]byte{127, 64, byte(n / 250), byte(n%250 + 1)})
		e.addresses[name] = address
	}
	for _, port := range ports {
		place := netip.AddrPortFrom(address, port)
		if e.listening[place] {
			continue
		}
		// This fails while a program in the sandbox holds the port on all addresses.
		// The proxy still works then, and the next lookup tries again.
		if listener, err := net.Listen("tcp4", place.String()); err == nil {
			e.listening[place] = true
			go a.relayFrom(listener, link.Request{Op: link.OpConnect, Host: name, Port: port})
		}
	}
	return address, nil
}
