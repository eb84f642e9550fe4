// Package proxy passes a visitor's HTTP and WebSocket to a port in a sandbox, and is the transport of previews.
package proxy

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

const (
	maxReplyHeadBytes = 32 << 10
	// requestBytes is the buffers of both directions, and the two heads as text.
	requestBytes = 256 << 10
)

// Proxy is safe for concurrent use.
type Proxy struct {
	Service *service.Service
	Gate    *gate.Gate
}

// Target is where a visitor has shown that it may go.
type Target struct {
	Owner     policy.Owner
	SandboxID string
	Port      uint16
}

// Forward admits a request as a visitor's, and passes it on until it or the sandbox ends. It counts against the owner's
// budget, and keeps the sandbox from being idle. With an error nothing has been answered, and the caller must.
// Headers that hold a key of the daemon's are left out. The caller removes any secret of its own first.
func (p Proxy) Forward(w http.ResponseWriter, r *http.Request, to Target) error {
	caller, err := p.Gate.AdmitVisitor(r, to.Owner, to.SandboxID)
	if err != nil {
		return err
	}
	call, err := p.Service.Begin(caller)
	if err != nil {
		return err
	}
	defer call.End()
	if err := call.Reserve(requestBytes); err != nil {
		return err
	}
	sandbox, err := call.Sandbox(to.SandboxID)
	if err != nil {
		return err
	}
	return sandbox.Dial(to.Port, func(alive context.Context, inside link.Conn) error {
		defer context.AfterFunc(alive, func() { gate.HangUp(r.Context()) })()
		return p.relay(w, r, inside, fmt.Sprintf("localhost:%d", to.Port), call.Reserve)
	})
}

// relay makes one exchange on a connection into the sandbox, whose server knows itself as host.
func (p Proxy) relay(w http.ResponseWriter, r *http.Request, inside net.Conn, host string, reserve fair.Reserve) (err error) {
	scheme, _ := p.Service.Domain()
	reverse := httputil.ReverseProxy{
		Transport: &http.Transport{
			DialContext:        func(context.Context, string, string) (net.Conn, error) { return inside, nil },
			DisableCompression: true, DisableKeepAlives: true, MaxResponseHeaderBytes: maxReplyHeadBytes,
		},
		Rewrite: func(request *httputil.ProxyRequest) {
			// Development servers refuse a Host that is not their own.
			request.SetURL(&url.URL{Scheme: "http", Host: host})
			request.Out.URL.RawQuery = r.URL.RawQuery
			request.Out.Header.Set("X-Forwarded-Host", r.Host)
			request.Out.Header.Set("X-Forwarded-Proto", scheme)
			p.removeKeys(request.Out.Header)
		},
		ModifyResponse: func(reply *http.Response) error {
			confine(reply.Header, host, scheme+"://"+r.Host)
			return reserve(fair.SizeOf(reply.Header))
		},
		// The cause may quote the sandbox's output, so it is neither logged nor shown.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) {
			err = api.Errorf(api.CodeConflict, "the server in the sandbox gave no HTTP reply")
		},
		ErrorLog:      log.New(io.Discard, "", 0),
		FlushInterval: -1,
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	reverse.ServeHTTP(w, r)
	return err
}

// removeKeys is for a caller whose HTTP client adds its key to every request. The application's own Authorization stays.
func (p Proxy) removeKeys(header http.Header) {
	header.Del(api.TenantHeader)
	for name, values := range header {
		// The last word, so that a scheme before it makes no difference.
		if slices.ContainsFunc(values, func(value string) bool { return p.Gate.IsKey(value[strings.LastIndexByte(value, ' ')+1:]) }) {
			delete(header, name)
		}
	}
}

// confine keeps a browser at the origin that it came to, and that origin's name from other sites.
func confine(header http.Header, host, origin string) {
	location, err := url.Parse(header.Get("Location"))
	if err == nil && location.IsAbs() && location.User == nil && location.Host == host {
		header.Set("Location", origin+strings.TrimPrefix(location.String(), location.Scheme+"://"+host))
	}
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Robots-Tag", "noindex")
}
