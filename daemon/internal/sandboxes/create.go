package sandboxes

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/attest"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/egress"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/seccomp"
)

var idPattern = regexp.MustCompile(`^sb-[0-9a-f]{16}$`)

func newID() string {
	var random [8]byte
	_, _ = rand.Read(random[:]) // never fails
	return "sb-" + hex.EncodeToString(random[:])
}

// Request asks for a sandbox.
type Request struct {
	Caller policy.Principal
	Spec   api.Spec
	// Plan is from Manager.Plan, for the same caller and spec.
	Plan *policy.Plan
	// Fill, if set, runs after attestation and before the sandbox is announced.
	Fill func(context.Context, *link.Client) error
	// Brief says that nobody learns the id before the sandbox has ended. A warm
	// one then need not wait for its record, as the sweep goes by labels.
	Brief bool
	// Cold passes over the pool.
	Cold bool
}

// Plan checks a spec against its profile, with no I/O.
func (m *Manager) Plan(caller policy.Principal, spec api.Spec) (*policy.Plan, error) {
	if spec.Name != "" && (!policy.ValidName(spec.Name) || idPattern.MatchString(spec.Name)) {
		return nil, api.Errorf(api.CodeInvalidRequest, "name: must be %s, and must not look like an id", policy.NameRule)
	}
	return policy.NewPlan(m.Config().Profiles, caller, spec)
}

// Create returns a sandbox that is attested and ready. After an error or a
// hang-up, whatever was made is removed.
func (m *Manager) Create(ctx context.Context, request Request) (*Sandbox, error) {
	if err := m.AwaitSweep(ctx); err != nil {
		return nil, err
	}
	starting, err := m.Begin(request)
	if err != nil {
		return nil, err
	}
	if err := starting.Await(ctx); err != nil {
		return nil, err
	}
	return starting.Sandbox, nil
}

// Starting is a sandbox that has been admitted. Its owner must call Await.
type Starting struct {
	*Sandbox
	fill     func(context.Context, *link.Client) error
	warm     bool
	launched chan error
}

// Begin is the half of Create that never waits. The first sweep must have succeeded.
func (m *Manager) Begin(request Request) (*Starting, error) {
	s, warm, err := m.admit(request)
	if err != nil {
		return nil, err
	}
	starting := &Starting{Sandbox: s, fill: request.Fill, warm: warm != nil, launched: make(chan error, 1)}
	go func() {
		defer m.workers.Done()
		s.live(request, warm, starting.launched)
	}()
	return starting, nil
}

