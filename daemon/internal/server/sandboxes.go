package server

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func createSandbox(c *call) error {
	var spec api.Spec
	if err := c.decode(&spec); err != nil {
		return err
	}
	if c.flag("or_get", false) {
		return createOrGet(c, spec)
	}
	if !c.flag("tether", false) {
		return c.Create(c.ctx, spec, func(sandbox api.Sandbox) error { return c.reply(http.StatusCreated, sandbox, nil) })
	}
	defer gate.ExpectAcknowledgements(c.ctx)()
	return c.Tether(c.ctx, spec, func(sandbox api.Sandbox) error {
		c.beginStream(http.StatusCreated, api.NDJSON)
		return c.lastLine(sandbox)
	})
}

func createOrGet(c *call, spec api.Spec) error {
	if c.flag("tether", false) {
		return invalid("or_get: cannot go with tether, since the sandbox may be another caller's")
	}
	return c.CreateOrGet(c.ctx, spec, func(sandbox api.Sandbox, created bool) error {
		if created {
			return c.reply(http.StatusCreated, sandbox, nil)
		}
		return c.ok(sandbox, nil)
	})
}

func listSandboxes(c *call) error {
	page, err := c.page(1000, 10_000)
	if err != nil {
		return err
	}
	return c.ok(c.Sandboxes(c.ctx, service.SandboxQuery{Page: page, Filter: c.filter(), All: c.flag("all", false)}))
}

func getSandbox(c *call, record service.Record) error { return c.ok(record.Describe(c.ctx), nil) }

func deleteSandbox(c *call, record service.Record) error { return c.ok(record.Delete(c.ctx), nil) }

func getAttestation(c *call, record service.Record) error { return c.ok(record.Attestation()) }

// change decodes a request, applies it, and replies with what has changed.
func change[T, Changed any](c *call, apply func(T) (Changed, error)) error {
	var request T
	if err := c.decode(&request); err != nil {
		return err
	}
	return c.ok(apply(request))
}

func patchSandbox(c *call, sandbox service.Sandbox) error {
	return change(c, func(patch api.Patch) (api.Sandbox, error) { return sandbox.Patch(c.ctx, patch) })
}

func pause(c *call, sandbox service.Sandbox) error { return c.ok(sandbox.Pause(c.ctx)) }

func resume(c *call, sandbox service.Sandbox) error { return c.ok(sandbox.Resume(c.ctx)) }

func claim(c *call, sandbox service.Sandbox) error { return change(c, sandbox.Claim) }

func release(c *call, sandbox service.Sandbox) error { return change(c, sandbox.Release) }

func dialPort(c *call, sandbox service.Sandbox) error {
	port, err := strconv.ParseUint(c.request.PathValue("port"), 10, 16)
	if err != nil || port == 0 {
		return invalid("port: must be from 1 to 65535")
	}
	if c.request.Header.Get("Upgrade") == "" {
		return invalid("this route needs the headers Connection: Upgrade and Upgrade: %s", api.PortUpgrade)
	}
	// Not until the request's context ends, which it would when the caller half-closes.
	return sandbox.Dial(uint16(port), func(alive context.Context, inside link.Conn) error {
		outside, buffered, err := c.control.Hijack()
		if err != nil {
			return err
		}
		defer context.AfterFunc(alive, func() { _ = outside.Close() })()
		defer context.AfterFunc(gate.Closed(c.ctx), func() { _ = inside.Close() })()
		c.status = http.StatusSwitchingProtocols
		_, _ = io.WriteString(outside, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+api.PortUpgrade+"\r\n\r\n")
		link.Relay(inside, link.PutBack(outside.(link.Conn), link.Unread(buffered.Reader)))
		return nil
	})
}
