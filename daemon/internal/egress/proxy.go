package egress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// oneStream is a listener that yields one connection, and ends when that is closed.
type oneStream struct {
	stream *link.Stream
	taken  bool
}

func (o *oneStream) Accept() (net.Conn, error) {
	if o.taken {
		<-o.stream.Closed()
		return nil, net.ErrClosed
	}
	o.taken = true
	return orderly{o.stream}, nil
}

func (o *oneStream) Close() error   { return nil }
func (o *oneStream) Addr() net.Addr { return o.stream.LocalAddr() }

// orderly ends its data before it closes, as a socket does. The agent takes a bare close for a reset.
type orderly struct{ *link.Stream }

func (o orderly) Close() error {
	_ = o.CloseWrite()
	return o.Stream.Close()
}

type targetKey struct{}

// asSent undoes what net/http would change in a request on its way through.
func asSent(r *httputil.ProxyRequest) {
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	// RawPath is ignored once it holds a character such as |. Opaque is sent as it is, unless it starts like a host.
	if raw := r.In.URL.RawPath; !strings.HasPrefix(raw, "//") {
		r.Out.URL.Opaque = raw
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		r.Out.Header[name] = r.In.Header[name]
	}
}

// serveProxy speaks the HTTP proxy protocol on one connection from the sandbox.
func (g *Gate) serveProxy(stream *link.Stream) {
	// One for each client connection, so that kept-alive upstreams end with it.
	transport := &http.Transport{
		DisableCompression: true, MaxIdleConns: 2, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: helloTimeout,
		MaxResponseHeaderBytes: 1 << 20,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := g.dial(ctx.Value(targetKey{}).(policy.Target))
			if err != nil {
				return nil, err
			}
			conn.announce()
			return conn, nil
		},
	}
	defer transport.CloseIdleConnections()
	// net/http's own complaints would quote what the sandbox sent.
	silent := log.New(io.Discard, "", 0)
	forwarder := &httputil.ReverseProxy{
		Transport: transport, ErrorLog: silent, FlushInterval: -1,
		Rewrite: asSent,
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			status, text := explain(r.Context().Value(targetKey{}).(policy.Target), err)
			http.Error(w, text, status)
		},
	}
	server := &http.Server{
		ErrorLog: silent, ReadHeaderTimeout: helloTimeout, IdleTimeout: 5 * time.Minute, MaxHeaderBytes: 64 << 10,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			target, err := g.targetOf(r)
			switch {
			case errors.Is(err, errNotProxyRequest):
				http.Error(w, err.Error(), http.StatusBadRequest)
			case r.Method == http.MethodConnect:
				g.connect(w, stream, target, err)
			case err != nil:
				status, text := explain(target, err)
				http.Error(w, text, status)
			default:
				forwarder.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), targetKey{}, target)))
			}
		}),
	}
	_ = server.Serve(&oneStream{stream: stream})
}

var errNotProxyRequest = errors.New("this is sandboxd's HTTP proxy: send CONNECT HOST:PORT, or a request for a whole URL")

func (g *Gate) targetOf(r *http.Request) (policy.Target, error) {
	usual := map[string]string{"http": "80", "https": "443"}[r.URL.Scheme]
	port, err := strconv.ParseUint(cmp.Or(r.URL.Port(), usual), 10, 16)
	if err != nil || port == 0 || r.URL.Host == "" {
		return policy.Target{}, errNotProxyRequest
	}
	return g.parse(r.URL.Hostname(), uint16(port))
}

// connect serves a CONNECT, or refuses it if err is already set.
func (g *Gate) connect(w http.ResponseWriter, stream *link.Stream, target policy.Target, err error) {
	_, buffered, hijackErr := http.NewResponseController(w).Hijack()
	if hijackErr != nil {
		return
	}
	defer stream.Close()
	var conn *outbound
	if err == nil {
		conn, err = g.dial(target)
	}
	if err != nil {
		// The reason is in the status line too, since clients show that and drop the body.
		status, text := explain(target, err)
		refuse(stream, fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%[2]s\n", status, text, len(text)+1))
		return
	}
	_, _ = io.WriteString(stream, "HTTP/1.1 200 Connected\r\n\r\n") // on failure the tunnel ends at once
	g.tunnel(conn, stream, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), stream))
}
