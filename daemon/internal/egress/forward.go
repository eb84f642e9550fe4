package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// flushDelay lets a reply's head and body share a write. A reply of unknown length, or of events, never waits.
const flushDelay = 5 * time.Millisecond

// route is where one request goes, and what was decided on it.
type route struct {
	target policy.Target
	secure bool
	// inspected says that it came on a connection that was made for a host with rules.
	inspected bool
	// These are set once rules have let it pass.
	rules      *policy.HostRules
	credential *policy.Credential
}

type routeKey struct{}

func routeOf(ctx context.Context) route { return ctx.Value(routeKey{}).(route) }

// forwarder passes on the requests of one connection from the sandbox, so that kept-alive upstreams end with it.
type forwarder struct {
	gate  *Gate
	proxy *httputil.ReverseProxy
	close func()
}

func (g *Gate) newForwarder(stream *link.Stream) forwarder {
	transport := &http.Transport{
		DisableCompression: true, MaxIdleConns: 2, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: maxReplyHeadBytes,
		DialContext: g.dialRoute, DialTLSContext: g.dialRoute,
	}
	return forwarder{gate: g, close: transport.CloseIdleConnections, proxy: &httputil.ReverseProxy{
		Transport: transport, ErrorLog: silent(), FlushInterval: flushDelay, BufferPool: chunkPool{},
		Rewrite: rewrite, ModifyResponse: func(response *http.Response) error {
			hideKey(response)
			return countHead(stream, response)
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			way := routeOf(r.Context())
			if _, dialling := errors.AsType[dialError](err); !dialling && !isOverload(err) && way.credential != nil {
				err = errors.New("it gave no valid reply") // net/http quotes a bad one, which may be an echo of the key
			}
			fail(w, way.target, err)
		},
	}}
}

func fail(w http.ResponseWriter, target policy.Target, err error) {
	status, text := explain(target, err)
	http.Error(w, text, status)
}

// forward judges each request by the policy as it is now, however old its connection is.
func (f forwarder) forward(w http.ResponseWriter, r *http.Request, way route) {
	if reach := f.gate.current(); way.inspected || reach.Rules.For(way.target) != nil {
		if err := f.gate.judge(reach, r, &way); err != nil {
			w.Header().Set("Connection", "close")
			fail(w, way.target, err)
			return
		}
	}
	w.Header()["Content-Type"] = nil // or net/http guesses one where the host sent none
	f.proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, way)))
}

// judge completes the route of a request that passes. Only refusals are paced, as only they are events.
func (g *Gate) judge(reach policy.Reach, r *http.Request, way *route) error {
	var rule *policy.HostRule
	var refusal string
	switch {
	case !reach.Allows(way.target):
		refusal = notAllowed
	case reach.Rules.For(way.target) == nil:
		refusal = rulesChanged
	default:
		rule, refusal = reach.Rules.Judge(way.target, policy.Request{
			Method: r.Method, Host: r.Host, Path: pathOf(r), Query: r.URL.RawQuery, Header: r.Header, WebSocket: wantsWebSocket(r),
		})
	}
	if refusal != "" {
		if err := g.pace.Wait(g.ctx); err != nil {
			return err
		}
		return g.denyBy(rule, way.target, refusal)
	}
	if way.rules = reach.Rules; way.secure {
		way.credential = rule.Credential
	}
	return nil
}

// pathOf returns the path as it was sent, or "" if the request is not for one.
func pathOf(r *http.Request) string {
	if r.URL.Opaque != "" {
		return ""
	}
	return cmp.Or(r.URL.RawPath, r.URL.EscapedPath(), "/")
}

func wantsWebSocket(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
}

func rewrite(r *httputil.ProxyRequest) {
	// Undo what net/http would change in a request on its way through.
	r.Out.URL.RawQuery = r.In.URL.RawQuery
	// RawPath is ignored once it holds a character such as |. Opaque is sent as it is, unless it starts like a host.
	if raw := r.In.URL.RawPath; !strings.HasPrefix(raw, "//") {
		r.Out.URL.Opaque = raw
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		r.Out.Header[name] = r.In.Header[name]
	}

	way := routeOf(r.In.Context())
	if way.rules == nil {
		return
	}
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Trailer = "http", placeOf(way.target), nil
	if way.secure {
		r.Out.URL.Scheme = "https"
	}
	if !wantsWebSocket(r.In) { // after a switch to h2c, no request would be judged
		r.Out.Header.Del("Upgrade")
		r.Out.Header.Del("Connection")
	}
	if credential := way.credential; credential != nil {
		r.Out.Header.Set(credential.Header, credential.Prefix+credential.Key())
	}
}

// hideKey drops the headers in which a host sends the key back. A very short key would match by chance.
func hideKey(response *http.Response) {
	credential := routeOf(response.Request.Context()).credential
	if credential == nil || len(credential.Key()) < 8 {
		return
	}
	for name, values := range response.Header {
		if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, credential.Key()) }) {
			delete(response.Header, name)
		}
	}
}

// countHead has a reply's head counted until its request has been served.
func countHead(stream *link.Stream, response *http.Response) error {
	bytes := headBytes(response.Header)
	if bytes <= usualHeadBytes {
		return nil
	}
	if stream.Reserve(bytes) != nil {
		return errNoMemory
	}
	context.AfterFunc(response.Request.Context(), func() { giveBack(stream, bytes) })
	return nil
}

// dialError is a failure from before any request was sent.
type dialError struct{ error }

func (d dialError) Unwrap() error { return d.error }

// dialRoute connects to the request's target, whatever its URL says, and verifies it if the route is secure.
func (g *Gate) dialRoute(ctx context.Context, _, _ string) (net.Conn, error) {
	way := routeOf(ctx)
	conn, err := g.dial(ctx, way.target, way.rules)
	if err != nil {
		return nil, dialError{err}
	}
	if !way.secure {
		conn.announce()
		return conn, nil
	}
	config := &tls.Config{ServerName: hostOf(way.target)}
	if way.rules != nil {
		config.RootCAs = way.rules.Roots
	}
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	client := tls.Client(conn, config)
	if err := client.HandshakeContext(ctx); err != nil {
		defer conn.Close()
		reason := "the TLS handshake failed"
		if _, unverified := errors.AsType[*tls.CertificateVerificationError](err); unverified {
			reason = "its certificate could not be verified"
		}
		return nil, dialError{conn.failed(reason, err)}
	}
	conn.announce()
	return client, nil
}

var chunks = sync.Pool{New: func() any { return new([link.ChunkBytes]byte) }}

type chunkPool struct{}

func (chunkPool) Get() []byte      { return chunks.Get().(*[link.ChunkBytes]byte)[:] }
func (chunkPool) Put(chunk []byte) { chunks.Put((*[link.ChunkBytes]byte)(chunk)) }
