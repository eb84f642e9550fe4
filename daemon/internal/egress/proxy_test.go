package egress

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
)

// web answers one request with what reply writes, and then closes.
func web(reply func(r *http.Request, w io.Writer)) func(Conn) {
	return func(conn Conn) {
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")
			reply(request, conn)
		}
	}
}

func bodyOf(t *testing.T, response *http.Response) string {
	t.Helper()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return string(body)
}

func TestProxyPassesARequestOnAsItWasSent(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkAllowlist, "a.test")
		f.serve = web(func(r *http.Request, w io.Writer) { fmt.Fprint(w, r.Host, r.RequestURI, " ", r.Header) })
		for _, path := range []string{"/", "/@demo%2fpad", "/a/../b//c", "//a%2Fb", "/a%2fb|{c}", "/é", "/%7e?a=%zz;b&&c=+", "/a?"} {
			response, _ := f.ask("GET", "http://a.test"+path, "X-Forwarded-For: me\r\n", "Proxy-Connection: keep-alive\r\n")
			// The Host is the one that was allowed, whatever the header said.
			if got, want := bodyOf(t, response), "a.test"+path+" map[X-Forwarded-For:[me]]"; got != want {
				t.Errorf("the server saw %s, want %s", got, want)
			}
		}
	})
}

func TestProxyExplainsARequestThatIsNotForAProxy(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		for _, request := range [][2]string{{"GET", "/"}, {"GET", "ftp://a.test/"}, {"CONNECT", "a.test"}, {"CONNECT", "a.test:0"}, {"CONNECT", "a.test:65536"}} {
			if response, _ := f.ask(request[0], request[1]); response.StatusCode != 400 || !strings.Contains(bodyOf(t, response), "CONNECT HOST:PORT") {
				t.Errorf("%s gave %s", request, response.Status)
			}
		}
		f.want()
	})
}

func TestNoDeadlineCutsASlowTransfer(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		f.serve = web(func(_ *http.Request, w io.Writer) {
			for range 3 {
				time.Sleep(time.Hour)
				fmt.Fprint(w, "x")
			}
		})
		if response, _ := f.ask("GET", "http://a.test/"); bodyOf(t, response) != "xxx" {
			t.Error("the proxied reply was cut")
		}

		f.serve = func(conn Conn) { _, _ = io.Copy(conn, conn) }
		_, tunnel := f.ask("CONNECT", "a.test:443")
		streams := []*link.Stream{tunnel, f.open(link.OpConnect, "a.test", 443)}
		for _, stream := range streams {
			hello := helloFor("a.test")
			_, _ = stream.Write(hello)
			_, err := io.ReadFull(stream, hello)
			check(t, err)
		}
		time.Sleep(time.Hour)
		for _, stream := range streams {
			if !echoes(stream) {
				t.Error("an idle TLS connection was cut")
			}
		}
	})
}

// helloFor returns the first message of a TLS client.
func helloFor(name string) []byte {
	near, far := newPipe()
	defer far.Close()
	go func() { _ = tls.Client(near, &tls.Config{ServerName: name, InsecureSkipVerify: true}).Handshake() }()
	hello := make([]byte, 16<<10)
	n, _ := far.Read(hello)
	return hello[:n]
}

func TestPort443CarriesOnlyTLSForTheAllowedName(t *testing.T) {
	const needsTLS = "egress.denied a.test:443 port 443 needs TLS with that server name"
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkAllowlist, "a.test", "b.test")
		for _, c := range []struct {
			sent    []byte
			passes  bool
			verdict string
		}{
			{helloFor("A.Test"), true, "egress.allowed a.test:443 1.2.3.4"},
			{nil, true, "egress.allowed a.test:443 1.2.3.4"},
			{helloFor("b.test"), false, "egress.denied b.test:443 that TLS server name was sent on a connection to a.test"},
			{helloFor(""), false, needsTLS},
			{helloFor("a.test")[:100], false, needsTLS},
			{[]byte("GET / HTTP/1.0\r\n\r\n"), false, needsTLS},
		} {
			stream := f.open(link.OpConnect, "a.test", 443)
			for piece := range slices.Chunk(c.sent, 64) {
				_, _ = stream.Write(piece)
			}
			check(t, stream.CloseWrite())
			want := accessDenied
			if c.passes {
				want = string(c.sent)
			}
			if got, err := io.ReadAll(stream); string(got) != want || err != nil {
				t.Errorf("%s: received %.20q, %v, want %.20q", c.verdict, got, err, want)
			}
			f.want("lookup a.test", "dial 1.2.3.4:443", c.verdict)
		}
	})
}