// Await is the other half of Create.
func (s *Starting) Await(ctx context.Context) (err error) {
	select {
	case err = <-s.launched:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil {
		err = s.furnish(ctx, s.fill)
	}
	if err == nil {
		err = s.announce(events.Created{Warm: s.warm, StartSeconds: time.Since(s.created).Seconds()})
	}
	if err != nil {
		err = s.Explain(err)
		s.End(api.EndFailed)
		s.AwaitCleanup(ctx)
	}
	return err
}

// admit reserves the name and the quota, takes a warm container if one fits,
// and counts the goroutine that the caller must start.
func (m *Manager) admit(request Request) (*Sandbox, *machine, error) {
	caller, plan := request.Caller, request.Plan
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped || m.draining && !plan.ForJob {
		return nil, nil, api.Errorf(api.CodeDraining, "the daemon is draining and takes no new sandboxes; try again shortly")
	}
	if name := request.Spec.Name; name != "" {
		if other := m.named(caller, name); other != nil {
			return nil, nil, api.Errorf(api.CodeConflict, "name: %q is in use by your sandbox %s; use that one, or delete it first", name, other.ID)
		}
	}
	if err := m.checkQuotas(caller, plan.Limits.MemoryBytes); err != nil {
		return nil, nil, err
	}
	id, warm := newID(), (*machine)(nil)
	if !request.Cold && plan.Project == nil {
		if warm = m.pool.take(plan); warm != nil {
			id = warm.id
		}
	}
	now := time.Now()
	s := m.fromRecord(registry.Record{Sandbox: api.Sandbox{
		ID: id, Name: request.Spec.Name, State: api.StateCreating, UID: caller.UID(), Tenant: caller.Tenant(),
		Profile: plan.Profile.Name, Image: plan.Image, Labels: orEmpty(request.Spec.Labels), Workdir: plan.Workdir,
		Limits: plan.Limits, Network: plan.Network(), CreatedAt: now.UTC(), ExpiresAt: now.Add(plan.TTL).UTC(),
	}})
	s.plan, s.owner, s.created, s.expires, s.recorded = plan, request.Spec.Owner, now, now.Add(plan.TTL), false
	s.gate = egress.NewGate(s.ctx, m.Network, s.Emit)
	m.live[id], m.admitted[s] = s, true
	m.workers.Add(1)
	m.tendPool()
	return s, warm, nil
}

func orEmpty(labels map[string]string) map[string]string {
	if labels == nil {
		return map[string]string{}
	}
	return labels
}

// checkQuotas needs m.mu. The pool is left out: it gives way to callers.
func (m *Manager) checkQuotas(caller policy.Principal, memoryBytes int64) error {
	quotas := m.Config().Quotas
	for _, scope := range []struct {
		suffix string
		quota  config.Quota
		counts func(events.Subject) bool
	}{
		{"_per_tenant", quotas.Tenant, func(s events.Subject) bool { return s.UID == caller.UID() && s.Tenant == caller.Tenant() }},
		{"_per_user", quotas.User, func(s events.Subject) bool { return s.UID == caller.UID() }},
		{"", quotas.All, func(events.Subject) bool { return true }},
	} {
		if scope.suffix == "_per_tenant" && caller.Tenant() == "" {
			continue
		}
		var used config.Quota
		for s := range m.admitted {
			if scope.counts(s.subject) {
				used = config.Quota{Sandboxes: used.Sandboxes + 1, MemoryBytes: used.MemoryBytes + s.memoryBytes}
			}
		}
		if used.Sandboxes >= scope.quota.Sandboxes {
			return api.Errorf(api.CodeQuotaExceeded, "quotas.sandboxes%s is %d, and all are in use; delete a sandbox or try again later", scope.suffix, scope.quota.Sandboxes)
		}
		if used.MemoryBytes+memoryBytes > scope.quota.MemoryBytes {
			return api.Errorf(api.CodeQuotaExceeded, "quotas.memory%s is %d bytes, and %d more do not fit; ask for less memory, delete a sandbox or try again later",
				scope.suffix, scope.quota.MemoryBytes, memoryBytes)
		}
	}
	return nil
}

// launch gets the sandbox its container, and attests it. It says whether
// anything may have been made in Docker.
func (s *Sandbox) launch(request Request, box *machine) (made bool, err error) {
	m, made := s.manager, box != nil
	var image containers.Image
	if box != nil {
		image = box.image
		s.attach(box)
	} else if image, err = m.Engine.Image(s.ctx, request.Plan.Image); err != nil {
		return false, err
	}
	want := request.Plan.Policy(image, seccomp.DigestFor(request.Plan.WritesToHost()))
	for _, place := range want.Writable {
		// Docker would make the mount point in the project, as root.
		if want.Project != nil && policy.Within(api.ProjectDir, place.Path) {
			return made, api.Errorf(api.CodeUnenforceable, "the image %s has a VOLUME at %s, inside the project; use another image", request.Plan.Image, place.Path)
		}
	}
	hash := policy.Hash(want)
	if pinned := request.Spec.ExpectPolicy; pinned != "" && pinned != hash {
		return made, api.Errorf(api.CodeAttestationFailed,
			"expect_policy: the check policy_hash failed, since this request's policy is %s; the image, the profile or the daemon has changed", hash)
	}

	// Record the intent, then create.
	s.update(func() { s.record.PolicyHash, s.recorded = hash, true })
	if box == nil || !request.Brief {
		if err := m.Registry.Flush(); err != nil {
			s.update(func() { s.recorded = false })
			m.Registry.Forget(s.ID)
			return made, err
		}
	}
	if box == nil {
		m.coldStarts.Add(1)
		box, err = m.start(s.ctx, s.ID, image, want)
		m.coldStarts.Add(-1)
		if m.pool.wake(); err != nil {
			return true, err
		}
		s.attach(box)
	}
	attestation := box.attest(want)
	s.update(func() { s.attestation = &attestation })
	if !attestation.Passed {
		s.Emit(api.EventSandboxAttestation, attestation)
	}
	return true, attest.Failure(attestation)
}

func (s *Sandbox) attach(box *machine) {
	s.update(func() { s.machine, s.record.ContainerID = box, box.instance.ID() })
	box.gate.Store(s.gate)
	context.AfterFunc(s.ctx, func() { _ = box.link.Close() })
}

// furnish does what differs between requests that share a kind of container.
func (s *Sandbox) furnish(ctx context.Context, fill func(context.Context, *link.Client) error) error {
	agent, plan := s.machine.link, s.plan
	if plan.Workdir != policy.Workspace && plan.Project == nil {
		if err := agent.Mkdir(ctx, plan.Workdir); api.CodeOf(err) != "" {
			return api.Errorf(api.CodeInvalidPath, "workdir: %q is not a directory and cannot be made; choose one under %s", plan.Workdir, policy.Workspace)
		} else if err != nil {
			return err
		}
	}
	if plan.Reach.Mode != api.NetworkNone {
		if err := s.prepareEgress(ctx, plan); err != nil {
			return err
		}
		s.gate.Update(plan.Reach)
	}
	if fill != nil {
		return fill(ctx, agent)
	}
	return nil
}

// announce makes the sandbox usable, unless it has ended meanwhile.
func (s *Sandbox) announce(created events.Created) (err error) {
	s.update(func() {
		if !s.advance(api.StateRunning) {
			err = s.unusable()
			return
		}
		s.active = time.Now()
		s.rearm()
		created.Name, created.Profile, created.Image = s.name, s.record.Profile, s.record.Image
		created.ContainerID, created.PolicyHash = s.record.ContainerID, s.record.PolicyHash
		s.Emit(api.EventSandboxCreated, created)
		s.Emit(api.EventSandboxAttestation, *s.attestation)
	})
	return err
}
