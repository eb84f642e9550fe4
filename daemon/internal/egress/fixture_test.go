package egress

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/containers/link/linktest"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// pipe is one end of a connection in memory.
type pipe struct {
	net.Conn
	out net.Conn
}

func newPipe() (near, far pipe) {
	near.Conn, far.out = net.Pipe()
	far.Conn, near.out = net.Pipe()
	return near, far
}

func (p pipe) Write(data []byte) (int, error) { return p.out.Write(data) }
func (p pipe) CloseWrite() error              { return p.out.Close() }

func (p pipe) Close() error {
	_ = p.out.Close()
	return p.Conn.Close()
}

// fixture is a gate between a real link and a made-up network. Nothing in it opens a socket.
type fixture struct {
	*Gate
	t      *testing.T
	agent  *link.Session
	daemon *link.Client
	// These may be replaced before the first connection.
	answer func(ctx context.Context, name string) ([]netip.Addr, error)
	accept func(ctx context.Context, to netip.AddrPort) error
	serve  func(Conn)

	notes  sync.Mutex
	traces []string
}

func addresses(texts ...string) (parsed []netip.Addr) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParseAddr(text))
	}
	return parsed
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// simulate runs a test on a simulated clock. Every name is 1.2.3.4, every server echoes, and the host is 1.1.9.9.
func simulate(t *testing.T, test func(*testing.T, *fixture)) {
	linktest.InBubble(t, func(t *testing.T) {
		f := &fixture{
			t:      t,
			answer: func(context.Context, string) ([]netip.Addr, error) { return addresses("1.2.3.4"), nil },
			accept: func(context.Context, netip.AddrPort) error { return nil },
			serve:  func(conn Conn) { _, _ = io.Copy(conn, conn) },
		}
		f.Gate = NewGate(t.Context(), Network{
			Lookup: func(ctx context.Context, name string) ([]netip.Addr, error) {
				f.note("lookup %s", name)
				return f.answer(ctx, name)
			},
			Dial:         f.dialFake,
			OwnAddresses: func() ([]netip.Addr, error) { return addresses("1.1.9.9"), nil },
		}, func(eventType api.EventType, data any) {
			event := data.(events.Egress)
			f.note("%s %s:%d %s%s", eventType, event.Host, event.Port, event.Address, event.Reason)
		})
		daemon, agent, err := link.Pipe(false, 0)
		check(t, err)
		f.agent, f.daemon = agent, daemon
		go daemon.Serve(f.Handle)
		defer daemon.Close()
		defer f.agent.Close()
		test(t, f)
	})
}

func (f *fixture) dialFake(ctx context.Context, to netip.AddrPort) (Conn, error) {
	f.note("dial %s", to)
	if err := f.accept(ctx, to); err != nil {
		return nil, err
	}
	near, far := newPipe()
	go func() {
		defer far.Close()
		f.serve(far)
	}()
	return near, nil
}

func (f *fixture) note(format string, args ...any) {
	f.notes.Lock()
	defer f.notes.Unlock()
	f.traces = append(f.traces, fmt.Sprintf(format, args...))
}

// taken returns every lookup, dial and event since it was last called.
func (f *fixture) taken() (traces []string) {
	synctest.Wait()
	f.notes.Lock()
	defer f.notes.Unlock()
	traces, f.traces = f.traces, nil
	return traces
}

func (f *fixture) want(traces ...string) {
	f.t.Helper()
	if got := f.taken(); !slices.Equal(got, traces) {
		f.t.Errorf("the host saw %q\nwant %q", got, traces)
	}
}

func (f *fixture) set(mode api.NetworkMode, allow ...string) {
	reach, err := (&policy.Profile{AllowOpen: true}).Reach(api.Network{Mode: mode, Allow: allow})
	check(f.t, err)
	f.Update(reach)
}

func (f *fixture) open(op link.Op, host string, port uint16) *link.Stream {
	stream, err := f.agent.Open(link.Request{Op: op, Host: host, Port: port})
	check(f.t, err)
	return stream
}

func (f *fixture) lookUp(name string) (ports []uint16) {
	stream := f.open(link.OpLookup, name, 0)
	defer stream.Close()
	check(f.t, stream.Receive(link.KindReply, &ports))
	return ports
}

// ask sends the proxy a request with no body. The stream is left at the reply's body.
func (f *fixture) ask(method, target string, headers ...any) (*http.Response, *link.Stream) {
	stream := f.open(link.OpProxy, "", 0)
	_, err := fmt.Fprintf(stream, "%s %s HTTP/1.1\r\nHost: elsewhere.test\r\n%s\r\n", method, target, fmt.Sprint(headers...))
	check(f.t, err)
	response, err := http.ReadResponse(bufio.NewReader(stream), nil)
	check(f.t, err)
	return response, stream
}

func echoes(conn io.ReadWriter) bool {
	reply := make([]byte, 4)
	_, _ = io.WriteString(conn, "ping")
	_, err := io.ReadFull(conn, reply)
	return err == nil && string(reply) == "ping"
}
