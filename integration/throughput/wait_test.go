//go:build integration

package throughput_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestRunsWaitForRoomAndOneWhoHangsUpLeaves(t *testing.T) {
	t.Parallel()
	const runs = 100
	d := rig.Start(t, rig.Options{Config: "quotas: {sandboxes: 1}\nprofiles: {default: {pool: 1, reuse: owner}}"})
	blocker := d.Box(api.Spec{})
	_, err := d.Run(t.Context(), shell("true"))
	rig.WantError(t, err, api.CodeQuotaExceeded)

	patient := func(ctx context.Context, number int) (api.Result, error) {
		request := shell(fmt.Sprintf("echo %d", number))
		request.Sandbox.WaitSeconds = 600
		return d.Run(ctx, request)
	}
	var callers sync.WaitGroup
	for number := range runs {
		callers.Go(func() {
			if result, err := patient(t.Context(), number); err != nil || result.Stdout != fmt.Sprintln(number) {
				t.Errorf("run %d gave %+v, %v", number, result, err)
			}
		})
	}
	ctx, hangUp := context.WithCancel(t.Context())
	callers.Go(func() { _, _ = patient(ctx, -1) })
	command := d.Ctl("run", "--wait", "10m", "--", "echo", "in turn")
	var printed strings.Builder
	command.Stdout = &printed
	rig.Check(t, command.Start())
	d.AwaitMetric(fmt.Sprint("sandboxd_quota_waiting ", runs+2))
	hangUp()
	d.AwaitMetric(`sandboxd_quota_wait_seconds_count{outcome="abandoned"} 1`)

	blocker.Delete()
	callers.Wait()

	if err := command.Wait(); err != nil || printed.String() != "in turn\n" {
		t.Errorf("sandboxctl printed %q: %v", printed.String(), err)
	}
	d.AwaitMetric(fmt.Sprint(`sandboxd_quota_wait_seconds_count{outcome="admitted"} `, runs+1))
	d.AwaitMetric("sandboxd_quota_waiting 0")
}
