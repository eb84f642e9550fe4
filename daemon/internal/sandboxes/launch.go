package sandboxes

import (
	"context"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/attest"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// launch gets the sandbox its container, unless it has a warm one, and attests
// that. It says whether the engine may have made anything.
func (s *Sandbox) launch(request Request, box *machine) (made bool, err error) {
	var image containers.Image
	var strongest api.DiskQuota
	warm := box != nil
	if warm {
		image = box.image
		strongest = box.quota
		s.adopt(box)
		if python := box.awaitPython(s.ctx); python != nil {
			s.update(func() { s.keep(python) })
		}
	} else {
		strongest, err = s.manager.strongestQuota(s.ctx, request.Plan)
		if err != nil {
			return false, err
		}
		var release func()
		image, release, err = s.findImage()
		if err != nil {
			return false, err
		}
		defer release() // from then on, its container keeps the image
	}
	if err := s.settle(image, strongest); err != nil {
		return warm, err
	}
	want := request.Plan.Policy(image)
	hash := policy.Hash(want)
	if err := checkPolicy(request, want, hash); err != nil {
		return warm, err
	}

	// Record the intent, then create.
	if err := s.recordIntent(hash, !warm || !request.Brief); err != nil {
		return warm, err
	}
	if !warm {
		box, err = s.manager.startCold(s.ctx, request.Plan, s.ID, image, want)
		if err != nil {
			return true, err
		}
		s.adopt(box)
	}
	box.history = history{owner: s.Owner(), policyHash: hash, uses: box.history.uses + 1}
	attestation := box.attest(want)
	s.update(func() { s.attestation = &attestation })
	if !attestation.Passed {
		s.Emit(api.EventSandboxAttestation, attestation)
		return true, attest.Failure(attestation)
	}
	if !warm {
		if err := box.equip(s.ctx, want, s.origin.Content); err != nil {
			return true, err
		}
	}
	s.watchDisk(want)
	return true, nil
}

// checkPolicy refuses what could not be known before the image was.
func checkPolicy(request Request, want api.Policy, hash string) error {
	for _, place := range want.Writable {
		// The runtime would make the mount point in the project, as root.
		if want.Project != nil && policy.Within(api.ProjectDir, place.Path) {
			return api.Errorf(api.CodeUnenforceable, "the image %s has a VOLUME at %s, inside the project; use another image", request.Plan.Image, place.Path)
		}
	}
	if pinned := request.Spec.ExpectPolicy; pinned != "" && pinned != hash {
		return api.Errorf(api.CodeAttestationFailed,
			"expect_policy: the check policy_hash failed, since this request's policy is %s; the image, the profile or the daemon has changed", hash)
	}
	return nil
}

// recordIntent puts the sandbox in the registry, and with durably waits for the disk.
func (s *Sandbox) recordIntent(hash string, durably bool) error {
	s.update(func() {
		s.record.PolicyHash = hash
		s.recorded = true
	})
	// Records that the disk does not take must not pile up in memory.
	if !durably && !s.manager.Registry.Backlogged() {
		return nil
	}
	err := s.manager.Registry.Flush()
	if err != nil {
		s.update(func() { s.recorded = false })
		s.manager.Registry.Forget(s.ID)
	}
	return err
}

// adopt makes a machine the sandbox's own, to end with it.
func (s *Sandbox) adopt(box *machine) {
	s.update(func() {
		s.machine = box
		s.record.ContainerID = box.instance.ID()
	})
	owner := s.Owner()
	box.link.ChargeTo(func() link.Account { return s.manager.Budget.Open(owner) })
	box.gate.Store(s.gate)
	s.disown = context.AfterFunc(s.linked, func() { _ = box.link.Close() })
}

// furnish does what differs between requests that share a kind of container.
func (s *Sandbox) furnish(ctx context.Context, fill Fill) error {
	agent := s.machine.link
	plan := s.plan
	if err := s.restore(ctx); err != nil {
		return err
	}
	if plan.Workdir != policy.Workspace && plan.Project == nil {
		if _, err := agent.Mkdir(ctx, plan.Workdir, nil); api.CodeOf(err) != "" {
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
		if err := fill(ctx, agent); err != nil {
			return err
		}
	}
	return s.prepareRescue()
}

// announce makes the sandbox usable, unless it has ended meanwhile.
func (s *Sandbox) announce(warm bool) (err error) {
	s.update(func() {
		if !s.advance(api.StateRunning) {
			err = s.unusable()
			return
		}
		close(s.announced)
		s.active = time.Now()
		s.rearm()
		s.Emit(api.EventSandboxCreated, events.Created{
			Name: s.name, Profile: s.record.Profile, Image: s.record.Image, ContainerID: s.record.ContainerID,
			PolicyHash: s.record.PolicyHash, Warm: warm, StartSeconds: time.Since(s.created).Seconds(),
		})
		s.Emit(api.EventSandboxAttestation, *s.attestation)
	})
	return err
}
