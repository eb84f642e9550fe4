package agent

import (
	"errors"
	"io"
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
	session *link.Session
	sizes   link.Sizes
	relays  chan struct{}
	waiting chan struct{}
	workers sync.WaitGroup

	mu        sync.Mutex
	addresses map[string]netip.Addr
	listening map[netip.AddrPort]bool
	// listeners is nil once they have been closed.
	listeners []io.Closer
}

func (a *agent) enableEgress() error {
	a.egressMu.Lock()
	defer a.egressMu.Unlock()
	if a.egress != nil {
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
	e := &egress{
		session: a.session, sizes: a.sizes, relays: make(chan struct{}, a.sizes.Relays()), waiting: make(chan struct{}, maxWaiting),
		addresses: map[string]netip.Addr{}, listening: map[netip.AddrPort]bool{}, listeners: []io.Closer{resolver, proxy},
	}
	e.workers.Go(func() { e.relayFrom(proxy, link.Request{Op: link.OpProxy}) })
	for range resolvers {
		e.workers.Go(func() { e.resolve(resolver) })
	}
	a.egress = e
	return nil
}

// stopEgress forgets every name and closes every listener. It waits for the connections, which the daemon must have ended.
func (a *agent) stopEgress() {
	a.egressMu.Lock()
	defer a.egressMu.Unlock()
	e := a.egress
	if e == nil {
		return
	}
	a.egress = nil
	e.mu.Lock()
	for _, listener := range e.listeners {
		_ = listener.Close()
	}
	e.listeners = nil
	e.mu.Unlock()
	e.workers.Wait()
}

// relayFrom passes a listener's connections to the daemon, until it is closed.
func (e *egress) relayFrom(listener net.Listener, request link.Request) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(50 * time.Millisecond) // out of descriptors or memory, for now
			continue
		}
		e.waiting <- struct{}{}
		e.workers.Go(func() { e.relay(newResetTCP(conn), &request) })
	}
}

func (e *egress) relay(conn resetTCP, request *link.Request) {
	defer conn.Close()
	if !e.awaitRelay() {
		return
	}
	defer func() { <-e.relays }()
	stream, err := e.session.Open(*request)
	if err != nil {
		return
	}
	defer finish(stream)
	link.RelayUpTo(e.sizes.Relay, conn, stream)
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

func (e *egress) resolve(conn net.PacketConn) {
	packet := make([]byte, 1500)
	for {
		n, client, err := conn.ReadFrom(packet)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			continue
		}
		if reply := respond(packet[:n], e.addressOf); reply != nil {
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
func (e *egress) addressOf(name string) (netip.Addr, error) {
	stream, err := e.session.Open(link.Request{Op: link.OpLookup, Host: name})
	if err != nil {
		return netip.Addr{}, err
	}
	defer finish(stream)
	var ports []uint16
	if err := stream.Receive(link.KindReply, &ports); err != nil || len(ports) == 0 {
		return netip.Addr{}, err
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.listeners == nil {
		return netip.Addr{}, net.ErrClosed
	}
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
			e.listeners = append(e.listeners, listener)
			e.workers.Go(func() { e.relayFrom(listener, link.Request{Op: link.OpConnect, Host: name, Port: port}) })
		}
	}
	return address, nil
}
