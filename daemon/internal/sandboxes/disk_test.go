package sandboxes_test

import (
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

const (
	mib, gib = 1 << 20, 1 << 30
	machines = `
quotas: {disk: 100GiB, disk_per_user: 60GiB, disk_per_tenant: 20GiB, disk_floor: 8GiB}
profiles:
  default: {pool: 0, max_limits: {disk: 50GiB}, disk_quota: policed, allow_root: true, allow_debug: true}
  strict: {pool: 0, limits: {disk: 1GiB}}
`
)

func withDisk(bytes int64) api.Spec { return api.Spec{Limits: api.Limits{DiskBytes: bytes}} }

func onHost(t *testing.T, quota api.DiskQuota, test func(world)) {
	t.Helper()
	simulate(t, machines, func(w world) {
		w.Engine.SetQuota(quota)
		test(w)
	})
}

func (w world) write(s *sandboxes.Sandbox, bytes int64) {
	w.Engine.Container(s.ID).Write(bytes)
	pass(time.Second)
}

func TestThePolicyHasTheStrongestQuotaOrTheRequestIsRefused(t *testing.T) {
	for _, c := range []struct {
		host, want api.DiskQuota
		profile    string
	}{
		{api.QuotaHard, api.QuotaHard, "default"}, {api.QuotaHard, api.QuotaHard, "strict"},
		{api.QuotaPoliced, api.QuotaPoliced, "default"}, {api.QuotaPoliced, "", "strict"}, {"", "", "default"},
	} {
		onHost(t, c.host, func(w world) {
			spec := withDisk(gib)
			spec.Profile = c.profile
			if c.want == "" {
				w.wantRefused(alice, spec, api.CodeUnenforceable)
				w.wantNothingLeft()
				return
			}
			attestation, err := w.create(alice, spec).Attestation()
			w.must(err)
			if disk := *attestation.Policy.Disk; disk != (api.Disk{SizeBytes: gib, Quota: c.want}) {
				w.Errorf("%+v gave %+v", c, disk)
			}
		})
	}
}

func TestDisksCountAgainstEachQuotaUntilTheyEnd(t *testing.T) {
	onHost(t, api.QuotaHard, func(w world) {
		first := w.create(alice.ForTenant("a"), withDisk(20*gib))
		w.wantRefused(alice.ForTenant("a"), withDisk(gib), api.CodeQuotaExceeded)
		w.create(alice, withDisk(40*gib))
		w.wantRefused(alice.ForTenant("b"), withDisk(gib), api.CodeQuotaExceeded)
		w.wantRefused(bob, withDisk(41*gib), api.CodeQuotaExceeded)
		w.create(alice, api.Spec{})
		first.End(api.EndDeleted)
		w.create(bob, withDisk(41*gib))
	})
}

func TestADiskIsWalkedOnlyWhenItCouldBeFull(t *testing.T) {
	onHost(t, api.QuotaPoliced, func(w world) {
		idle, writer := w.create(alice, withDisk(64*mib)), w.create(bob, withDisk(gib))
		atFirst := w.Engine.Calls(fake.Measure)
		pass(time.Minute)
		w.write(writer, 900*mib)
		if walks := w.Engine.Calls(fake.Measure) - atFirst; walks > 1 {
			w.Errorf("%d walks, with one sandbox idle and the other within its disk", walks)
		}
		if used := writer.DescribeLive(w.Context()).Usage.DiskBytes; used != 900*mib {
			w.Errorf("the usage is %d", used)
		}

		w.write(writer, 200*mib)

		w.wantState(writer, api.StateGone, api.EndDiskExceeded)
		w.wantState(idle, api.StateRunning, "")
	})
}

func TestGrowthThatAnothersDeletionHidesIsFoundByRoutine(t *testing.T) {
	onHost(t, api.QuotaPoliced, func(w world) {
		shrinks, grows := w.create(alice, withDisk(10*gib)), w.create(alice, withDisk(gib))
		w.write(shrinks, 5*gib)
		pass(30 * time.Second)
		w.Engine.Container(shrinks.ID).Write(-5 * gib)
		w.write(grows, 5*gib)

		pass(10 * time.Second)

		w.wantState(grows, api.StateGone, api.EndDiskExceeded)
	})
}

func TestAPolicedDiskThatCannotBeMeasuredEndsAndAHardOneLives(t *testing.T) {
	for quota, want := range map[api.DiskQuota]api.EndReason{api.QuotaPoliced: api.EndFailed, api.QuotaHard: ""} {
		onHost(t, quota, func(w world) {
			s := w.create(alice, withDisk(gib))
			w.Engine.Fail(fake.Measure, fake.ErrDown)
			w.write(s, 2*gib)
			pass(10 * time.Second)
			w.wantState(s, api.StateRunning, "")
			pass(10 * time.Second)
			if got := s.Describe().EndReason; got != want {
				w.Errorf("with a %s quota, the sandbox's end is %q", quota, got)
			}
		})
	}
}

func TestTheFloorEndsTheGreatestThatGrowsAndSparesTheRest(t *testing.T) {
	for _, quota := range []api.DiskQuota{api.QuotaHard, api.QuotaPoliced} {
		onHost(t, quota, func(w world) {
			w.Engine.LeaveFree(30 * gib)
			resting, small, hog := w.create(alice, withDisk(20*gib)), w.create(alice, withDisk(gib)), w.create(bob, withDisk(40*gib))
			w.write(resting, 15*gib)
			pass(2 * time.Minute)
			w.write(small, 100*mib)

			w.write(hog, 8*gib)

			w.wantState(hog, api.StateGone, api.EndDiskExceeded)
			w.wantState(resting, api.StateRunning, "")
			w.wantState(small, api.StateRunning, "")
		})
	}
}

func TestUnderTheFloorNoDiskIsGivenAndNoneIsEndedForAnothersFault(t *testing.T) {
	onHost(t, api.QuotaPoliced, func(w world) {
		s := w.create(alice, withDisk(gib))
		w.write(s, 500*mib)
		pass(2 * time.Minute)
		w.Engine.Container(s.ID).Stir()
		w.Engine.LeaveFree(600 * mib)
		pass(time.Minute)

		w.wantState(s, api.StateRunning, "")
		w.wantRefused(bob, withDisk(gib), api.CodeQuotaExceeded)
		w.create(bob, api.Spec{})
	})
}

func TestTheFloorStopsWritesThatNoWalkFinds(t *testing.T) {
	onHost(t, api.QuotaPoliced, func(w world) {
		w.Engine.LeaveFree(10 * gib)
		idle, hider := w.create(alice, withDisk(gib)), w.create(bob, withDisk(gib))
		for written := 0; hider.Describe().EndReason == ""; written++ {
			if written == 9 {
				w.Fatal("the host is nearly full")
			}
			w.Engine.Container(hider.ID).WriteUnseen(gib)
			pass(time.Second)
		}
		w.wantState(hider, api.StateGone, api.EndDiskExceeded)
		w.wantState(idle, api.StateRunning, "")
	})
}

func TestAWarmSandboxHasItsProfilesDiskAndServesNoOtherUser(t *testing.T) {
	const config = "profiles: {default: {pool: 1, limits: {disk: 1GiB}, disk_quota: policed, allow_root: true, allow_debug: true}}"
	simulate(t, config, func(w world) {
		w.Engine.SetQuota(api.QuotaPoliced)
		w.Engine.Tag("sandboxd/base", containers.Image{ID: "sha256:testbed", WorkingDir: "/testbed/"})
		pass(time.Minute)
		if w.wasWarm(w.create(alice, api.Spec{User: api.UserRoot})) || w.wasWarm(w.create(alice, api.Spec{Debug: true})) {
			w.Error("a request for more got the pool's sandbox")
		}
		s := w.create(alice, api.Spec{})
		if workdir := s.Describe().Workdir; !w.wasWarm(s) || workdir != "/testbed" {
			w.Errorf("warm = %v, in %s", w.wasWarm(s), workdir)
		}
		w.write(s, 2*gib)
		w.wantState(s, api.StateGone, api.EndDiskExceeded)
	})
}

func TestAtTheFloorSlowWalksBlameWhoeverHasRunMost(t *testing.T) {
	onHost(t, api.QuotaHard, func(w world) {
		w.Engine.LeaveFree(10 * gib)
		small, hog := w.create(alice, withDisk(50*gib)), w.create(bob, withDisk(10*gib))
		w.slow(fake.Measure, time.Minute)
		w.write(small, mib)
		for range 3 {
			w.write(hog, gib)
		}
		pass(3 * time.Second)

		w.wantState(hog, api.StateGone, api.EndDiskExceeded)
		w.wantState(small, api.StateRunning, "")
	})
}

func TestFreeSpaceThatFluttersAtTheFloorCostsOneSandbox(t *testing.T) {
	onHost(t, api.QuotaHard, func(w world) {
		w.Engine.LeaveFree(10 * gib)
		small, hog := w.create(alice, withDisk(gib)), w.create(bob, withDisk(10*gib))
		resume := w.Engine.Stall(fake.Remove)
		w.write(hog, 3*gib)
		for range 5 {
			w.Engine.LeaveFree(12 * gib)
			w.write(small, 10*mib)
			w.Engine.LeaveFree(10 * gib)
			w.write(small, 10*mib)
		}
		resume()
		pass(time.Minute)

		w.wantState(hog, api.StateGone, api.EndDiskExceeded)
		w.wantState(small, api.StateRunning, "")
	})
}
