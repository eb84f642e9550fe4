package e2b

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	defaultTemplate = "base"
	defaultTimeout  = 5 * time.Minute
	maxForks        = 100
	// loginScript undoes what /etc/profile does to PATH, since the SDKs run every command in a login shell.
	loginScript = `PATH="$HOME/.local/bin:$PATH:$HOME/go/bin"
[ -z "$PS1" ] || [ ! -f "$HOME/.bashrc" ] || . "$HOME/.bashrc"
`
)

type createRequest struct {
	TemplateID      string                 `json:"templateID"`
	Timeout         *int64                 `json:"timeout"`
	Metadata        map[string]string      `json:"metadata"`
	EnvVars         map[string]string      `json:"envVars"`
	AllowInternet   *bool                  `json:"allow_internet_access"`
	Network         networkRequest         `json:"network"`
	AutoPause       bool                   `json:"autoPause"`
	AutoPauseMemory *bool                  `json:"autoPauseMemory"`
	AutoResume      struct{ Enabled bool } `json:"autoResume"`
	VolumeMounts    json.RawMessage        `json:"volumeMounts"`
	MCP             json.RawMessage        `json:"mcp"`
	IAM             json.RawMessage        `json:"iam"`
}

// asks says whether a field that we do not support was given a value.
func asks(field json.RawMessage) bool {
	return !slices.Contains([]string{"", "null", "[]", "{}", `""`}, string(field))
}

func (r createRequest) check() error {
	switch {
	case asks(r.VolumeMounts):
		return unsupported("volumeMounts: volumes are not supported; use pause or createSnapshot to keep files")
	case asks(r.MCP):
		return unsupported("mcp: the MCP gateway is not supported; start the servers as commands")
	case asks(r.IAM):
		return unsupported("iam: workload identity is not supported; ask an admin to add the credential to the profile's network.rules")
	case r.AutoResume.Enabled && (!r.AutoPause || isFalse(r.AutoPauseMemory)):
		return invalid("autoResume: needs autoPause, with the memory kept")
	}
	return nil
}

func isFalse(flag *bool) bool { return flag != nil && !*flag }

// seconds checks a timeout, and returns fallback if there is none.
func seconds(timeout *int64, fallback time.Duration) (time.Duration, error) {
	if timeout == nil {
		return fallback, nil
	}
	if *timeout < 0 || *timeout > maxSeconds {
		return 0, invalid("timeout: must be from 0 to %d seconds", maxSeconds)
	}
	return max(time.Duration(*timeout)*time.Second, time.Millisecond), nil // to the service, 0 is the default
}

// session is all that an SDK needs to work in a sandbox.
type session struct {
	SandboxID          string `json:"sandboxID"`
	TemplateID         string `json:"templateID"`
	ClientID           string `json:"clientID"`
	EnvdVersion        string `json:"envdVersion"`
	EnvdAccessToken    string `json:"envdAccessToken"`
	TrafficAccessToken string `json:"trafficAccessToken"`
	Domain             string `json:"domain"`
}

// session renews the guest's tokens, in case its key has changed.
func (c *call) session(g *guest) session {
	issued := tokensFor(c.key, g.id)
	g.change(func() { g.tokens = issued })
	return session{g.id, g.known().Template, g.sandboxID, envdVersion, issued.access, issued.traffic, c.domain()}
}

func create(c *call) error {
	var request createRequest
	if err := c.decode(&request); err != nil {
		return err
	}
	known, saved, err := c.plan(request)
	if err != nil {
		return err
	}
	idempotencyKey := c.request.Header.Get("Idempotency-Key")
	if len(idempotencyKey) > 255 {
		return invalid("Idempotency-Key: must be at most 255 bytes")
	}
	if idempotencyKey != "" {
		release, err := c.turns.Take(c.Context(), ownedID{c.owner, "create " + idempotencyKey})
		if err != nil {
			return err
		}
		defer release()
		if earlier, err := open(c.Call, c.owner, c.guests.madeBy(c.owner, idempotencyKey)); err == nil {
			return c.Reply(http.StatusCreated, c.session(earlier.guest))
		}
	}
	spec, err := c.specFor(known, saved)
	if err != nil {
		return err
	}
	return c.Create(c.Context(), spec, func(made api.Sandbox) error {
		known.ID = newID(made.ID)
		known.StartedAt = made.CreatedAt
		if err := c.furnish(made.ID); err != nil {
			return err
		}
		g, err := c.adopt(made, known, idempotencyKey)
		if err != nil {
			return err
		}
		return c.Reply(http.StatusCreated, c.session(g))
	})
}

