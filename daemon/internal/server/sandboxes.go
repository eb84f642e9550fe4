package server

import (
	"net/http"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/commands"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

func (s *Server) run(c *call) error {
	var run api.Run
	if err := c.decode(&run); err != nil {
		return err
	}
	return c.result(run.Command, func(live *commands.Live) (api.Result, error) { return s.Runs.Run(c.ctx, c.caller, run, live) })
}

func exec(c *call) error {
	var command api.Command
	if err := c.decode(&command); err != nil {
		return err
	}
	return c.result(command, func(live *commands.Live) (api.Result, error) { return commands.Run(c.ctx, c.sandbox, command, live) })
}

func (s *Server) createSandbox(c *call) error {
	request := sandboxes.Request{Caller: c.caller}
	if err := c.decode(&request.Spec); err != nil {
		return err
	}
	sandbox, err := s.Runs.Create(c.ctx, request)
	if err != nil {
		return err
	}
	if !c.flag("tether", false) {
		// A caller that hung up never learns the id, and could not delete it.
		if c.ctx.Err() != nil || !c.send(http.StatusCreated, "application/json", sandbox.Describe()) {
			sandbox.End(api.EndUntethered)
		}
		return nil
	}
	defer sandbox.End(api.EndUntethered)
	lease, err := sandbox.Use()
	if err != nil {
		return err
	}
	defer lease.Release()
	c.begin(http.StatusCreated, api.NDJSON)
	if c.line(sandbox.Describe()) == nil {
		select {
		case <-c.ctx.Done():
		case <-sandbox.Context().Done():
		}
	}
	return nil
}

// hasLabels says whether labels meet every selector: KEY=VALUE, or KEY for any value.
func hasLabels(labels map[string]string, selectors []string) bool {
	for _, selector := range selectors {
		key, want, exact := strings.Cut(selector, "=")
		if value, found := labels[key]; !found || exact && value != want {
			return false
		}
	}
	return true
}

func (s *Server) listSandboxes(c *call) error {
	limit, after, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	uid, err := config.UserID(c.text("user", "0"))
	if err != nil {
		return invalid("user: is neither a user's name nor a uid")
	}
	page, more, err := s.Runs.Sandboxes.List(c.ctx, c.caller, sandboxes.Query{
		All: c.flag("all", false), After: after, Limit: limit,
		Match: func(sandbox api.Sandbox) bool {
			return hasLabels(sandbox.Labels, c.query["label"]) && (!c.query.Has("user") || sandbox.UID == uid)
		},
	})
	list := api.SandboxList{Sandboxes: page}
	if more {
		list.NextCursor = cursorFor(registry.Key(page[len(page)-1]))
	}
	return c.reply(http.StatusOK, list, err)
}

func getSandbox(c *call) error {
	usage := c.sandbox.Usage(c.ctx)
	sandbox := c.sandbox.Describe()
	sandbox.Usage = usage
	return c.reply(http.StatusOK, sandbox, nil)
}

// change decodes a request, applies it, and replies with the sandbox.
func change[T any](c *call, apply func(T) error) error {
	var request T
	if err := c.decode(&request); err != nil {
		return err
	}
	err := apply(request)
	return c.reply(http.StatusOK, c.sandbox.Describe(), err)
}

func patchSandbox(c *call) error {
	return change(c, func(patch api.Patch) error { return c.sandbox.Patch(c.ctx, patch) })
}

func claim(c *call) error { return change(c, c.sandbox.Claim) }

func release(c *call) error {
	return change(c, func(release api.Release) error { return c.sandbox.Unclaim(release.Claimant) })
}

func deleteSandbox(c *call) error {
	c.sandbox.End(api.EndDeleted)
	return c.reply(http.StatusOK, c.sandbox.AwaitCleanup(c.ctx), nil)
}

func getAttestation(c *call) error {
	attestation, err := c.sandbox.Attestation()
	return c.reply(http.StatusOK, attestation, err)
}
