package e2b

import (
	"context"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

// saveMargin is the most that is set aside of max_ttl for the save of a sandbox that pauses at its timeout.
const saveMargin = time.Minute

// inTurn runs a handler alone among the changes to its sandbox. It is for those that may find a saved one.
func inTurn(handle func(c *call, id string) error) func(*call) error {
	return func(c *call) error {
		id := c.request.PathValue("id")
		release, err := c.turns.Take(c.Context(), ownedID{c.owner, id})
		if err != nil {
			return err
		}
		defer release()
		return handle(c, id)
	}
}

// onLive is inTurn for a sandbox that must be running, and not paused.
func onLive(handle func(*call, live) error) func(*call) error {
	return inTurn(func(c *call, id string) error {
		found, err := c.findLive(id)
		if err != nil {
			return err
		}
		if found.paused {
			return api.Errorf(api.CodeConflict, "the sandbox is paused; connect to it first")
		}
		return handle(c, found)
	})
}

// left is how much longer the profile lets the sandbox live, less a moment for the request to get there.
func (g *guest) left() time.Duration { return time.Until(g.lastMoment) - time.Second }

// spent says that a sandbox with AutoPause must not run again, since too little time would be left to save it.
func (g *guest) spent() bool { return g.known().AutoPause && g.left() <= g.saveTime }

func setLifetime(ctx context.Context, sandbox service.Sandbox, lifetime time.Duration) error {
	_, err := sandbox.Patch(ctx, api.Patch{TTLSeconds: lifetime.Seconds()}) // which changes nothing unless it is positive
	return err
}

// endIn needs the sandbox's turn. It has the sandbox end, or pause, after timeout.
func (g *guest) endIn(ctx context.Context, sandbox service.Sandbox, timeout time.Duration) error {
	autoPause := g.known().AutoPause
	lifetime := timeout
	if autoPause {
		lifetime = g.left()
		timeout = min(timeout, lifetime-g.saveTime)
	}
	if err := setLifetime(ctx, sandbox, lifetime); err != nil {
		return err
	}
	g.change(func() {
		g.facts.EndAt = time.Now().Add(timeout).UTC()
		g.stopTimer()
		if autoPause && !g.detached {
			g.timer = time.AfterFunc(timeout, g.pauseAtTimeout)
		}
	})
	return nil
}

// stopTimer needs g.mu.
func (g *guest) stopTimer() {
	if g.timer != nil {
		g.timer.Stop()
		g.timer = nil
	}
}

// pauseAtTimeout has no caller to tell. If the files cannot be saved, it still keeps the sandbox for as long as it may.
func (g *guest) pauseAtTimeout() {
	ctx := context.Background() // each step ends with the sandbox
	release, _ := g.transport.turns.Take(ctx, ownedID{g.owner, g.id})
	defer release()
	known := g.known()
	if time.Until(known.EndAt) > time.Second {
		return // the timeout was moved meanwhile
	}
	caller := policy.For(g.owner)
	calls, err := g.transport.Service.Begin(caller)
	if err != nil {
		g.change(func() {
			if !g.detached {
				g.timer = time.AfterFunc(time.Second, g.pauseAtTimeout)
			}
		})
		return
	}
	defer calls.End()
	found, err := open(calls, g.owner, g)
	if err != nil || found.paused {
		return
	}
	if err := found.pause(ctx, !known.PauseFiles); err != nil {
		g.transport.Service.Failed(caller, "e2b.pause", err)
		_, _ = found.sandbox.Pause(ctx)
	}
}

func setTimeout(c *call, found live) error {
	var request struct{ Timeout *int64 }
	if err := c.decode(&request); err != nil {
		return err
	}
	if request.Timeout == nil {
		return invalid("timeout: is required")
	}
	timeout, err := seconds(request.Timeout, 0)
	if err != nil {
		return err
	}
	return c.done(found.endIn(c.Context(), found.sandbox, timeout))
}

// kill deletes the saved files first, or a crash in between would leave a sandbox to resume.
func kill(c *call, id string) error {
	wasSaved, err := forget(c.Call, id)
	if err != nil {
		return err
	}
	found, err := c.findLive(id)
	if err == nil {
		found.sandbox.Delete(c.Context())
	} else if !wasSaved {
		return err
	}
	return c.done(nil)
}
