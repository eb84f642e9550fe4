package sandboxes_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

func TestAPatchMovesTheEndEitherWayWithinTheProfilesMost(t *testing.T) {
	simulate(t, "profiles: {default: {pool: 0, ttl: 1m, max_ttl: 3m}}", func(w world) {
		longer, shorter := w.create(alice, api.Spec{}), w.create(alice, api.Spec{})
		w.must(shorter.Patch(w.Context(), api.Patch{TTLSeconds: 5}))
		pass(30 * time.Second)
		w.wantState(shorter, api.StateGone, api.EndExpired)
		w.wantCode(shorter.Patch(w.Context(), api.Patch{TTLSeconds: 5}), api.CodeSandboxGone)

		w.wantCode(longer.Patch(w.Context(), api.Patch{TTLSeconds: 151}), api.CodeForbidden)
		w.must(longer.Patch(w.Context(), api.Patch{TTLSeconds: 150}))

		pass(149 * time.Second)
		w.wantState(longer, api.StateRunning, "")
		pass(time.Second)
		w.wantState(longer, api.StateGone, api.EndExpired)
	})
}

func TestAPatchAppliesWholeOrNotAtAll(t *testing.T) {
	simulate(t, demandingConfig, func(w world) {
		s := w.create(alice, api.Spec{})
		before := s.Describe()
		patch := api.Patch{Labels: map[string]string{"k": "v"}, TTLSeconds: 7, Network: &api.Network{Mode: api.NetworkOpen}}
		w.wantCode(s.Patch(w.Context(), patch), api.CodeForbidden)
		if after := s.Describe(); len(after.Labels) > 0 || !after.ExpiresAt.Equal(before.ExpiresAt) {
			w.Errorf("a refused patch left %+v", after)
		}

		patch.Network = &api.Network{Mode: api.NetworkAllowlist, Allow: []string{"plain.test"}, Locked: true}
		w.must(s.Patch(w.Context(), patch))

		after := s.Describe()
		attestation, err := s.Attestation()
		if after.Labels["k"] != "v" || after.PolicyHash == before.PolicyHash || err != nil || attestation.PolicyHash != after.PolicyHash {
			w.Errorf("the patch left %+v, attested as %s (%v)", after, attestation.PolicyHash, err)
		}
		w.wantCode(s.Patch(w.Context(), api.Patch{Network: &api.Network{Mode: api.NetworkNone}}), api.CodeConflict)
	})
}

func TestAPatchIsAttestedInTheEventsOnlyIfItChangesTheNetwork(t *testing.T) {
	simulate(t, demandingConfig, func(w world) {
		s := w.create(alice, api.Spec{})
		for _, locked := range []bool{false, false, false, true} {
			w.must(s.Patch(w.Context(), api.Patch{Network: &api.Network{Mode: api.NetworkAllowlist, Allow: []string{"plain.test"}, Locked: locked}}))
		}
		if logged := servicetest.EventData[api.Attestation](w.Daemon, s.ID, api.EventSandboxAttestation); len(logged) != 3 {
			w.Errorf("%d attestations, want the first, the network's and the lock's", len(logged))
		}
	})
}

func TestAPatchCannotGrantWhatAReloadHasWithdrawn(t *testing.T) {
	for _, withdrawn := range []string{noPool, "profiles: {default: {pool: 0, users: [], network: {allow: [api.test]}}}"} {
		simulate(t, demandingConfig, func(w world) {
			s := w.create(alice, api.Spec{})
			w.must(w.Reload(withdrawn))
			w.wantCode(s.Patch(w.Context(), api.Patch{Network: &demanding.Network}), api.CodeForbidden)
		})
	}
}

func TestAHangUpDuringAPatchChangesNothing(t *testing.T) {
	simulate(t, demandingConfig, func(w world) {
		for _, op := range []link.Op{link.OpEgress, link.OpRead, link.OpWrite} {
			s := w.create(alice, api.Spec{})
			resume := w.Engine.Stall(fake.Agent(op))
			ctx, hangUp := context.WithCancel(w.Context())
			time.AfterFunc(time.Second, hangUp)

			err := s.Patch(ctx, api.Patch{Network: &demanding.Network})

			resume()
			pass(time.Minute)
			w.wantState(s, api.StateRunning, "")
			if mode := s.Describe().Network.Mode; !errors.Is(err, context.Canceled) || mode != api.NetworkNone {
				w.Errorf("at %s, Patch() = %v, and the network is %s", op, err, mode)
			}
			w.must(s.Patch(w.Context(), api.Patch{Network: &demanding.Network}))
			if _, written := w.Engine.Container(s.ID).File(w.Config().Profiles["default"].TrustFile()); !written {
				w.Errorf("after a hang-up at %s, the next patch wrote no roots", op)
			}
		}
	})
}

func TestASandboxHasOneClaimantWhoKnowsItsOwner(t *testing.T) {
	simulate(t, noPool, func(w world) {
		w.wantCode(w.create(alice, api.Spec{}).Claim(api.Claim{Claimant: "a"}), api.CodeForbidden)
		s := w.create(alice, api.Spec{Owner: "token"})
		first, second := api.Claim{Owner: "token", Claimant: "a"}, api.Claim{Owner: "token", Claimant: "b"}
		w.wantCode(s.Claim(api.Claim{Owner: "guess", Claimant: "a"}), api.CodeForbidden)
		w.must(s.Claim(first))
		w.must(s.Claim(first))
		w.must(s.Unclaim("b"))
		w.wantCode(s.Claim(second), api.CodeConflict)
		w.must(s.Unclaim("a"))
		w.must(s.Claim(second))
		s.End(api.EndDeleted)
		w.wantCode(s.Claim(second), api.CodeSandboxGone)
		w.wantCode(s.Unclaim("b"), api.CodeSandboxGone)
	})
}
