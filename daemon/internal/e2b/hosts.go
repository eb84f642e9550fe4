package e2b

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/proxy"
)

// At these two ports the SDKs expect E2B's own programs, for which the transport answers.
const (
	envdPort        = 49983
	interpreterPort = 49999
	// noDomain resolves nowhere. Given no domain at all, an SDK would send its token to E2B's.
	noDomain = "sandboxd.invalid"
)

var hostPattern = regexp.MustCompile(fmt.Sprintf(`^(\d{1,5})-([0-9a-f]{%d})\.`, idLength))

// parseHost reads a host name as getHost writes it. For any other, id is empty.
func parseHost(r *http.Request) (port uint16, id string) {
	parts := hostPattern.FindStringSubmatch(strings.ToLower(r.Host))
	if parts == nil {
		return 0, ""
	}
	number, err := strconv.ParseUint(parts[1], 10, 16)
	if err != nil {
		return 0, parts[2] // nothing listens there
	}
	return uint16(number), parts[2]
}

// domain is what the SDKs put after PORT-ID.
func (t *Transport) domain() string {
	_, domain := t.Service.Domain()
	return cmp.Or(domain, noDomain)
}

// servePort answers in plain text, for a person at a browser, and tells nothing of the owner.
func (t *Transport) servePort(w http.ResponseWriter, r *http.Request, id string, port uint16) {
	const missing = "The sandbox was not found. It may have ended, or be paused."
	g := t.guests.find(id)
	if g == nil || t.domain() == noDomain {
		http.Error(w, missing, http.StatusBadGateway)
		return
	}
	if g.known().Private && (!same(r.Header.Get(trafficHeader), g.currentTokens().traffic) || !g.keyHolds()) {
		http.Error(w, "This sandbox's ports need its token in "+trafficHeader+".", http.StatusUnauthorized)
		return
	}
	r.Header.Del(accessHeader)
	r.Header.Del(trafficHeader)
	err := g.wakeFor(r)
	if err == nil {
		err = t.Ports.Forward(w, r, proxy.Target{Owner: g.owner, SandboxID: g.sandboxID, Port: port})
	}
	switch code := api.CodeOf(err); {
	case err == nil:
	case code == api.CodeQuotaExceeded:
		http.Error(w, "This sandbox has too many visitors. Try again soon.", http.StatusTooManyRequests)
	case code == api.CodeUnauthenticated || code == api.CodeSandboxGone:
		http.Error(w, missing, http.StatusBadGateway)
	default:
		http.Error(w, fmt.Sprintf("The sandbox is running, but its port is not open: nothing answers HTTP on %d.", port), http.StatusBadGateway)
	}
}

// wakeFor is awake for a visitor to a port.
func (g *guest) wakeFor(r *http.Request) error {
	caller, err := g.transport.Gate.AdmitVisitor(r, g.owner, g.sandboxID)
	if err != nil {
		return err
	}
	calls, err := g.transport.Service.Begin(caller)
	if err != nil {
		return err
	}
	defer calls.End()
	_, err = g.awake(r.Context(), calls)
	return err
}
