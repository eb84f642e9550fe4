package sandboxes

import (
	"context"
	"crypto/subtle"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Patch applies all of a change or none of it.
func (s *Sandbox) Patch(ctx context.Context, patch api.Patch) error {
	s.patching.Lock()
	defer s.patching.Unlock()
	lease, err := s.Keep()
	if err != nil {
		return err
	}
	defer lease.Release()
	if err := policy.CheckLabels(patch.Labels); err != nil {
		return err
	}
	expires := time.Now().Add(policy.Seconds(patch.TTLSeconds))
	profile := lease.Plan.Profile
	if last := s.created.Add(profile.MaxTTL); patch.TTLSeconds > 0 && expires.After(last) {
		return api.Errorf(api.CodeForbidden, "ttl_seconds: the max_ttl of the profile %q counts from creation, and leaves %.0f seconds",
			profile.Name, time.Until(last).Seconds())
	}
	var plan *policy.Plan
	if patch.Network != nil {
		if plan, err = s.prepareNetwork(ctx, lease, *patch.Network); err != nil {
			return err
		}
	}
	s.update(func() {
		err = s.unusable()
		if err != nil {
			return
		}
		if patch.Labels != nil {
			s.record.Labels = patch.Labels
		}
		if patch.TTLSeconds > 0 {
			s.expires = expires
			s.record.ExpiresAt = expires.UTC()
		}
		if plan != nil {
			s.gate.Update(plan.Reach)
			// The daemon enforces the network, and the container is as it was. So
			// the evidence from before any untrusted code ran still stands.
			attestation := s.machine.attest(plan.Policy(s.machine.image))
			changed := attestation.PolicyHash != s.record.PolicyHash || plan.Locked != s.plan.Locked
			s.plan = plan
			s.attestation = &attestation
			s.record.Network = plan.Network()
			s.record.PolicyHash = attestation.PolicyHash
			if changed {
				s.Emit(api.EventSandboxAttestation, attestation)
			}
		}
		s.count()
	})
	return err
}

func (s *Sandbox) prepareNetwork(ctx context.Context, lease *Lease, network api.Network) (*policy.Plan, error) {
	plan := *lease.Plan
	if plan.Locked {
		return nil, api.Errorf(api.CodeConflict, "network: this sandbox's network is locked for good; create a new sandbox")
	}
	// Today's profile, so that what an admin has withdrawn cannot be granted anew.
	profile := s.manager.Config().Profiles[plan.Profile.Name]
	if profile == nil || !profile.OpenTo(plan.Caller) {
		profile = &policy.Profile{Name: plan.Profile.Name}
	}
	var err error
	if plan.Reach, err = profile.Reach(network); err != nil {
		return nil, err
	}
	plan.Locked = network.Locked
	if plan.Reach.Mode == api.NetworkNone {
		return &plan, nil
	}
	if err := s.Awake(); err != nil {
		return nil, err
	}
	return &plan, s.Explain(s.prepareEgress(ctx, &plan))
}

// Claim makes claimant the one claimant. The same one may claim again.
func (s *Sandbox) Claim(claim api.Claim) (err error) {
	s.update(func() {
		err = s.unusable()
		switch {
		case err != nil:
		case s.spec.Owner == "":
			err = api.Errorf(api.CodeForbidden, "owner: the sandbox was created without one, so it cannot be claimed")
		case subtle.ConstantTimeCompare([]byte(s.spec.Owner), []byte(claim.Owner)) != 1:
			err = api.Errorf(api.CodeForbidden, "owner: does not match the one that the sandbox was created with")
		case s.record.Claimant != "" && s.record.Claimant != claim.Claimant:
			err = api.Errorf(api.CodeConflict, "the sandbox is claimed by %q, who must release it first", s.record.Claimant)
		default:
			s.record.Claimant = claim.Claimant
		}
	})
	return err
}

// Unclaim ends claimant's claim. It can be repeated, and leaves another's claim alone.
func (s *Sandbox) Unclaim(claimant string) (err error) {
	s.update(func() {
		err = s.unusable()
		if err == nil && s.record.Claimant == claimant {
			s.record.Claimant = ""
		}
	})
	return err
}
