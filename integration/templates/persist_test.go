//go:build integration

package templates_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestEveryOrderlyEndSavesFirst(t *testing.T) {
	withAndWithoutADisk(t, func(t *testing.T, d *rig.Daemon, spec api.Spec) {
		spec = persisting("diary", spec)
		var diary []string
		write := func(entry string, spec api.Spec) rig.Box {
			box := d.Box(spec)
			diary = append(diary, entry)
			box.Want("echo "+entry+" >>~/diary; echo $(cat ~/diary)", strings.Join(diary, " "))
			return box
		}

		deleted := write("deleted", spec)
		_, err := d.Create(t.Context(), spec)
		rig.WantError(t, err, api.CodeConflict, deleted.ID)
		deleted.Pause()
		deleted.Delete()
		deleted.WantSaved(api.EndDeleted)

		expired := write("expired", spec)
		_, err = d.Patch(t.Context(), expired.ID, api.Patch{TTLSeconds: 0.1})
		rig.Check(t, err)
		expired.WantSaved(api.EndExpired)

		tether, err := d.CreateTethered(t.Context(), spec)
		rig.Check(t, err)
		_, err = d.Exec(t.Context(), tether.ID, api.Command{Shell: "echo untethered >>~/diary"})
		rig.Check(t, errors.Join(err, tether.Close()))
		diary = append(diary, "untethered")
		rig.Eventually(t, "it has ended", func() bool {
			sandbox, err := d.Get(t.Context(), tether.ID)
			return err == nil && sandbox.EndReason == api.EndUntethered
		})

		drained := write("drained", spec)
		_, err = d.Drain(t.Context())
		rig.Check(t, err)
		drained.WantSaved(api.EndIdle)
		_, err = d.Undrain(t.Context())
		rig.Check(t, err)

		restarted := write("restarted", spec)
		d.Stop()
		d.Launch()
		restarted.WantSaved(api.EndDaemonStopped)

		result, err := d.Run(t.Context(), api.Run{Command: api.Command{Shell: "echo -n $(cat ~/diary)"}, Sandbox: spec})
		if rig.Check(t, err); result.Stdout != strings.Join(diary, " ") || result.Cleanup.Saved != api.SaveSucceeded {
			t.Errorf("the run printed %q, and its cleanup is %+v", result.Stdout, *result.Cleanup)
		}
		wantNothingLeft(t, d)
	})
}

func TestADiskSurvivesEveryDeath(t *testing.T) {
	t.Parallel()
	docker := rig.NewDockerProxy(t)
	d := rig.Start(t, rig.Options{Config: config, DockerHost: docker.Host})
	diary := ""
	write := func(entry string) rig.Box {
		box := d.Box(persisting("diary", asRoot))
		diary += entry
		box.Want("printf "+entry+" >>/diary; cat /diary; sleep 600 >/dev/null 2>&1 &", diary)
		return box
	}
	isRunning := func(box rig.Box) bool {
		return rig.Docker(t, "inspect", "--format", "{{.State.Running}}", box.ContainerID) == "true"
	}

	killed := write("a")
	d.Kill()
	rig.Eventually(t, "its processes are dead, with no daemon", func() bool { return !isRunning(killed) })
	rig.Output(t, d.Command("sweep"))
	if left := d.Containers(); len(left) > 0 {
		t.Errorf("the sweep left %v", left)
	}
	d.Launch()
	killed.WantSaved(api.EndDaemonStopped)

	paused := write("b")
	paused.Pause()
	d.Kill()
	d.Launch()

	lost := write("c") // which waits for that save
	paused.WantSaved(api.EndDaemonStopped)
	docker.Down()
	rig.Docker(t, "kill", lost.ContainerID)
	rig.Eventually(t, "the save waits for Docker", func() bool {
		cleanup := lost.Now().Cleanup
		return cleanup != nil && cleanup.Saved == api.SavePending && strings.Contains(cleanup.Reason, "cannot be reached")
	})
	docker.Up()
	lost.WantSaved(api.EndLost)

	write("d").Delete()
	wantNothingLeft(t, d)
}

func TestASaveThatFailsKeepsThePreviousTemplateAndSaysSo(t *testing.T) {
	withAndWithoutADisk(t, func(t *testing.T, d *rig.Daemon, spec api.Spec) {
		d.Reload(strings.Replace(config, "quotas: {", "quotas: {templates_per_user: 16MiB, ", 1))
		spec = persisting("work", spec)
		first := d.Box(spec)
		first.Out("echo first >file")
		first.Delete()
		second := d.Box(spec)
		second.Out("echo second >file; head -c 20M /dev/urandom >big")

		_, err := d.SaveTemplate(t.Context(), second.ID, "work")
		cleanup := second.Delete()

		rig.WantError(t, err, api.CodeQuotaExceeded, "quotas.templates_per_user")
		if cleanup.Saved != api.SaveFailed || !strings.Contains(cleanup.Reason, "quotas.templates_per_user") {
			t.Errorf("the cleanup is %+v", cleanup)
		}
		third := d.Box(spec)
		third.Want("ls; cat file", "file\nfirst")
		third.Delete()
		wantNothingLeft(t, d)
	})
}

