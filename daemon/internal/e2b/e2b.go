// Package e2b speaks E2B's protocol, so that its SDKs work unchanged. It decodes a request, names
// its principal, calls the service and encodes the answer. What it must remember of a sandbox is
// an attachment of that sandbox, or a note on a template.
package e2b

import (
	"bytes"
	"crypto/sha256"
	"net/http"
	"net/url"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/proxy"
	"github.com/sandboxd/sandboxd/daemon/internal/server"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// envdVersion makes the SDKs refuse, by themselves, the later features that we lack.
const envdVersion = "0.6.1"

// Options are a Transport's collaborators.
type Options struct {
	Service *service.Service
	Server  *server.Server
	Gate    *gate.Gate
	Ports   proxy.Proxy
	Config  func() *config.Config
}

// Transport is a [gate.Transport].
type Transport struct {
	Options
	mux    *http.ServeMux
	guests directory
	// turns lets one change at a time be made to each sandbox, live or saved.
	turns *fair.Slots[ownedID]
	// walks lets each owner read through its templates once at a time.
	walks *fair.Slots[policy.Owner]
}

type ownedID struct {
	owner policy.Owner
	id    string
}

// New builds the transport from its route table.
func New(options Options) *Transport {
	t := &Transport{Options: options, mux: http.NewServeMux(), turns: fair.NewSlots[ownedID](1), walks: fair.NewSlots[policy.Owner](1)}
	for _, route := range routes() {
		t.mux.HandleFunc(route.pattern, func(w http.ResponseWriter, r *http.Request) { t.serve(w, r, route) })
	}
	return t
}

// Takes has every request to a sandbox's host name, even with the protocol off, so that no other is ever served at that origin.
func (t *Transport) Takes(r *http.Request) bool {
	if _, id := parseHost(r); id != "" {
		return true
	}
	_, pattern := t.mux.Handler(r)
	return pattern != "" && t.Config().E2B != nil
}

func (t *Transport) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	port, id := parseHost(r)
	switch {
	case t.Config().E2B == nil:
		http.NotFound(w, r)
	case id != "" && port != envdPort && port != interpreterPort:
		t.servePort(w, r, id, port)
	default:
		t.mux.ServeHTTP(w, r)
	}
}

// call is one request, and its reply.
type call struct {
	server.Exchange
	*Transport
	request *http.Request
	query   url.Values
	owner   policy.Owner
	// key is the caller's, on the routes that take one.
	key string
	// guest is the sandbox whose token the caller has shown, on the routes that take one.
	guest *guest
}

func (t *Transport) serve(w http.ResponseWriter, r *http.Request, route route) {
	c := &call{Transport: t, request: r, query: r.URL.Query()}
	t.Server.ServeForeign(w, r, server.Foreign{
		Route:     "e2b." + route.name,
		Principal: func(*http.Request) (policy.Principal, error) { return route.admit(c) },
		Handle: func(x server.Exchange) error {
			c.Exchange = x
			return route.handle(c)
		},
		Fail: route.fail,
	})
}

// byKey admits a caller as its key, and never as an admin: E2B's routes know of one owner alone.
func byKey(c *call) (policy.Principal, error) {
	c.key = c.request.Header.Get("X-API-Key")
	if c.key == "" {
		return policy.Principal{}, api.Errorf(api.CodeUnauthenticated, "this route needs a key; set E2B_API_KEY")
	}
	if _, id := parseHost(c.request); id != "" {
		return policy.Principal{}, api.Errorf(api.CodeNotFound, "a sandbox's host name does not serve this route")
	}
	caller, err := c.Gate.Admit(c.request, c.key)
	if !caller.Known() {
		return caller, err
	}
	c.owner = caller.Owner()
	return policy.For(c.owner), err
}

func digestOf(key string) config.Digest { return sha256.Sum256([]byte(key)) }

// decode reads a JSON body. An empty one is {}.
func (c *call) decode(into any) error {
	text, err := c.ReadBody()
	if err != nil || len(bytes.TrimSpace(text)) == 0 {
		return err
	}
	return server.Unmarshal(text, into, c.Reserve)
}

// ok sends value, unless err is set.
func (c *call) ok(value any, err error) error {
	if err != nil {
		return err
	}
	return c.Reply(http.StatusOK, value)
}

// done sends an empty reply, unless err is set.
func (c *call) done(err error) error {
	if err == nil {
		c.WriteHeader(http.StatusNoContent)
	}
	return err
}
