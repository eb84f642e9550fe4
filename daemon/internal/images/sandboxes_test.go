package images_test

import (
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

func TestAnotherSpellingGetsAWarmContainer(t *testing.T) {
	servicetest.Simulate(t, "profiles: {default: {pool: 1}}", func(t *testing.T, d *servicetest.Daemon) {
		servicetest.Pass(time.Second)
		spare := d.Engine.Containers()[0].ID()
		if err := d.Reload("profiles: {default: {pool: 1, image: docker.io/sandboxd/base}}"); err != nil {
			t.Fatal(err)
		}
		servicetest.Pass(time.Second)

		sandbox := d.Create(alice, api.Spec{Image: "sandboxd/base:latest"})

		created := servicetest.EventData[events.Created](d, sandbox.ID, api.EventSandboxCreated)
		if !created[0].Warm || sandbox.ContainerID != spare {
			t.Errorf("the sandbox was created as %+v, want it in the warm container %s", created, spare)
		}
	})
}

func TestASandboxThatWaitsForTheEngineKeepsItsImage(t *testing.T) {
	servicetest.Simulate(t, "profiles: {default: {pool: 0, images: ['acme/*']}}\n"+twoImages, func(t *testing.T, d *servicetest.Daemon) {
		d.Engine.Publish("acme/x", large, nil)
		time.AfterFunc(30*time.Second, d.Engine.Stall(fake.Create))

		d.Create(alice, api.Spec{Image: "acme/x", TTLSeconds: 120})

		servicetest.Pass(time.Minute)
		if _, err := d.Engine.FindImage(t.Context(), "acme/x"); err != nil {
			t.Errorf("while its sandbox lives, FindImage() = %v", err)
		}
		servicetest.Pass(2 * time.Minute)
		if _, err := d.Engine.FindImage(t.Context(), "acme/x"); err == nil {
			t.Error("the image outlived its sandbox")
		}
	})
}

func TestASandboxThatIsDeletedEndsItsPull(t *testing.T) {
	servicetest.Simulate(t, "profiles: {default: {pool: 0, images: ['acme/*']}}", func(t *testing.T, d *servicetest.Daemon) {
		d.Engine.Stall(fake.Pull)
		created := make(chan error, 1)
		go d.As(alice, func(call *service.Call) {
			created <- call.Create(t.Context(), api.Spec{Name: "slow", Image: "acme/x"}, func(api.Sandbox) error { return nil })
		})
		servicetest.Pass(time.Second)

		d.As(alice, func(call *service.Call) {
			record, err := call.Record("slow")
			if err != nil || len(call.Pulls("").Pulls) != 1 {
				t.Fatalf("Record() = %v, with the pulls %+v", err, call.Pulls(""))
			}
			record.Delete(t.Context())
		})

		servicetest.Pass(time.Second)
		if err := <-created; api.CodeOf(err) != api.CodeSandboxGone || d.LogLines("image not pulled") != 1 {
			t.Errorf("Create() = %v, and %d pulls have ended", err, d.LogLines("image not pulled"))
		}
	})
}
