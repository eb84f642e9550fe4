package e2b

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// A pause saves the files as a template, with the sandbox's facts as its note, and then freezes the processes.
// Once those have ended, with the daemon or at max_ttl, the template alone stands for the sandbox.

const (
	pausedPrefix = "e2b-paused-"
	noteVersion  = 1
)

// note is stored with a paused sandbox's files, or with a snapshot's.
type note struct {
	Version int    `json:"version"`
	Paused  *facts `json:"paused,omitempty"`
	// Base and Source are a snapshot's: its entry of e2b.templates, and the id of its sandbox.
	Base   string `json:"base,omitempty"`
	Source string `json:"source,omitempty"`
}

// pausedName does not give the id away, since events name a template.
func pausedName(id string) string {
	sum := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%s%x", pausedPrefix, sum[:16])
}

func save(ctx context.Context, sandbox service.Sandbox, name string, content note) error {
	content.Version = noteVersion
	encoded, err := json.Marshal(content)
	if err == nil {
		_, err = sandbox.SaveNoted(ctx, name, encoded)
	}
	return err
}

// readNote returns the zero note for a template that the API has saved.
func readNote(calls *service.Call, name string) (template api.Template, content note, err error) {
	templates, err := calls.Templates(nil)
	if err != nil {
		return template, content, err
	}
	template, encoded, err := templates.GetNoted(name)
	if err != nil || encoded == nil {
		return template, content, err
	}
	if json.Unmarshal(encoded, &content) != nil || content.Version != noteVersion {
		return template, note{}, api.Errorf(api.CodeUnenforceable, "the template %q was saved by a later release", name)
	}
	return template, content, nil
}

// findSaved returns errNoSandbox unless the caller has paused a sandbox with that id.
func (c *call) findSaved(id string) (facts, error) {
	_, content, err := readNote(c.Call, pausedName(id))
	if api.CodeOf(err) == api.CodeTemplateNotFound || err == nil && content.Paused == nil {
		return facts{}, errNoSandbox
	} else if err != nil {
		return facts{}, err
	}
	return *content.Paused, nil
}

func deleteTemplate(calls *service.Call, name string) error {
	templates, err := calls.Templates(nil)
	if err != nil {
		return err
	}
	return templates.Delete(name)
}

// forget deletes what a pause has saved, if anything. It looks first, since most sandboxes have nothing, and a delete waits for the disk.
func forget(calls *service.Call, id string) (wasSaved bool, err error) {
	_, _, err = readNote(calls, pausedName(id))
	if api.CodeOf(err) == api.CodeTemplateNotFound {
		return false, nil
	}
	return true, deleteTemplate(calls, pausedName(id))
}

// checkFreeze refuses to keep processes on an engine where a pause would lose them.
func (c *call) checkFreeze(keepProcesses bool) error {
	if !keepProcesses || c.Supports(api.FeaturePause) == nil {
		return nil
	}
	return api.Errorf(api.CodeUnenforceable, "pause: this daemon cannot keep a sandbox's processes; pause its files alone, with mode 'filesystem' or keepMemory: false")
}

func pause(c *call, id string) error {
	var request struct{ Memory *bool }
	if err := c.decode(&request); err != nil {
		return err
	}
	found, err := c.findLive(id)
	if errors.Is(err, errNoSandbox) {
		_, err = c.findSaved(id)
		found.paused = true
	}
	if err != nil {
		return err
	}
	if found.paused {
		return withStatus(http.StatusConflict, api.Errorf(codeAlreadyPaused, "the sandbox is paused already"))
	}
	if err := c.checkFreeze(!isFalse(request.Memory)); err != nil {
		return err
	}
	return c.done(found.pause(c.Context(), !isFalse(request.Memory)))
}

