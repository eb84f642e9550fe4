package service_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func TestTheZeroPrincipalGetsNothing(t *testing.T) {
	simulate(t, noPool, func(w world) {
		var nobody policy.Principal
		for _, caller := range []policy.Principal{nobody, nobody.AsAdmin(), nobody.ForTenant("t")} {
			call, err := w.Service.Begin(caller)
			w.wantCode(err, api.CodeForbidden)
			w.Service.Failed(caller, "route", err)
			if call != nil || w.Budget.Held() != 0 || len(w.events(admin, service.EventQuery{})) != 0 {
				w.Error("nobody got a call, memory or an event")
			}
		}
	})
}

func TestOnlyItsOwnersSeeWhatATenantHas(t *testing.T) {
	simulate(t, withJobs, func(w world) {
		owner := alice.ForTenant("a")
		live, ended := w.Create(owner, api.Spec{Name: "live"}), w.Create(owner, api.Spec{Name: "ended"})
		own := w.call(owner)
		ok(own.Record(ended.ID)).Delete(w.Context())
		process := ok(ok(own.Sandbox("live")).StartProcess(w.Context(), background("sleep 600")))
		job := ok(own.SubmitJob(w.Context(), api.JobSpec{Kind: "greet", Name: "job"}))
		ok(ok(own.Snapshots(nil)).Put(w.Context(), pointer, archiveOf("f", "x")))
		pass(time.Second)

		for _, caller := range []policy.Principal{owner, alice, admin} {
			call := w.call(caller)
			ok(ok(call.Sandbox(live.ID)).Process(process.ID))
			ok(call.Record(ended.ID))
			ok(call.Job(job.ID))
			sandboxes := ok(call.Sandboxes(w.Context(), service.SandboxQuery{Page: firstPage, All: true})).Sandboxes
			jobs := ok(call.Jobs(service.JobQuery{Page: firstPage})).Jobs
			if len(sandboxes) != 3 || len(jobs) != 1 || len(w.events(caller, service.EventQuery{SandboxID: live.ID})) == 0 {
				w.Errorf("%+v sees %d sandboxes and %d jobs, or no events", caller.Owner(), len(sandboxes), len(jobs))
			}
		}

		for _, stranger := range []policy.Principal{bob, bob.ForTenant("a"), alice.ForTenant("b"), admin.ForTenant("a")} {
			call := w.call(stranger)
			for _, ref := range []string{live.ID, "live", ended.ID, "ended"} {
				w.wantCode(errOf(call.Record(ref)), api.CodeNotFound)
				w.wantCode(errOf(call.Sandbox(ref)), api.CodeNotFound)
			}
			w.wantCode(errOf(call.Job(job.ID)), api.CodeNotFound)
			w.wantCode(errOf(call.Job("job")), api.CodeNotFound)
			store := ok(call.Snapshots(nil))
			w.wantCode(errOf(store.Get(w.Context(), pointer)), api.CodeSnapshotNotFound)
			w.wantCode(call.Create(w.Context(), api.Spec{Snapshot: pointer}, nil), api.CodeSnapshotNotFound)
			_ = store.Delete(w.Context(), pointer)

			byUser := service.Filter{User: new("61001")}
			seen := len(ok(call.Sandboxes(w.Context(), service.SandboxQuery{Page: firstPage, Filter: byUser, All: true})).Sandboxes) +
				len(ok(call.Jobs(service.JobQuery{Page: firstPage, Filter: byUser})).Jobs) +
				len(ok(store.List(w.Context(), "", firstPage)).Snapshots) +
				len(w.events(stranger, service.EventQuery{}))
			if seen != 0 {
				w.Errorf("%+v sees %d things", stranger.Owner(), seen)
			}
		}
		ok(ok(own.Snapshots(nil)).Get(w.Context(), pointer))
		w.wantCode(errOf(w.sandbox(bob).Process(process.ID)), api.CodeNotFound)
	})
}

func TestOnlyAnAdminNamesAnotherUsersSnapshots(t *testing.T) {
	simulate(t, noPool, func(w world) {
		ok(ok(w.call(alice).Snapshots(nil)).Put(w.Context(), pointer, archiveOf("f", "x")))
		w.wantCode(errOf(w.call(bob).Snapshots(new("61001"))), api.CodeForbidden)
		w.wantCode(errOf(w.call(admin).Snapshots(new("no such user"))), api.CodeInvalidRequest)
		ok(ok(w.call(admin).Snapshots(new("#61001"))).Get(w.Context(), pointer))
	})
}

func TestAdminsAreRootTheDaemonsUserAndTheGroup(t *testing.T) {
	simulate(t, noPool+"admin_group: 4242", func(w world) {
		for _, caller := range []policy.Principal{
			w.Service.LocalUser(0, nil), w.Service.LocalUser(uint32(os.Geteuid()), nil), w.Service.LocalUser(61001, []uint32{7, 4242}),
		} {
			ok(w.call(caller).Drain(false))
			w.wantCode(errOf(w.call(caller.ForTenant("t")).Drain(true)), api.CodeForbidden)
		}
		w.wantCode(errOf(w.call(w.Service.LocalUser(61001, []uint32{0, 7})).Drain(true)), api.CodeForbidden)
	})
}

func TestACallerIsToldOnlyOfWhatItMayUse(t *testing.T) {
	simulate(t, "profiles: {default: {pool: 0}, bobs: {pool: 0, users: [61002]}}\nkinds: {open: {command: [a]}, bobs: {command: [a], users: [61002]}}", func(w world) {
		for want, caller := range map[int]policy.Principal{1: alice, 2: bob} {
			call := w.call(caller)
			if info, kinds := call.Info(w.Context()), call.Kinds(); len(info.Profiles) != want || len(kinds.Kinds) != want {
				w.Errorf("%d is told of %d profiles and %d kinds", caller.Owner().UID, len(info.Profiles), len(kinds.Kinds))
			}
		}
	})
}

func TestOnlyARefusalByAProfileOrAQuotaIsAnEvent(t *testing.T) {
	simulate(t, noPool, func(w world) {
		for _, code := range []api.Code{api.CodeForbidden, api.CodeNotFound, api.CodeQuotaExceeded, api.CodeInternal} {
			w.Service.Failed(alice, "route", api.Errorf(code, "no"))
		}
		seen := w.events(alice, service.EventQuery{})
		other := slices.ContainsFunc(seen, func(event api.Event) bool { return event.Type != api.EventRequestRefused })
		if len(seen) != 2 || other {
			w.Errorf("the events are %+v", seen)
		}
	})
}
