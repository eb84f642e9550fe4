package e2b

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// facts are what E2B's callers know a sandbox by. They are stored with its files at a pause, so a field keeps its name and meaning.
type facts struct {
	// ID outlasts any one sandbox of the service's. It opens the sandbox's ports, so it is in no log or event.
	ID        string            `json:"id"`
	Template  string            `json:"template"`
	Base      string            `json:"base"` // the entry of e2b.templates that gives the profile
	StartedAt time.Time         `json:"started_at"`
	Metadata  map[string]string `json:"metadata"`
	Env       map[string]string `json:"env"`
	Egress    egress            `json:"egress"`
	// Private closes the ports to those without the traffic token.
	Private bool `json:"private"`
	// AutoPause pauses at the timeout, and with PauseFiles keeps only the files then. AutoResume lets any request undo a pause.
	AutoPause  bool          `json:"auto_pause"`
	PauseFiles bool          `json:"pause_files"`
	AutoResume bool          `json:"auto_resume"`
	Timeout    time.Duration `json:"timeout"`
	EndAt      time.Time     `json:"end_at"`
	Limits     api.Limits    `json:"limits"`
}

const (
	idRandomBytes = 12
	idLength      = 16 + 2*idRandomBytes
)

// newID starts with the digits of the service's id, so that an operator can find the sandbox.
func newID(sandboxID string) string {
	random := make([]byte, idRandomBytes)
	_, _ = rand.Read(random) // never fails
	return strings.TrimPrefix(sandboxID, "sb-") + hex.EncodeToString(random)
}

// tokens follow from a key and an id. So they are stored nowhere, outlast a restart, and end with their key.
type tokens struct {
	key             config.Digest
	access, traffic string
}

func tokensFor(key, id string) tokens {
	derive := func(use string) string {
		mac := hmac.New(sha256.New, []byte(key))
		mac.Write([]byte("e2b " + use + " " + id))
		return hex.EncodeToString(mac.Sum(nil))
	}
	return tokens{digestOf(key), derive("access"), derive("traffic")}
}

// guest is the attachment of a sandbox that was made through this protocol.
type guest struct {
	transport     *Transport
	id, sandboxID string
	owner         policy.Owner
	// root says that the sandbox is root's, and rootByDefault that its profile has commands run as root.
	root, rootByDefault bool
	// lastMoment is where its profile's max_ttl ends it, paused or not.
	lastMoment time.Time
	// saveTime is the end of that lifetime, which AutoPause sets aside for the save.
	saveTime time.Duration
	// idempotencyKey is that of the request that made it, if that had one.
	idempotencyKey string
	memory         *fair.Account

	mu       sync.Mutex
	facts    facts
	tokens   tokens
	timer    *time.Timer       // for AutoPause
	contexts map[string]string // each one's directory
	watchers map[string]*watcher
	pausing  bool
	detached bool
}

// guestBytes is about what a guest can come to, with all of its contexts. Its sandbox counts the variables and the labels.
const guestBytes = 4<<10 + maxContexts*(policy.MaxPathBytes+128)

// adopt makes a new sandbox a guest, and gives it its timeout.
func (c *call) adopt(made api.Sandbox, known facts, idempotencyKey string) (*guest, error) {
	sandbox, err := c.Sandbox(made.ID)
	if err != nil {
		return nil, err
	}
	attestation, err := sandbox.Attestation()
	if err != nil {
		return nil, err
	}
	profile, err := c.profileOf(known.Base)
	if err != nil {
		return nil, err
	}
	known.Limits = made.Limits
	known.EndAt = made.ExpiresAt
	g := &guest{
		transport: c.Transport, id: known.ID, sandboxID: made.ID, owner: c.owner, idempotencyKey: idempotencyKey,
		root: attestation.Policy.UID == 0, rootByDefault: profile.Root, lastMoment: made.CreatedAt.Add(profile.MaxTTL),
		facts: known, tokens: tokensFor(c.key, known.ID), contexts: map[string]string{}, watchers: map[string]*watcher{},
		memory: c.Service.Account(c.owner), saveTime: min(saveMargin, profile.MaxTTL/2),
	}
	g.memory.Overdraw(guestBytes + fair.SizeOf(known.Egress)) // never refused, since the quotas bound the sandboxes
	c.guests.add(g)
	if err := service.Attach(sandbox, g); err != nil {
		g.Detach()
		return nil, err
	}
	if known.AutoPause {
		err = g.endIn(c.Context(), sandbox, known.Timeout)
	}
	return g, err
}

// Detach is for the sandbox. The watchers end with its link.
func (g *guest) Detach() {
	g.transport.guests.remove(g)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.detached = true
	g.stopTimer()
	for _, w := range g.watchers {
		w.close()
	}
	g.watchers = nil
	g.memory.Close()
}

func (g *guest) known() facts {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.facts
}

func (g *guest) currentTokens() tokens {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.tokens
}

func (g *guest) isPausing() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.pausing
}

func (g *guest) change(apply func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	apply()
}

// live is a guest with its sandbox, as one call sees them.
type live struct {
	*guest
	sandbox service.Sandbox
	paused  bool
}

// open returns errNoSandbox unless the guest is the call's owner's, and its sandbox is running or paused.
func open(calls *service.Call, owner policy.Owner, g *guest) (live, error) {
	if g == nil || g.owner != owner {
		return live{}, errNoSandbox
	}
	sandbox, err := calls.Sandbox(g.sandboxID)
	if err != nil {
		return live{}, err
	}
	summary := sandbox.Summary()
	if summary.State != api.StateRunning {
		return live{}, errNoSandbox
	}
	return live{g, sandbox, summary.Paused}, nil
}

func (c *call) findLive(id string) (live, error) { return open(c.Call, c.owner, c.guests.find(id)) }