// pause needs the sandbox's turn. Once it has begun it goes on without its caller, so that a sandbox is never left half paused.
func (l live) pause(ctx context.Context, keepProcesses bool) error {
	ctx = context.WithoutCancel(ctx)
	l.change(func() { l.pausing = true })
	defer l.change(func() { l.pausing = false })
	known := l.known()
	endAt := known.EndAt
	known.EndAt = time.Now().UTC()
	// First, or its timeout could pass during the save.
	if err := setLifetime(ctx, l.sandbox, l.left()); err != nil {
		return err
	}
	if err := save(ctx, l.sandbox, pausedName(l.id), note{Paused: &known}); err != nil {
		if !known.AutoPause {
			_ = setLifetime(ctx, l.sandbox, max(time.Until(endAt), time.Millisecond))
		}
		return err
	}
	l.change(l.stopTimer)
	if keepProcesses {
		if _, err := l.sandbox.Pause(ctx); err == nil {
			return nil
		}
	}
	// Also for one that cannot be frozen, since it must not go on running.
	l.sandbox.Delete(ctx)
	return nil
}

// resume needs the sandbox's turn. The saved files go, or they would bring the sandbox back after its timeout.
func (l live) resume(ctx context.Context, calls *service.Call, timeout time.Duration) error {
	ctx = context.WithoutCancel(ctx)
	if _, err := l.sandbox.Resume(ctx); err != nil {
		return err
	}
	if err := l.endIn(ctx, l.sandbox, min(timeout, l.left())); err != nil {
		return err
	}
	_, err := forget(calls, l.id)
	return err
}

// awake returns the guest's sandbox, having resumed it if it asked for that.
// It waits for a pause that is under way, or the request would be frozen with the sandbox, and its work not saved.
func (g *guest) awake(ctx context.Context, calls *service.Call) (live, error) {
	pausing := g.isPausing()
	found, err := open(calls, g.owner, g)
	if err != nil || !found.paused && !pausing {
		return found, err
	}
	release, err := g.transport.turns.Take(ctx, ownedID{g.owner, g.id})
	if err != nil {
		return live{}, err
	}
	defer release()
	found, err = open(calls, g.owner, g)
	if err != nil || !found.paused {
		return found, err
	}
	known := g.known()
	if !known.AutoResume || g.spent() {
		return live{}, errPaused
	}
	return found, found.resume(ctx, calls, max(known.Timeout, defaultTimeout))
}

func connect(c *call, id string) error {
	var request struct {
		Timeout *int64
		Memory  *bool
	}
	if err := c.decode(&request); err != nil {
		return err
	}
	timeout, err := seconds(request.Timeout, defaultTimeout)
	if err != nil {
		return err
	}
	found, err := c.findLive(id)
	switch {
	case errors.Is(err, errNoSandbox):
		return c.revive(id, timeout)
	case err != nil:
		return err
	case found.paused && c.startsAnew(found, timeout, isFalse(request.Memory)):
		found.sandbox.Delete(c.Context())
		return c.revive(id, timeout)
	case found.paused:
		err = found.resume(c.Context(), c.Call, timeout)
	case time.Until(found.known().EndAt) < min(timeout, found.left()):
		err = found.endIn(c.Context(), found.sandbox, min(timeout, found.left()))
	}
	if err != nil {
		return err
	}
	return c.ok(c.session(found.guest), nil)
}

// startsAnew says whether a paused sandbox had better give up its processes: the caller asks for that, or
// max_ttl would soon end it for good, when a start from its files has a whole lifetime.
func (c *call) startsAnew(found live, timeout time.Duration, asked bool) bool {
	lifetime := found.lastMoment.Sub(found.sandbox.Summary().CreatedAt)
	if !asked && !found.spent() && found.left() >= min(timeout, lifetime/2) {
		return false
	}
	_, err := c.findSaved(found.id)
	return err == nil
}

// revive starts a new sandbox under an old id, from the files that its pause saved.
func (c *call) revive(id string, timeout time.Duration) error {
	known, err := c.findSaved(id)
	if err != nil {
		return err
	}
	profile, err := c.profileOf(known.Base)
	if err != nil {
		return err
	}
	known.Timeout = min(timeout, profile.MaxTTL)
	spec, err := c.specFor(known, pausedName(id))
	if err != nil {
		return err
	}
	var revived *guest
	err = c.Create(c.Context(), spec, func(made api.Sandbox) (err error) {
		revived, err = c.adopt(made, known, "")
		if err == nil {
			_, err = forget(c.Call, id)
		}
		return err
	})
	if err != nil {
		return err
	}
	// Only now: the caller knows the id, so a reply that is lost must not end the one copy of its files.
	return c.Reply(http.StatusCreated, c.session(revived))
}
