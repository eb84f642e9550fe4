package service

import (
	"context"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

// Create makes a sandbox and passes it to deliver. If that fails the sandbox
// is ended, since a caller who never learns the id could not delete it.
func (c *Call) Create(ctx context.Context, spec api.Spec, deliver func(api.Sandbox) error) error {
	sandbox, err := c.service.runner.Create(ctx, c.caller, spec)
	if err != nil {
		return err
	}
	return handOver(ctx, func() error { return deliver(sandbox.Describe()) }, sandbox)
}

// handOver ends the sandboxes unless their caller is there, and deliver succeeds.
func handOver(ctx context.Context, deliver func() error, made ...*sandboxes.Sandbox) error {
	err := ctx.Err()
	if err == nil {
		err = deliver()
	}
	if err == nil {
		return nil
	}
	for _, sandbox := range made {
		sandbox.End(api.EndUntethered)
	}
	return err
}

// CreateOrGet is Create, unless the caller has a live sandbox with the spec's name. deliver is told which it was.
func (c *Call) CreateOrGet(ctx context.Context, spec api.Spec, deliver func(sandbox api.Sandbox, created bool) error) error {
	if spec.Name == "" {
		return api.Errorf(api.CodeInvalidRequest, "name: or_get needs one")
	}
	// So of those who ask at once, one creates and the rest get.
	release, err := c.service.naming.Take(ctx, ownedName{c.caller.Owner(), spec.Name})
	if err != nil {
		return err
	}
	defer release()
	existing, err := c.service.options.Sandboxes.Named(ctx, c.caller, spec.Name)
	if err != nil {
		return err
	}
	if existing != nil {
		return deliver(existing.Describe(), false)
	}
	return c.Create(ctx, spec, func(sandbox api.Sandbox) error { return deliver(sandbox, true) })
}

type ownedName struct {
	owner policy.Owner
	name  string
}

// Tether is Create for a sandbox that ends with ctx, and is never idle. It returns once one of the two has ended.
func (c *Call) Tether(ctx context.Context, spec api.Spec, deliver func(api.Sandbox) error) error {
	sandbox, err := c.service.runner.Create(ctx, c.caller, spec)
	if err != nil {
		return err
	}
	defer sandbox.End(api.EndUntethered)
	unpin, err := sandbox.Pin()
	if err != nil {
		return err
	}
	defer unpin()
	if err := deliver(sandbox.Describe()); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-sandbox.Context().Done():
	}
	return nil
}

// SandboxQuery selects sandboxes.
type SandboxQuery struct {
	Page
	Filter
	All bool // those that have ended too
}

// Sandboxes lists the sandboxes that the caller sees, oldest first.
func (c *Call) Sandboxes(ctx context.Context, query SandboxQuery) (api.SandboxList, error) {
	after, err := query.after()
	if err != nil {
		return api.SandboxList{}, err
	}
	match, err := query.matcher()
	if err != nil {
		return api.SandboxList{}, err
	}
	page, more, err := c.service.options.Sandboxes.List(ctx, c.caller, sandboxes.Query{
		All: query.All, After: after, Limit: query.Limit, Reserve: c.Reserve,
		Match: func(sandbox api.Sandbox) bool { return match(policy.SandboxOwner(sandbox), sandbox.Labels) },
	})
	list := api.SandboxList{Sandboxes: page}
	if more {
		list.NextCursor = cursorFor(registry.Key(page[len(page)-1]))
	}
	return list, err
}

// Record is a sandbox that the caller may read and end, which may be a job's.
type Record struct {
	call    *Call
	sandbox *sandboxes.Sandbox
}

// Record finds a sandbox by its id or name, live or ended. Another's is not found.
func (c *Call) Record(ref string) (Record, error) {
	sandbox, err := c.service.options.Sandboxes.Find(c.caller, ref)
	return Record{c, sandbox}, err
}

// Describe returns the sandbox with its usage.
func (r Record) Describe(ctx context.Context) api.Sandbox { return r.sandbox.DescribeLive(ctx) }

// Summary is Describe without the usage, and so never waits.
func (r Record) Summary() api.Sandbox { return r.sandbox.Describe() }

// Attestation returns the policy and its checks.
func (r Record) Attestation() (api.Attestation, error) { return r.sandbox.Attestation() }

// Delete destroys the sandbox, and returns what is confirmed within a short wait.
func (r Record) Delete(ctx context.Context) api.Cleanup {
	r.sandbox.End(api.EndDeleted)
	return r.sandbox.AwaitCleanup(ctx)
}

// Sandbox is a sandbox that the caller may work in.
type Sandbox struct{ Record }

// Sandbox is Record, but refuses a job's sandbox.
func (c *Call) Sandbox(ref string) (Sandbox, error) {
	record, err := c.Record(ref)
	if err != nil {
		return Sandbox{}, err
	}
	if record.sandbox.ForJob() {
		return Sandbox{}, api.Errorf(api.CodeForbidden, "this sandbox runs a job, and takes nothing else; use the job's routes")
	}
	return Sandbox{record}, nil
}

// Attach has a transport's state end with the sandbox. A sandbox takes one of each type.
func Attach[T sandboxes.Attachment](s Sandbox, state T) error {
	_, err := sandboxes.Attached(s.sandbox, func() T { return state })
	return err
}

// use reserves a stream on the link and bytes more, and leases the sandbox. The caller releases the lease.
func (s Sandbox) use(bytes int64) (*sandboxes.Lease, error) {
	lease, err := s.sandbox.Use()
	if err != nil {
		return nil, err
	}
	if err := s.call.Reserve(link.StreamBytes + bytes); err != nil {
		lease.Release()
		return nil, err
	}
	return lease, nil
}

// Patch applies all of a change or none of it.
func (s Sandbox) Patch(ctx context.Context, patch api.Patch) (api.Sandbox, error) {
	err := s.sandbox.Patch(ctx, patch)
	return s.sandbox.Describe(), err
}

// Pause freezes the sandbox's processes. It can be repeated.
func (s Sandbox) Pause(ctx context.Context) (api.Sandbox, error) {
	err := s.sandbox.Pause(ctx)
	return s.sandbox.Describe(), err
}

// Resume lets them run on. It can be repeated.
func (s Sandbox) Resume(ctx context.Context) (api.Sandbox, error) {
	err := s.sandbox.Resume(ctx)
	return s.sandbox.Describe(), err
}

// Claim makes a claimant the sandbox's one claimant.
func (s Sandbox) Claim(claim api.Claim) (api.Sandbox, error) {
	err := s.sandbox.Claim(claim)
	return s.sandbox.Describe(), err
}

// Release ends a claim.
func (s Sandbox) Release(release api.Release) (api.Sandbox, error) {
	err := s.sandbox.Unclaim(release.Claimant)
	return s.sandbox.Describe(), err
}

// Dial connects to a port on the sandbox's loopback, and passes the connection to
// serve. alive ends with the sandbox, which is not idle until serve has returned.
func (s Sandbox) Dial(port uint16, serve func(alive context.Context, conn link.Conn) error) error {
	lease, err := s.use(0)
	if err != nil {
		return err
	}
	defer lease.Release()
	conn, err := lease.Agent.Dial(lease.Context(), port)
	if err != nil {
		return lease.Explain(err)
	}
	defer conn.Close()
	return serve(lease.Context(), conn)
}
