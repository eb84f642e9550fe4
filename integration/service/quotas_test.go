//go:build integration

package service_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestEachQuotaRefusesItsOwnScopeWithoutAskingDocker(t *testing.T) {
	t.Parallel()
	proxy := rig.NewDockerProxy(t)
	d, ctx := rig.Start(t, rig.Options{DockerHost: proxy.Host}), t.Context()
	user, other := d.As(alice, users), d.As(bob, users)
	small := api.Spec{Limits: api.Limits{MemoryBytes: 64 << 20}}
	held, err := user.WithTenant("ann").Create(ctx, small)
	rig.Check(t, err)
	// Each is outside one more scope of the sandbox that is held.
	callers := []*client.Client{user.WithTenant("ann"), user.WithTenant("ben"), other.WithTenant("ann")}
	// The pinned policy fails a request that has been admitted, before it makes a container.
	probe := small
	probe.ExpectPolicy = "sha256:none"

	// Each is just too little for two. Under gVisor a sandbox counts 128 MiB more.
	for key, limit := range map[string]string{"sandboxes": "1", "memory": rig.ByRuntime("127MiB", "383MiB")} {
		for widest, scope := range []string{"_per_tenant", "_per_user", ""} {
			quotas := map[string]string{"memory_per_user": "1GiB", "memory_per_tenant": "1GiB"}
			quotas[key+scope] = limit
			config := rig.NoPool + "\nquotas:\n"
			for name, value := range quotas {
				config += fmt.Sprintf("  %s: %s\n", name, value)
			}
			if !d.Reload(config) {
				t.Fatalf("refused:\n%s", config)
			}
			resume := proxy.Stall()
			for _, c := range callers[:widest+1] {
				_, err := c.Create(ctx, small)
				if !rig.WantError(t, err, api.CodeQuotaExceeded, "quotas."+key+scope+" is").Retryable {
					t.Error("quota_exceeded is not retryable")
				}
			}
			resume()
			for _, c := range callers[widest+1:] {
				_, err := c.Create(ctx, probe)
				rig.WantError(t, err, api.CodeAttestationFailed, "expect_policy")
			}
		}
	}

	_, err = user.Delete(ctx, held.ID)
	rig.Check(t, err)
	_, err = callers[0].Create(ctx, small)
	rig.Check(t, err)
}

func TestABurstFillsTheQuotaExactlyAndNothingBelowItFails(t *testing.T) {
	t.Parallel()
	const quota, callers = 12, 20
	d := rig.Start(t, rig.Options{Config: fmt.Sprintf("quotas: {sandboxes: %d}\nprofiles: {default: {pool: 2}}", quota)})
	codes := make(chan api.Code, callers)
	var burst sync.WaitGroup
	for range callers {
		burst.Go(func() {
			sandbox, err := d.Create(t.Context(), api.Spec{})
			if err == nil {
				_, err = d.Exec(t.Context(), sandbox.ID, api.Command{Shell: "true"})
			}
			if codes <- api.CodeOf(err); err != nil && api.CodeOf(err) != api.CodeQuotaExceeded {
				t.Error(err)
			}
		})
	}
	burst.Wait()
	close(codes)
	refused := 0
	for code := range codes {
		if code == api.CodeQuotaExceeded {
			refused++
		}
	}
	if refused != callers-quota {
		t.Errorf("%d of %d were refused under a quota of %d", refused, callers, quota)
	}
}

func TestTheSnapshotQuotaIsEachUsers(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	save := func(c *client.Client, name string) (api.Snapshot, error) {
		return c.WriteSnapshot(t.Context(), "local-snapshot://"+name, strings.NewReader(emptyTar))
	}
	user := d.As(alice, users)
	first, err := save(user.Client, "first")
	rig.Check(t, err)
	if !d.Reload(fmt.Sprintf("%s\nquotas: {snapshots_per_user: %d}", rig.NoPool, first.SizeBytes+1)) {
		t.Fatal("the reload was refused")
	}

	_, err = save(user.WithTenant("ann"), "second")

	rig.WantError(t, err, api.CodeQuotaExceeded, "snapshots_per_user")
	_, err = save(d.As(bob, users).Client, "first")
	rig.Check(t, err)
}
