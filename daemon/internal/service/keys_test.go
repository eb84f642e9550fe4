package service_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
)

// lookalikes could be taken for the key 1000, or for each other.
func lookalikes() []policy.Principal {
	return []policy.Principal{
		policy.Key("1000"), policy.Key("10000"), policy.Key("web"), policy.Key("Web"), policy.Key("0"),
		policy.User(1000), policy.User(math.MaxUint32), policy.Key("1000").ForTenant("t"), policy.Key("web").ForTenant("t"),
	}
}

func TestAKeyIsNeverTakenForAUIDOrAnotherKey(t *testing.T) {
	servicetest.InBubble(t, func(t *testing.T) {
		first := servicetest.Start(t, servicetest.Options{Config: withJobs})
		for _, caller := range lookalikes() {
			first.As(caller, func(call *service.Call) {
				sandbox := ok(call.Sandbox(first.Create(caller, api.Spec{Name: "same"}).ID))
				ok(sandbox.SaveTemplate(t.Context(), api.TemplateSpec{Name: "same"}))
				ok(call.SubmitJob(t.Context(), api.JobSpec{Kind: "greet", Name: "same"}))
				ok(ok(call.Snapshots(nil)).Put(t.Context(), pointer, archiveOf("f", "x")))
			})
		}
		pass(time.Minute)
		wantEachItsOwn(t, first)
		if err := first.Stop(); err != nil {
			t.Fatal(err)
		}
		wantEachItsOwn(t, servicetest.Start(t, servicetest.Options{Config: withJobs, Dir: first.Dir, Engine: first.Engine}))
	})
}

func wantEachItsOwn(t *testing.T, d *servicetest.Daemon) {
	t.Helper()
	for _, caller := range lookalikes() {
		owner, want := caller.Owner(), 1
		if owner.Tenant == "" && (owner.Key == "1000" || owner.Key == "web") {
			want = 2 // its tenant's too
		}
		d.As(caller, func(call *service.Call) {
			sandbox := ok(call.Record("same")).Describe(t.Context())
			if policy.SandboxOwner(sandbox) != owner || policy.JobOwner(ok(call.Job("same")).Describe()) != owner {
				t.Errorf("%+v finds another's sandbox or job by name", owner)
			}
			sandboxes := ok(call.Sandboxes(t.Context(), service.SandboxQuery{Page: firstPage, All: true})).Sandboxes
			jobs := ok(call.Jobs(service.JobQuery{Page: firstPage})).Jobs
			snapshots := ok(ok(call.Snapshots(nil)).List(t.Context(), "", firstPage)).Snapshots
			templates := ok(ok(call.Templates(nil)).List(firstPage)).Templates
			if len(sandboxes) != 2*want || len(jobs) != want || len(snapshots) != want || len(templates) != want {
				t.Errorf("%+v sees %d sandboxes, %d jobs, %d snapshots and %d templates", owner, len(sandboxes), len(jobs), len(snapshots), len(templates))
			}
			_ = call.Events(t.Context(), service.EventQuery{}, func() {}, func(event api.Event) error {
				if event.UID != owner.UID || event.Key != owner.Key {
					t.Errorf("%+v sees %+v", owner, event)
				}
				return nil
			})
		})
	}
	d.As(admin, func(call *service.Call) {
		all := ok(ok(call.Snapshots(nil)).List(t.Context(), "", firstPage)).Snapshots
		named := ok(ok(call.Templates(new("key:Web"))).List(firstPage)).Templates
		jobs := ok(call.Jobs(service.JobQuery{Page: firstPage, Filter: service.Filter{User: new("key:0")}})).Jobs
		if len(all) != len(lookalikes()) || len(named) != 1 || named[0].User != "key:Web" || len(jobs) != 1 {
			t.Errorf("an admin sees %d snapshots, the templates %+v and %d jobs", len(all), named, len(jobs))
		}
	})
}

func TestEachKeyHasQuotasOfItsOwn(t *testing.T) {
	simulate(t, noPool+"quotas: {sandboxes_per_user: 1}", func(w world) {
		for _, caller := range []policy.Principal{policy.Key("a"), policy.Key("b"), alice} {
			w.Create(caller, api.Spec{})
			w.wantCode(w.call(caller.ForTenant("t")).Create(w.Context(), api.Spec{}, nil), api.CodeQuotaExceeded)
		}
	})
}

func TestAProfileOrAKindAdmitsAKeyOnlyByItsKeys(t *testing.T) {
	const config = `
profiles: {default: {pool: 0}, users: {pool: 0, users: [1000, 4294967295]}, keys: {pool: 0, keys: ["1000"]}}
kinds: {keys: {command: [a], keys: ["1000"]}}`
	simulate(t, config, func(w world) {
		for _, c := range []struct {
			caller          policy.Principal
			profiles, kinds string
		}{
			{policy.Key("1000"), "default keys", "keys"},
			{policy.Key("other"), "default", ""},
			{policy.User(1000), "default users", ""},
		} {
			var profiles, kinds []string
			for _, profile := range w.call(c.caller).Info(w.Context()).Profiles {
				profiles = append(profiles, profile.Name)
			}
			for _, kind := range w.call(c.caller).Kinds().Kinds {
				kinds = append(kinds, kind.Name)
			}
			if strings.Join(profiles, " ") != c.profiles || strings.Join(kinds, " ") != c.kinds {
				w.Errorf("%s may use %v and %v", c.caller.Name(), profiles, kinds)
			}
		}
	})
}