// plan checks a request. saved is the service's template to start from, or empty.
func (c *call) plan(request createRequest) (known facts, saved string, err error) {
	if err := cmp.Or(request.check(), c.checkFreeze(request.AutoPause && !isFalse(request.AutoPauseMemory))); err != nil {
		return known, "", err
	}
	known = facts{
		Template: cmp.Or(request.TemplateID, defaultTemplate), Metadata: request.Metadata, Env: request.EnvVars,
		Private: isFalse(request.Network.AllowPublicTraffic), AutoPause: request.AutoPause,
		PauseFiles: isFalse(request.AutoPauseMemory), AutoResume: request.AutoResume.Enabled,
	}
	if known.Egress, err = request.Network.egress(request.AllowInternet); err != nil {
		return known, "", err
	}
	if known.Base, saved, err = c.origin(known.Template); err != nil {
		return known, "", err
	}
	profile, err := c.profileOf(known.Base)
	if err != nil {
		return known, "", err
	}
	known.Timeout, err = seconds(request.Timeout, min(defaultTimeout, profile.MaxTTL))
	return known, saved, err
}

func (t *Transport) templateIDs() map[string]string {
	if settings := t.Config().E2B; settings != nil {
		return settings.Templates
	}
	return nil
}

func (t *Transport) profileOf(base string) (*policy.Profile, error) {
	name, listed := t.templateIDs()[base]
	profile := t.Config().Profiles[name]
	if !listed || profile == nil {
		return nil, invalid("there is no template %.128q; use a snapshot of yours or one of %s, or ask an admin to add it to e2b.templates",
			base, strings.Join(slices.Sorted(maps.Keys(t.templateIDs())), ", "))
	}
	return profile, nil
}

func (c *call) specFor(known facts, saved string) (api.Spec, error) {
	profile, err := c.profileOf(known.Base)
	if err != nil {
		return api.Spec{}, err
	}
	return api.Spec{
		Profile: profile.Name, Template: saved, User: policy.UserGuest, Workdir: link.GuestHome,
		Env: known.Env, Labels: known.Metadata, Network: known.Egress.network(profile), TTLSeconds: known.Timeout.Seconds(),
	}, nil
}

// furnish gives the home a .profile, unless it has one.
func (c *call) furnish(sandboxID string) error {
	const name = link.GuestHome + "/.profile"
	sandbox, err := c.Sandbox(sandboxID)
	if err != nil {
		return err
	}
	files, err := sandbox.Files(c.Context(), link.Guest)
	if err != nil {
		return err
	}
	if _, err := files.Stat(c.Context(), name); api.CodeOf(err) != api.CodeFileNotFound {
		return nil // the image's or the snapshot's home stays as it is
	}
	_, err = files.Write(c.Context(), name, "", strings.NewReader(loginScript))
	if code := api.CodeOf(err); code == api.CodePermissionDenied || code == api.CodeNoSpace {
		return nil
	}
	return err
}

func fork(c *call, parent live) (err error) {
	var request struct{ Timeout, Count *int64 }
	if err := c.decode(&request); err != nil {
		return err
	}
	count := *cmp.Or(request.Count, new(int64(1)))
	if count < 1 || count > maxForks {
		return invalid("count: must be from 1 to %d", maxForks)
	}
	known := parent.known()
	profile, err := c.profileOf(known.Base)
	if err != nil {
		return err
	}
	if known.Timeout, err = seconds(request.Timeout, min(defaultTimeout, profile.MaxTTL)); err != nil {
		return err
	}
	asked := api.Fork{Count: int(count), Sandbox: api.Spec{TTLSeconds: known.Timeout.Seconds()}}
	return parent.sandbox.Fork(c.Context(), asked, func(forked api.Forked) error {
		var results []map[string]session
		for _, made := range forked.Sandboxes {
			known.ID = newID(made.ID)
			known.StartedAt = made.CreatedAt
			g, err := c.adopt(made, known, "")
			if err != nil {
				return err
			}
			results = append(results, map[string]session{"sandbox": c.session(g)})
		}
		return c.Reply(http.StatusCreated, results)
	})
}
