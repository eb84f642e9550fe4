package egress

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/netip"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// transcript is a connection whose other side has said all that it will.
type transcript struct {
	Conn
	said  io.Reader
	heard bytes.Buffer
}

func (c *transcript) Read(p []byte) (int, error)  { return c.said.Read(p) }
func (c *transcript) Write(p []byte) (int, error) { return c.heard.Write(p) }

func FuzzHelloGivesOnlyANormalNameAndIsNeverAnswered(f *testing.F) {
	for _, name := range []string{"a.test", "A.Test", "b\x00.test"} {
		client := &transcript{said: strings.NewReader("")}
		_ = tls.Client(client, &tls.Config{ServerName: name, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake()
		f.Add(client.heard.Bytes())
	}
	f.Fuzz(func(t *testing.T, hello []byte) {
		conn := &transcript{said: bytes.NewReader(hello)}
		name := serverName(conn, conn)
		if again, _ := policy.NormalizeHost(name); again != name || conn.heard.Len() > 0 {
			t.Errorf("the name is %q, and %d bytes were sent back", name, conn.heard.Len())
		}
	})
}

func FuzzUpstreamsAnswerLosesNoneOfTheHostsData(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\n\r\nhello"))
	f.Add([]byte("HTTP/1.0 407 Who\r\nContent-Length: 2\r\n\r\nno"))
	f.Fuzz(func(t *testing.T, answer []byte) {
		conn := &transcript{said: bytes.NewReader(answer)}
		early, err := askForTunnel(conn, "a.test:443", nil)
		if err != nil {
			return
		}
		rest, _ := io.ReadAll(conn)
		head, found := bytes.CutSuffix(answer, append(early, rest...))
		if !found || !bytes.HasSuffix(head, []byte("\n")) || !bytes.Contains(head, []byte("2")) {
			t.Errorf("the tunnel starts with %q", early)
		}
	})
}

func FuzzProxyReachesOnlyWhatIsAllowed(f *testing.F) {
	for _, head := range []string{
		"CONNECT a.test:22 HTTP/1.1", "CONNECT b.test:22 HTTP/1.1", "CONNECT [::ffff:1.2.3.4]:22 HTTP/1.1",
		"GET http://A.test.:22/x?y HTTP/1.1\r\nHost: b.test", "GET http://a.test:22@b.test/ HTTP/1.0", "OPTIONS * HTTP/1.1\r\nHost: a.test",
	} {
		f.Add([]byte(head + "\r\n\r\n"))
	}
	reach, err := (&policy.Profile{AllowOpen: true}).Reach(api.Network{Mode: api.NetworkAllowlist, Allow: []string{"a.test:22"}})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, sent []byte) {
		strayed := make(chan string, 1)
		expect := func(got, want string) {
			if got != want {
				select {
				case strayed <- got:
				default:
				}
			}
		}
		gate := NewGate(t.Context(), Network{
			Lookup: func(_ context.Context, name string) ([]netip.Addr, error) {
				expect(name, "a.test")
				return addresses("1.2.3.4"), nil
			},
			Dial: func(_ context.Context, to netip.AddrPort) (Conn, error) {
				expect(to.String(), "1.2.3.4:22")
				return nil, errors.New("nothing is there")
			},
			OwnAddresses: func() ([]netip.Addr, error) { return nil, nil },
		}, func(api.EventType, any) {})
		gate.Update(reach)
		daemon, agent, err := link.Pipe(false, 0)
		check(t, err)
		defer daemon.Close()
		go daemon.Serve(gate.Handle)
		stream, err := agent.Open(link.Request{Op: link.OpProxy})
		check(t, err)

		go func() {
			_, _ = stream.Write(sent)
			_ = stream.CloseWrite()
		}()
		_, _ = io.Copy(io.Discard, stream)

		if len(strayed) > 0 {
			t.Errorf("the host reached for %q", <-strayed)
		}
		check(t, daemon.Fault())
	})
}
