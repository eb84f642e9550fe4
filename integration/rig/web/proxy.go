package web

import (
	"encoding/base64"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"testing"
)

// Proxy is an HTTP proxy that wants a password, and leads to one address alone.
type Proxy struct {
	Place netip.AddrPort

	mu    sync.Mutex
	asked []string
}

// NewProxy starts a Proxy on a free port. It stops when the test ends.
func NewProxy(t testing.TB, only netip.Addr, user, password string) *Proxy {
	t.Helper()
	p := &Proxy{}
	site := NewSite(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.mu.Lock()
		p.asked = append(p.asked, r.Method+" "+r.RequestURI)
		p.mu.Unlock()
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(user+":"+password)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
		} else if to, _ := netip.ParseAddrPort(r.RequestURI); to.Addr() != only {
			w.WriteHeader(http.StatusForbidden)
		} else {
			tunnel(w, to)
		}
	}))
	p.Place = netip.AddrPortFrom(site.Address, site.HTTP(0))
	return p
}

// Asked returns each request so far, as in "CONNECT 127.128.0.1:443".
func (p *Proxy) Asked() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.asked)
}

func tunnel(w http.ResponseWriter, to netip.AddrPort) {
	far, err := net.Dial("tcp", to.String())
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer far.Close()
	near, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(far, buffered)
		_ = far.Close()
	}()
	_, _ = io.Copy(near, far)
}
