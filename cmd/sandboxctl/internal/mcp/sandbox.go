package mcp

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/saves"
)

// sandbox is the one sandbox of an MCP session: made at first use, and made again if it is lost.
type sandbox struct {
	client *client.Client
	spec   api.Spec
	// attached is the id of a sandbox that another made. That one is never ended or replaced, and spec only describes it.
	attached string
	// latest is the id of the last sandbox that served, if any has.
	latest atomic.Pointer[string]
	offer  cellOffer
	// writing keeps one of a model's parallel edits from undoing another.
	writing sync.Mutex

	// turn guards tether. It is a channel so that a call that waits for another's create can be cancelled.
	turn   chan struct{}
	tether *client.Tether
	// untold is the news of a replacement, until a reply has carried it.
	untold atomic.Pointer[string]
}

func newSandbox(c *client.Client, spec api.Spec) *sandbox {
	return &sandbox{client: c, spec: spec, turn: make(chan struct{}, 1)}
}

// attach describes a sandbox that exists by the spec that would make one like it.
func attach(ctx context.Context, c *client.Client, id string) (*sandbox, error) {
	found, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	if found.EndReason != "" {
		return nil, fmt.Errorf("the sandbox has ended (%s)", found.EndReason)
	}
	attestation, err := c.Attestation(ctx, found.ID)
	if err != nil {
		return nil, err
	}
	spec := api.Spec{Limits: found.Limits, Network: found.Network, User: api.UserSandbox, Debug: attestation.Policy.Debug}
	if attestation.Policy.UID == 0 {
		spec.User = api.UserRoot
	}
	s := newSandbox(c, spec)
	s.attached = found.ID
	s.latest.Store(&found.ID)
	return s, nil
}

// use calls work with a live sandbox. The note, if any, tells the model that it is not the one that it knew.
func (s *sandbox) use(ctx context.Context, work func(id string) error) (note string, err error) {
	if s.attached != "" {
		err = work(s.attached)
		if api.CodeOf(err) == api.CodeSandboxGone {
			err = fmt.Errorf("%w; only the user can give this server another sandbox", err)
		}
		return "", err
	}
	var gone string
	for range 2 {
		var id string
		id, err = s.live(ctx, gone)
		if err != nil {
			return "", err
		}
		// The tether may not have told us yet. Code that has begun ends in a result, so none runs twice.
		err = work(id)
		if api.CodeOf(err) != api.CodeSandboxGone {
			break
		}
		gone = id
	}
	if ctx.Err() == nil { // nobody reads the reply to a call that was cancelled
		news := s.untold.Swap(nil)
		if news != nil {
			note = *news
		}
	}
	return note, err
}

// live returns the id of a sandbox that is not gone, nor known to have ended.
func (s *sandbox) live(ctx context.Context, gone string) (string, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if s.tether != nil {
		select {
		case <-s.tether.Ended():
		default:
			if s.tether.ID != gone {
				return s.tether.ID, nil
			}
		}
		s.retire(ctx)
	}
	tether, err := s.client.CreateTethered(ctx, s.spec)
	if err != nil {
		return "", fmt.Errorf("make the sandbox: %w", err)
	}
	s.tether = tether
	s.latest.Store(&tether.ID)
	return tether.ID, nil
}

// retire lets go of a sandbox that has ended, and notes why it did.
func (s *sandbox) retire(ctx context.Context) {
	id := s.tether.ID
	_ = s.tether.Close()
	s.tether = nil
	cleanup, _ := saves.Delete(ctx, s.client, id) // waits until its name and its share of the quota are free
	var why string
	ended, err := s.client.Get(ctx, id)
	if err == nil {
		why = " (" + string(ended.EndReason) + ")"
	}
	s.untold.Store(new("[The sandbox ended" + why + ", and this call ran in a new one. " + s.losses(cleanup) + "]"))
}

// losses tells the model what the next sandbox lacks.
func (s *sandbox) losses(cleanup api.Cleanup) string {
	const processes = "The processes and variables of earlier calls are gone"
	switch {
	case s.spec.Persist == "":
		return "The files, processes and variables of earlier calls are gone."
	case cleanup.Saved == api.SaveSucceeded:
		return processes + ", but the files were kept."
	case cleanup.Saved == api.SaveFailed:
		return processes + ", and so are the changes to files since the last save (" + cleanup.Reason + ")."
	}
	return processes + ", and the latest changes to files may be too."
}

// close ends the sandbox for good. It fails if the files were to be saved, and are not known to be.
func (s *sandbox) close(ctx context.Context) error {
	s.turn <- struct{}{}
	if s.tether == nil {
		return nil
	}
	defer s.tether.Close()
	if s.spec.Persist == "" {
		return nil
	}
	_, err := saves.End(ctx, s.client, s.tether.Sandbox)
	return err
}
