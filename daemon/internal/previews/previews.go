// Package previews keeps the secret names that lead to sandboxes' ports. It knows no HTTP.
package previews

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const maxPerSandbox = 32

// A name is a label of a host's name, with 130 random bits.
const namePrefix = "pv-"

var namePattern = regexp.MustCompile(`^` + namePrefix + `[a-z2-7]{26}$`)

// IsName says whether a label could be a preview's, now or at any other time.
func IsName(label string) bool { return namePattern.MatchString(label) }

// Preview is never changed once it is in an index.
type Preview struct {
	// ID is no secret, and Name is.
	ID, Name  string
	Owner     policy.Owner
	SandboxID string
	Port      uint16
	ExpiresAt time.Time
	// Alive ends when the preview expires, is revoked, or loses its sandbox.
	Alive context.Context

	end context.CancelFunc
}

// Index is safe for concurrent use. The zero Index is empty.
type Index struct {
	mu sync.Mutex
	// byName goes by the hash, so that the time of a look-up tells nothing of a name.
	byName    map[[sha256.Size]byte]*Preview
	bySandbox map[string][]*Preview
}

// Add makes a preview that lasts for ttl, or until the sandbox's context ends.
func (x *Index) Add(sandbox context.Context, owner policy.Owner, sandboxID string, port uint16, ttl time.Duration) (*Preview, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if len(x.live(sandboxID)) >= maxPerSandbox {
		return nil, api.Errorf(api.CodeQuotaExceeded, "this sandbox has %d previews; revoke one", maxPerSandbox)
	}
	if x.byName == nil {
		x.byName = map[[sha256.Size]byte]*Preview{}
		x.bySandbox = map[string][]*Preview{}
	}
	p := &Preview{
		ID: "pr-" + randomText()[:12], Name: namePrefix + randomText()[:26],
		Owner: owner, SandboxID: sandboxID, Port: port, ExpiresAt: time.Now().Add(ttl).UTC(),
	}
	p.Alive, p.end = context.WithTimeout(sandbox, ttl)
	x.byName[sha256.Sum256([]byte(p.Name))] = p
	x.bySandbox[sandboxID] = append(x.bySandbox[sandboxID], p)
	context.AfterFunc(p.Alive, func() { x.forget(p) })
	return p, nil
}

func randomText() string { return strings.ToLower(rand.Text()) }

func (x *Index) forget(p *Preview) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.byName, sha256.Sum256([]byte(p.Name)))
	x.bySandbox[p.SandboxID] = x.live(p.SandboxID)
	if len(x.bySandbox[p.SandboxID]) == 0 {
		delete(x.bySandbox, p.SandboxID)
	}
}

// live needs x.mu. It leaves out those that have ended, and have yet to be forgotten.
func (x *Index) live(sandboxID string) []*Preview {
	return slices.DeleteFunc(slices.Clone(x.bySandbox[sandboxID]), func(p *Preview) bool { return p.Alive.Err() != nil })
}

// Of returns a sandbox's previews, oldest first.
func (x *Index) Of(sandboxID string) []*Preview {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.live(sandboxID)
}

// Find returns the live preview that has a name.
func (x *Index) Find(name string) (*Preview, bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	p, found := x.byName[sha256.Sum256([]byte(name))]
	return p, found && p.Alive.Err() == nil
}

// Revoke ends one of a sandbox's previews.
func (x *Index) Revoke(sandboxID, id string) error {
	for _, p := range x.Of(sandboxID) {
		if p.ID == id {
			p.end()
			return nil
		}
	}
	// The id is not quoted: it may be the URL, given by mistake.
	return api.Errorf(api.CodeNotFound, "this sandbox has no preview with that id; it may have expired")
}
