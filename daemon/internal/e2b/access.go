package e2b

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"hash"
	"strconv"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	accessHeader  = "X-Access-Token"
	trafficHeader = "E2B-Traffic-Access-Token"
	// maxSignedBytes bounds what a stranger can have hashed.
	maxSignedBytes = policy.MaxPathBytes + 512
)

// Neither quotes what was sent.
var (
	errToken     = api.Errorf(api.CodeUnauthenticated, "the sandbox's token is missing or wrong, or its key has changed; connect to it again")
	errSignature = api.Errorf(api.CodeUnauthenticated, "the URL's signature is wrong or has expired, or its sandbox has ended")
)

func same(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

func byToken(c *call) (policy.Principal, error) {
	return c.admitNamed(func(issued tokens) bool { return same(c.request.Header.Get(accessHeader), issued.access) })
}

// byEitherToken is for the interpreter, to whose contexts the SDKs send only the traffic token.
// That token may be handed to a port's visitors, so it runs no code.
func byEitherToken(c *call) (policy.Principal, error) {
	if c.request.URL.Path == "/execute" {
		return byToken(c)
	}
	return c.admitNamed(func(issued tokens) bool {
		return same(c.request.Header.Get(trafficHeader), issued.traffic) || same(c.request.Header.Get(accessHeader), issued.access)
	})
}

// admitNamed admits a request to the sandbox that its host or its header names.
func (c *call) admitNamed(opens func(tokens) bool) (policy.Principal, error) {
	_, id := parseHost(c.request)
	id = cmp.Or(id, c.request.Header.Get("E2b-Sandbox-Id"))
	if id == "" {
		return policy.Principal{}, errToken
	}
	g := c.guests.find(id)
	if g == nil {
		return policy.Principal{}, errNoSandbox
	}
	if !opens(g.currentTokens()) {
		return policy.Principal{}, errToken
	}
	return c.admit(g)
}

// keyHolds says whether the key that the guest's tokens follow from is still its owner's.
func (g *guest) keyHolds() bool {
	return g.transport.Config().Keys[g.currentTokens().key].Name == g.owner.Key
}

func (c *call) admit(g *guest) (policy.Principal, error) {
	if !g.keyHolds() {
		return policy.Principal{}, errToken
	}
	c.guest = g
	c.owner = g.owner
	return c.Gate.AdmitVisitor(c.request, g.owner, g.sandboxID)
}

// byTokenOrSignature finds a signed URL's sandbox by trying each that it could be for.
func byTokenOrSignature(operation string) func(*call) (policy.Principal, error) {
	return func(c *call) (policy.Principal, error) {
		if !c.query.Has("signature") {
			return byToken(c)
		}
		before := c.query.Get("path") + ":" + operation + ":" + c.query.Get("username") + ":"
		after := ""
		if c.query.Has("signature_expiration") {
			expiry, err := strconv.ParseInt(c.query.Get("signature_expiration"), 10, 64)
			if err != nil || time.Now().Unix() > expiry {
				return policy.Principal{}, errSignature
			}
			after = ":" + strconv.FormatInt(expiry, 10)
		}
		// With a colon in the user, one text could be read as two requests.
		if len(before) > maxSignedBytes || strings.Contains(c.query.Get("username"), ":") {
			return policy.Principal{}, errSignature
		}
		signature := c.query.Get("signature")
		sign := signerOf(before)
		for _, g := range c.candidates() {
			if same(signature, sign(g.currentTokens().access+after)) {
				return c.admit(g)
			}
		}
		return policy.Principal{}, errSignature
	}
}

// candidates are the guests that a signed URL could be for. Only its host can name one.
func (c *call) candidates() []*guest {
	_, id := parseHost(c.request)
	if id == "" {
		return c.guests.all()
	}
	if g := c.guests.find(id); g != nil {
		return []*guest{g}
	}
	return nil
}

// signerOf signs texts that have the same start, and hashes that only once.
func signerOf(start string) (sign func(rest string) string) {
	started := sha256.New()
	started.Write([]byte(start))
	return func(rest string) string {
		whole, _ := started.(hash.Cloner).Clone() // SHA-256 never fails to
		whole.Write([]byte(rest))
		return "v1_" + base64.RawStdEncoding.EncodeToString(whole.Sum(nil))
	}
}

// onSandbox hands a handler the sandbox that the request was admitted to, and no other.
func onSandbox(handle inside) func(*call) error {
	return func(c *call) error {
		found, err := c.guest.awake(c.Context(), c.Call)
		if err != nil {
			return err
		}
		return handle(c, found.sandbox)
	}
}

// account is a user of the sandbox.
type account struct{ name, home string }

// account returns the user that a request names. That is no credential: the profile says who may be asked for.
func (c *call) account() (account, error) {
	name, _, _ := c.request.BasicAuth()
	if c.request.URL.Path == "/files" {
		name = c.query.Get("username")
	}
	switch {
	case name == "" && c.guest.rootByDefault:
		return account{api.UserRoot, link.GuestHome}, nil
	case name == "" || name == link.Guest:
		return account{link.Guest, link.GuestHome}, nil
	case !c.guest.root:
		return account{}, api.Errorf(api.CodeForbidden,
			"user: this sandbox has only the user %q; for %.64q, ask an admin to give its profile a disk and allow_root", link.Guest, name)
	case name == api.UserRoot:
		return account{name, "/root"}, nil
	}
	return account{name, "/home/" + name}, nil
}

// resolve starts a relative path, and ~, at the user's home.
func (a account) resolve(name string) string {
	if name == "~" || strings.HasPrefix(name, "~/") {
		return a.home + name[1:]
	}
	return policy.Absolute(a.home, name)
}
