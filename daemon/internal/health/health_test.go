package health_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

var (
	user  = policy.User(1001)
	admin = policy.User(1000).AsAdmin()
)

// want returns the detail of a check that has that status. Only a failure makes the daemon unhealthy.
func want(t *testing.T, health api.Health, name string, status api.HealthStatus) string {
	t.Helper()
	for _, check := range health.Checks {
		if check.Name == name && check.Status == status && health.Healthy == (status != api.HealthFailed) {
			return check.Detail
		}
	}
	t.Errorf("want %s to be %s in %+v", name, status, health)
	return ""
}

func TestAStuckLeftoverIsNamedToAdminsUntilItGoes(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		engine := fake.New()
		engine.Leave("sb-old")
		engine.Use(func(_ context.Context, call fake.Call, subject string) error {
			if call == fake.Remove && subject == "sb-old" {
				return fake.Refusal("device or resource busy")
			}
			return nil
		})
		d := servicetest.Start(t, servicetest.Options{Config: servicetest.NoPool, Engine: engine})

		health := d.Health.Check(t.Context(), admin, true)

		want(t, health, "trial", api.HealthOK)
		detail := want(t, health, "sweep", api.HealthWarning)
		if !strings.Contains(detail, engine.Container("sb-old").ID()) || !strings.Contains(detail, "device or resource busy") {
			t.Errorf("an admin is told %q", detail)
		}
		if detail := want(t, d.Health.Check(t.Context(), user, false), "sweep", api.HealthWarning); strings.Contains(detail, "sb-old") {
			t.Errorf("a user is told %q", detail)
		}
		engine.Use(nil)
		servicetest.Pass(3 * time.Second)
		want(t, d.Health.Check(t.Context(), admin, false), "sweep", api.HealthOK)
	})
}

func TestARefusedReloadShowsUntilOneSucceeds(t *testing.T) {
	servicetest.Simulate(t, servicetest.NoPool, func(t *testing.T, d *servicetest.Daemon) {
		if d.Reload("misspelt: 1") == nil {
			t.Fatal("a bad file was taken")
		}
		for _, caller := range []policy.Principal{admin, user} {
			detail := want(t, d.Health.Check(t.Context(), caller, false), "configuration", api.HealthWarning)
			if !strings.Contains(detail, "not in force") || strings.Contains(detail, "misspelt") != caller.Admin() {
				t.Errorf("%d is told %q", caller.Owner().UID, detail)
			}
		}
		if err := d.Reload(servicetest.NoPool); err != nil {
			t.Fatal(err)
		}
		want(t, d.Health.Check(t.Context(), user, false), "configuration", api.HealthOK)
	})
}

func TestEachFaultIsNamedWithinHalfAMinute(t *testing.T) {
	for _, test := range []struct {
		check  string
		status api.HealthStatus
		cause  func(*servicetest.Daemon)
	}{
		{"fake", api.HealthFailed, func(d *servicetest.Daemon) { d.Engine.Stall(fake.Health) }},
		{"draining", api.HealthFailed, func(d *servicetest.Daemon) { d.Sandboxes.Drain(true) }},
		{"image sandboxd/base", api.HealthFailed, func(d *servicetest.Daemon) { d.Engine.Stall(fake.FindImage) }},
		{"image sandboxd/base", api.HealthFailed, func(d *servicetest.Daemon) { d.Engine.Tag("sandboxd/base", containers.Image{}) }},
		{"image sandboxd/data", api.HealthWarning, func(d *servicetest.Daemon) { d.Engine.Tag("sandboxd/data", containers.Image{}) }},
		{"trial", api.HealthFailed, func(d *servicetest.Daemon) { d.Engine.Fail(fake.Start, fake.Refusal("no")) }},
		{"trial", api.HealthFailed, func(d *servicetest.Daemon) { d.Engine.Fail(fake.Remove, fake.ErrDown) }},
		{"trial", api.HealthFailed, func(d *servicetest.Daemon) { delete(d.Engine.Programs, "exit") }},
		{"trial", api.HealthWarning, func(d *servicetest.Daemon) { _ = d.Reload("profiles: {default: {pool: 0, users: []}}") }},
	} {
		servicetest.Simulate(t, servicetest.NoPool, func(t *testing.T, d *servicetest.Daemon) {
			test.cause(d)
			began := time.Now()
			want(t, d.Health.Check(t.Context(), user, true), test.check, test.status)
			if took := time.Since(began); took > 30*time.Second {
				t.Errorf("naming %s took %v", test.check, took)
			}
		})
	}
}
