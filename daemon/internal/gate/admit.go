package gate

import (
	"net/http"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// How many admitted connections there may be. Visitors have shares of their own, so that they cannot shut out their host.
const (
	maxKeyConnections  = 4096
	maxUserVisitors    = 1024
	maxSandboxVisitors = 256
)

// No error here quotes what was sent, which may be a key with one letter wrong.
var (
	errNoKey    = api.Errorf(api.CodeUnauthenticated, "this listener needs a key; send Authorization: Bearer KEY, or set SANDBOXD_KEY")
	errWrongKey = api.Errorf(api.CodeUnauthenticated, "the key is wrong, or has been removed; ask an admin for one")
)

// share names a count of connections.
type share struct {
	user      policy.Owner
	visitors  bool
	sandboxID string
	limit     int
}

// pass is what a connection's latest request was admitted as. A proxy may send many callers' on one connection.
type pass struct {
	user policy.Owner
	// key is the zero Key for a visitor to a sandbox of an account's.
	key       config.Key
	sandboxID string // a visitor's
}

func (p pass) shares() []share {
	if p.sandboxID == "" {
		return []share{{user: p.user, limit: maxKeyConnections}}
	}
	return []share{{p.user, true, "", maxUserVisitors}, {p.user, true, p.sandboxID, maxSandboxVisitors}}
}

// Bearer returns the key in a request's Authorization, or "".
func Bearer(r *http.Request) string {
	values := r.Header.Values("Authorization")
	if len(values) != 1 {
		return ""
	}
	scheme, text, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(text)
}

// Admit turns a key's text into its principal. The request's connection then counts against that key,
// and is closed if the key is removed or changed, which ends the request's context and any upgrade.
// The error is unauthenticated, or quota_exceeded along with the principal.
func (g *Gate) Admit(r *http.Request, text string) (policy.Principal, error) {
	key, found := g.config().Keys.Find(text)
	switch {
	case text == "":
		return policy.Principal{}, errNoKey
	case !found:
		return policy.Principal{}, errWrongKey
	}
	caller := policy.Key(key.Name)
	if key.Admin {
		caller = caller.AsAdmin()
	}
	return caller, g.admit(connOf(r.Context()), pass{user: caller.Owner(), key: key})
}

// AdmitVisitor is Admit for a request that has shown a secret of one sandbox's, such as a preview's name or a token.
// The principal is that sandbox's owner, and never an admin: the transport must keep it to that one sandbox.
// If the owner is a key, the visitor is refused or cut off once that is removed.
func (g *Gate) AdmitVisitor(r *http.Request, owner policy.Owner, sandboxID string) (policy.Principal, error) {
	key, found := g.config().Keys.Named(owner.Key)
	if owner.Key != "" && !found {
		return policy.Principal{}, errWrongKey
	}
	return policy.For(owner), g.admit(connOf(r.Context()), pass{user: owner.User(), key: key, sandboxID: sandboxID})
}

func (g *Gate) admit(c *conn, p pass) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	// Under the lock, or a reload could pass between the look-up and the connection's entry.
	if c.closed || !g.valid(p) {
		return errWrongKey
	}
	if c.pass == nil || *c.pass != p {
		g.release(c)
		if err := g.hold(c, p); err != nil {
			g.estrange(c)
			return err
		}
	}
	g.strangers.remove(c)
	c.welcome()
	return nil
}

func (g *Gate) valid(p pass) bool {
	return p.key == config.Key{} || g.config().Keys[p.key.Digest] == p.key
}

// hold needs g.mu.
func (g *Gate) hold(c *conn, p pass) error {
	for _, s := range p.shares() {
		if g.held[s] >= s.limit {
			return api.Errorf(api.CodeQuotaExceeded, "%d such connections to the daemon are open; close some", s.limit)
		}
	}
	for _, s := range p.shares() {
		g.held[s]++
	}
	g.admitted[c] = struct{}{}
	c.pass = &p
	c.memory = g.budget.Open(p.user)
	c.memory.Overdraw(connectionBytes)
	return nil
}

// release needs g.mu, and undoes hold if that was done.
func (g *Gate) release(c *conn) {
	if c.pass == nil {
		return
	}
	for _, s := range c.pass.shares() {
		g.held[s]--
		if g.held[s] == 0 {
			delete(g.held, s)
		}
	}
	delete(g.admitted, c)
	c.memory.Close()
	c.pass = nil
}

// Reloaded closes the connections of the keys that have been removed or changed.
func (g *Gate) Reloaded() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for c := range g.admitted {
		if !g.valid(*c.pass) {
			g.drop(c)
		}
	}
}

// IsKey says whether a text is one of the daemon's keys.
func (g *Gate) IsKey(text string) bool {
	_, found := g.config().Keys.Find(text)
	return found
}