func TestAKillAtAnyMomentOfASaveLeavesOneTemplateWhole(t *testing.T) { killDuringSaves(t, 4) }

func killDuringSaves(t *testing.T, kills int) {
	t.Parallel()
	d := start(t)
	random := rand.New(rand.NewPCG(1, 0))
	spec := asRoot
	spec.Limits.TmpBytes = 64 << 20 // so that a save has both kinds of piece
	fill := func(generation int) rig.Box {
		box := d.Box(spec)
		box.Out(fmt.Sprintf(`for place in /srv /tmp; do cd $place; echo %d >generation; head -c 4M /dev/urandom >data; md5sum data generation >sums; done
truncate -s $((%[1]d %% 2))G /holes`, generation)) // every other one is rebuilt
		return box
	}
	var took [2]time.Duration
	for generation := range took {
		box := fill(generation)
		began := time.Now()
		box.Save("saved")
		took[generation] = time.Since(began)
	}
	last, replaced := "1", 0
	for generation := 2; generation < 2+kills; generation++ {
		box := fill(generation)
		answer := make(chan error, 1)
		go func() {
			_, err := d.SaveTemplate(t.Context(), box.ID, "saved")
			answer <- err
		}()
		time.Sleep(time.Duration(random.Float64() * 1.3 * float64(took[generation%2])))

		d.Kill()
		confirmed := <-answer == nil
		d.Launch()

		check := d.Box(from("saved", spec))
		found := check.Out("cd /tmp && md5sum -c --quiet sums && cd /srv && md5sum -c --quiet sums && cmp generation /tmp/generation && cat generation")
		check.Delete()
		if found != fmt.Sprint(generation) && (confirmed || found != last) {
			t.Errorf("generation %d (confirmed: %v) replaced %s, and %s is there", generation, confirmed, last, found)
		}
		if found != last {
			replaced++
		}
		last = found
	}
	t.Logf("%d of %d kills left the new template", replaced, kills)
	d.AwaitNoContainers()
	rig.Eventually(t, "only the template's own pieces are left", func() bool { return len(d.Layers()) == 1 && len(parts(d)) <= 2 })
	wantNothingLeft(t, d)
}

func TestDiskUseFollowsTheContent(t *testing.T) { persistOften(t, 11) }

// persistOften replaces a file of 2 MiB in each generation, beside one of 8 MiB that stays.
func persistOften(t *testing.T, generations int) {
	withAndWithoutADisk(t, func(t *testing.T, d *rig.Daemon, spec api.Spec) {
		imageBytes := func(image string) (size int64) {
			_, err := fmt.Sscan(rig.Docker(t, "image", "inspect", "--format", "{{.Size}}", image), &size)
			rig.Check(t, err)
			return size
		}
		var mostBytes int64
		for generation := range generations {
			result, err := d.Run(t.Context(), api.Run{Sandbox: persisting("work", spec), Command: api.Command{
				Shell: "[ -e stays ] || head -c 8M /dev/urandom >stays; head -c 2M /dev/urandom >changes; echo >>count; wc -l <count",
			}})
			if rig.Check(t, err); result.Stdout != fmt.Sprintln(generation+1) || result.Cleanup.Saved != api.SaveSucceeded {
				t.Fatalf("generation %d printed %q, and its cleanup is %+v", generation, result.Stdout, *result.Cleanup)
			}
			template, err := d.Template(t.Context(), "work", client.TemplateOptions{})
			rig.Check(t, err)
			mostBytes = max(mostBytes, template.SizeBytes)
		}
		// The live template has at most 8 layers, which are each an image, or one archive.
		rig.Eventually(t, "the earlier generations are gone", func() bool {
			return len(d.Layers()) <= (generations-1)%8+1 && len(parts(d)) <= 1
		})
		var storedBytes int64
		for _, layer := range d.Layers() {
			storedBytes = max(storedBytes, imageBytes(layer)-imageBytes("sandboxd/base"))
		}
		for _, size := range parts(d) {
			storedBytes += size
		}
		t.Logf("after %d generations of 10 MiB, %.1f MiB are stored; the template's largest size was %.1f MiB", generations, float64(storedBytes)/(1<<20), float64(mostBytes)/(1<<20))
		if mostBytes > 26<<20 || storedBytes < 10<<20 {
			t.Errorf("%d bytes are stored, and the template had up to %d", storedBytes, mostBytes)
		}
	})
}
