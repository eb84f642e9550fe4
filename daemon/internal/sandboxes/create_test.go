package sandboxes_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

func TestASandboxGoesThroughEachStateOnce(t *testing.T) {
	simulate(t, noPool, func(w world) {
		resume := w.Engine.Stall(fake.Start)
		s, err := w.begin(w.Context(), alice, sandboxes.Request{})
		w.must(err)
		pass(0)
		w.wantState(s.Sandbox, api.StateCreating, "")
		_, err = s.Use()
		w.wantCode(err, api.CodeConflict)
		_, err = s.Attestation()
		w.wantCode(err, api.CodeConflict)
		if s.Usage(w.Context()) != nil {
			w.Error("a sandbox that is being created has a usage")
		}

		resume()
		w.must(s.Await(w.Context()))
		w.wantState(s.Sandbox, api.StateRunning, "")

		resume = w.Engine.Stall(fake.Remove)
		s.End(api.EndDeleted)
		s.End(api.EndExpired)
		if cleanup := s.AwaitCleanup(w.Context()); cleanup.Status != api.CleanupPending || !cleanup.ProcessesEnded || cleanup.ContainerRemoved {
			w.Errorf("while the engine is silent, the cleanup is %+v", cleanup)
		}
		w.wantState(s.Sandbox, api.StateStopping, api.EndDeleted)

		resume()
		pass(0)
		w.wantState(s.Sandbox, api.StateGone, api.EndDeleted)
		w.wantNothingLeft()
		_, err = s.Use()
		w.wantCode(err, api.CodeSandboxGone)
		if attestation, err := s.Attestation(); err != nil || !attestation.Passed {
			w.Errorf("after the end, Attestation() = %+v, %v", attestation, err)
		}
		for _, eventType := range []api.EventType{api.EventSandboxCreated, api.EventSandboxAttestation, api.EventSandboxCleanup} {
			if found := servicetest.EventData[any](w.Daemon, s.ID, eventType); len(found) != 1 {
				w.Errorf("%s came %d times", eventType, len(found))
			}
		}
	})
}

// demanding makes a launch take every step that there is.
var demanding = api.Spec{Image: "pulled", Workdir: "work", Network: api.Network{Mode: api.NetworkAllowlist, Allow: []string{"api.test"}}}

const demandingConfig = `
profiles:
  default:
    pool: 0
    images: [pulled]
    network:
      allow: [api.test, plain.test]
      rules: [{host: api.test, access: full}]
`

var launchSteps = []fake.Call{
	fake.FindImage, fake.Pull, fake.Create, fake.Start, fake.ImageFiles,
	fake.Agent(link.OpSetup), fake.Agent(link.OpMkdir), fake.Agent(link.OpEgress), fake.Agent(link.OpRead), fake.Agent(link.OpWrite),
}

func TestAFaultAtAnyStepOfALaunchLeavesNothing(t *testing.T) {
	// An engine should mark each of its errors, and one that does not must hang nobody.
	for _, fault := range []error{fake.ErrDown, errors.New("crashed"), link.ErrClosed} {
		simulate(t, demandingConfig, func(w world) {
			for _, step := range launchSteps {
				if step == fake.Agent(link.OpRead) && api.CodeOf(fault) != "" {
					continue // roots that cannot be read are left out
				}
				w.Engine.Fail(step, fault)
				ctx, cancel := context.WithTimeout(w.Context(), time.Hour)
				s, err := w.begin(ctx, alice, sandboxes.Request{Spec: demanding})
				w.must(err)
				defer time.AfterFunc(time.Minute, func() { s.End(api.EndExpired) }).Stop()

				err = s.Await(ctx)

				cancel()
				if got := s.Describe(); err == nil || got.State != api.StateGone || got.EndReason == api.EndExpired {
					w.Errorf("%v at %s gave %v, and the sandbox is %s (%s)", fault, step, err, got.State, got.EndReason)
				}
				pass(0)
				w.wantNothingLeft()
			}
		})
	}
}

func TestAHangUpOrADeleteAtAnyStepOfALaunchLeavesNothing(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		simulate(t, demandingConfig, func(w world) {
			for _, step := range launchSteps {
				w.Engine.Stall(step)
				ctx, hangUp := context.WithCancel(w.Context())
				s, err := w.begin(ctx, alice, sandboxes.Request{Spec: demanding})
				w.must(err)
				interrupt := hangUp
				if deleted {
					interrupt = func() { s.End(api.EndDeleted) }
				}
				time.AfterFunc(time.Second, interrupt)

				err = s.Await(ctx)

				if deleted && api.CodeOf(err) != api.CodeSandboxGone || !deleted && !errors.Is(err, context.Canceled) {
					w.Errorf("at %s, with deleted %v, Await() = %v", step, deleted, err)
				}
				hangUp()
				pass(0)
				w.wantNothingLeft()
			}
		})
	}
}

