package proxy

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/previews"
)

// Previews is the transport of previews. It must be the gate's first, so that no other is ever served at a preview's origin.
type Previews struct{ Proxy }

func firstLabel(r *http.Request) string {
	label, _, _ := strings.Cut(strings.ToLower(r.Host), ".")
	return label
}

// Takes goes by the name's shape alone. A page may outlive its preview in a browser, and the domain too.
func (Previews) Takes(r *http.Request) bool { return previews.IsName(firstLabel(r)) }

// ServeHTTP answers in plain text, for a person at a browser, and tells nothing of the owner or the sandbox.
func (p Previews) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const missing = "There is no such preview. It may have expired, or been revoked."
	preview, found := p.Service.FindPreview(firstLabel(r))
	if _, domain := p.Service.Domain(); !found || domain == "" {
		http.Error(w, missing, http.StatusNotFound)
		return
	}
	defer context.AfterFunc(preview.Alive, func() { gate.HangUp(r.Context()) })()
	err := p.Forward(w, r, Target{Owner: preview.Owner, SandboxID: preview.SandboxID, Port: preview.Port})
	switch code := api.CodeOf(err); {
	case err == nil:
	case code == api.CodeQuotaExceeded:
		http.Error(w, "This preview has too many visitors. Try again soon.", http.StatusTooManyRequests)
	case code == api.CodeUnauthenticated || code == api.CodeSandboxGone:
		http.Error(w, missing, http.StatusNotFound)
	default:
		http.Error(w, fmt.Sprintf("Nothing answers HTTP on port %d of the sandbox, or the sandbox is paused.", preview.Port), http.StatusBadGateway)
	}
}
