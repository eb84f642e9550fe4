package egress

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// serveProxy speaks the HTTP proxy protocol on one connection from the sandbox.
func (g *Gate) serveProxy(stream *link.Stream) {
	if err := g.awaitMemory(stream, proxyBytes); err != nil {
		refuse(stream, plainReply(http.StatusServiceUnavailable, "sandboxd's proxy cannot take the connection: "+err.Error()))
		return
	}
	forwarder := g.newForwarder(stream)
	defer forwarder.close()
	reserveForwarder := sync.OnceValue(func() error { return g.awaitMemory(stream, connectionBytes+forwarderBytes) })
	serveHTTP(stream, socket{stream}, func(w http.ResponseWriter, r *http.Request) {
		target, err := g.targetOf(r)
		switch {
		case errors.Is(err, errNotProxyRequest):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case r.Method == http.MethodConnect:
			g.connect(w, stream, target, err)
		case err != nil:
			fail(w, target, err)
		case !g.current().Allows(target):
			fail(w, target, g.deny(target, notAllowed))
		default:
			if err := reserveForwarder(); err != nil {
				g.noteOverload(target, err)
				w.Header().Set("Connection", "close")
				fail(w, target, err)
				return
			}
			forwarder.forward(w, r, route{target: target, secure: r.URL.Scheme == "https"})
		}
	})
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
	var pass passage
	if err == nil {
		pass, err = g.admit(stream, target)
	}
	if err != nil {
		// The reason is in the status line too, since clients show that and drop the body.
		status, text := explain(target, err)
		refuse(stream, fmt.Sprintf("HTTP/1.1 %d %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%[2]s\n", status, text, len(text)+1))
		return
	}
	_, _ = io.WriteString(stream, "HTTP/1.1 200 Connected\r\n\r\n") // on failure the tunnel ends at once
	pass(stream, link.Unread(buffered.Reader))
}