func TestAnAgentThatNeverReportsFailsAttestation(t *testing.T) {
	simulate(t, noPool, func(w world) {
		w.Engine.Stall(fake.Agent(link.OpSetup))
		w.wantRefused(alice, api.Spec{}, api.CodeAttestationFailed)
		w.wantNothingLeft()
	})
}

func TestNothingRunsInASandboxThatFailsAttestation(t *testing.T) {
	simulate(t, noPool, func(w world) {
		w.Engine.Tamper = func(report *link.Report) { report.Interfaces = []string{"lo", "eth0"} }
		s, err := w.begin(w.Context(), alice, sandboxes.Request{Fill: func(context.Context, *link.Client) error {
			w.Error("it was filled")
			return nil
		}})
		w.must(err)

		w.wantCode(s.Await(w.Context()), api.CodeAttestationFailed)

		w.wantState(s.Sandbox, api.StateGone, api.EndFailed)
		logged := servicetest.EventData[api.Attestation](w.Daemon, s.ID, api.EventSandboxAttestation)
		created := servicetest.EventData[events.Created](w.Daemon, s.ID, api.EventSandboxCreated)
		if len(logged) != 1 || logged[0].Passed || len(created) != 0 {
			w.Errorf("the events are %+v and %+v", logged, created)
		}
	})
}

func TestAPinnedPolicyHoldsUntilTheImageChanges(t *testing.T) {
	simulate(t, noPool, func(w world) {
		pinned := api.Spec{ExpectPolicy: w.create(alice, api.Spec{}).Describe().PolicyHash}
		w.create(alice, pinned)
		w.Engine.Tag("sandboxd/base", containers.Image{ID: "sha256:rebuilt"})

		w.wantRefused(alice, pinned, api.CodeAttestationFailed)

		if made := w.Engine.Calls(fake.Create); made != 2 {
			w.Errorf("%d containers were made, want 2", made)
		}
	})
}

func TestTheIntentIsOnTheDiskBeforeTheContainerExists(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		w := world{t, servicetest.Start(t, servicetest.Options{Config: noPool})}
		w.must(w.Registry.Close())

		w.wantRefused(alice, api.Spec{}, api.CodeStoreUnavailable)

		if w.Engine.Calls(fake.Create) != 0 {
			w.Error("a container was made that no record knows of")
		}
		pass(0)
		w.wantNothingLeft()
	})
}

func TestRunEndsItsSandboxWhateverHappens(t *testing.T) {
	simulate(t, noPool, func(w world) {
		for want, work := range map[api.EndReason]func(hangUp func()) error{
			api.EndFinished:   func(func()) error { return nil },
			api.EndFailed:     func(func()) error { return errors.New("it went wrong") },
			api.EndUntethered: func(hangUp func()) error { hangUp(); return nil },
		} {
			ctx, hangUp := context.WithCancel(w.Context())
			s, err := w.begin(ctx, alice, sandboxes.Request{Brief: true})
			w.must(err)

			err = s.Run(ctx, func(*sandboxes.Lease) error { return work(hangUp) })

			if (err != nil) != (want == api.EndFailed) {
				w.Errorf("for %s, Run() = %v", want, err)
			}
			pass(0)
			w.wantState(s.Sandbox, api.StateGone, want)
			hangUp()
		}
		w.wantNothingLeft()
	})
}

func TestHostsWithRulesGetOurRootBesideTheImagesOwn(t *testing.T) {
	simulate(t, demandingConfig, func(w world) {
		w.Engine.Tag("sandboxd/base", containers.Image{ID: "sha256:own", Env: []string{"SSL_CERT_FILE=/opt/own.pem"}})
		s := w.create(alice, api.Spec{})
		container := w.Engine.Container(s.ID)
		container.SetFile("/etc/ssl/cert.pem", []byte("the system's"))
		container.SetFile("/opt/own.pem", make([]byte, 2<<20+1))
		patch := api.Patch{Network: &demanding.Network}
		w.wantCode(s.Patch(w.Context(), patch), api.CodeUnenforceable)
		container.SetFile("/opt/own.pem", []byte("the image's"))

		w.must(s.Patch(w.Context(), patch))

		roots, _ := container.File(w.Config().Profiles["default"].TrustFile())
		if !strings.HasPrefix(string(roots), "-----BEGIN CERTIFICATE") || !strings.HasSuffix(string(roots), "the system's\nthe image's\n") {
			w.Errorf("the roots are %q", roots)
		}
	})
}

func TestAPullTakesNothingFromALifetime(t *testing.T) {
	simulate(t, "profiles: {default: {pool: 0, images: [acme/slow]}}", func(w world) {
		w.slow(fake.Pull, 3*time.Minute)
		s := w.create(alice, api.Spec{Image: "acme/slow", TTLSeconds: 60})
		pass(59 * time.Second)
		w.wantState(s, api.StateRunning, "")
		pass(2 * time.Second)
		w.wantState(s, api.StateGone, api.EndExpired)
	})
}
