//go:build integration

package core_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// awaitPool waits until that many containers are ready, and none is being removed.
func awaitPool(t *testing.T, d *rig.Daemon, pooled, live int) (containers []string) {
	t.Helper()
	rig.Eventually(t, fmt.Sprintf("the pool holds %d", pooled), func() bool {
		_, metrics := d.Raw("GET", "/metrics", "")
		containers = d.Containers()
		return strings.Contains(metrics, fmt.Sprintf("{state=\"pooled\"} %d\n", pooled)) && len(containers) == pooled+live
	})
	return containers
}

func wasWarm(t *testing.T, d *rig.Daemon) bool {
	created := d.Logged(api.EventSandboxCreated)
	var last struct{ Warm bool }
	rig.Check(t, json.Unmarshal(created[len(created)-1].Data, &last))
	return last.Warm
}

func TestPoolServesEachContainerOnceToRequestsThatFit(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 1, network: {allow: [pkg.test]}}}"})
	pooled := awaitPool(t, d, 1, 0)
	if listed, err := d.List(t.Context(), client.ListOptions{All: true}); err != nil || len(listed) > 0 {
		t.Errorf("List() = %v, %v, want the pool unlisted", listed, err)
	}

	if d.Box(api.Spec{Limits: api.Limits{Pids: 100}}); wasWarm(t, d) {
		t.Error("a request with other limits got a pooled container")
	}
	first := d.Box(api.Spec{
		Name: "n", Env: map[string]string{"A": "first"}, Labels: map[string]string{"k": "v"}, Owner: "o", TTLSeconds: 500,
		Network: api.Network{Mode: api.NetworkAllowlist},
	})
	if !wasWarm(t, d) || first.ContainerID != pooled[0] {
		t.Errorf("container = %s, want the pooled %s", first.ContainerID, pooled[0])
	}
	first.Want(`echo $A | tee f /tmp/f`, "first")
	_, err := d.Snapshot(t.Context(), first.ID, api.SnapshotSpec{Pointer: "local-snapshot://s"})
	rig.Check(t, err)
	_, err = d.Delete(t.Context(), first.ID)
	rig.Check(t, err)

	awaitPool(t, d, 1, 1)
	result, err := d.Run(t.Context(), api.Run{
		Command: api.Command{Shell: `echo "[$A$http_proxy]" $(find . /tmp -mindepth 1 | sort)`},
		Sandbox: api.Spec{Snapshot: "local-snapshot://s"}, Files: []api.File{{Path: "g"}},
	})
	if rig.Check(t, err); !wasWarm(t, d) || result.Stdout != "[] ./f ./g\n" {
		t.Errorf("the next sandbox printed %q, want a warm one with nothing of the first but its snapshot", result.Stdout)
	}
}

func TestPoolIsReplacedAfterAReloadAChangedImageOrADeath(t *testing.T) {
	t.Parallel()
	image := rig.NewImageName()
	rig.ImportBusyBox(t, image, "", "ENV BUILD=old")
	config := "profiles: {default: {pool: 1, image: " + image + "}}"
	d := rig.Start(t, rig.Options{Config: config})
	replacedAfter := func(change func(pooled string)) {
		t.Helper()
		old := awaitPool(t, d, 1, 0)[0]
		change(old)
		rig.Eventually(t, "the old container has gone", func() bool { return !slices.Contains(d.Containers(), old) })
	}

	before := awaitPool(t, d, 1, 0)[0]
	d.Reload(config)
	if box := d.Box(api.Spec{}); box.ContainerID != before {
		t.Error("a reload that changed nothing replaced the pool")
	} else {
		_, err := d.Delete(t.Context(), box.ID)
		rig.Check(t, err)
	}
	replacedAfter(func(string) { d.Reload(strings.Replace(config, "pool: 1", "pool: 1, limits: {pids: 100}", 1)) })
	replacedAfter(func(pooled string) { rig.RemoveFromOutside(t, pooled) })
	if rig.Kube() {
		return // no call tells what a name now stands for on a node
	}
	replacedAfter(func(string) { rig.ImportBusyBox(t, image, "", "ENV BUILD=new") })

	awaitPool(t, d, 1, 0)
	d.Box(api.Spec{}).Want("echo $BUILD", "new")
	d.Stop() // before its images are removed
}

func TestPoolCountsAgainstQuotasGivesWayAndDiesWithTheDaemon(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "{quotas: {sandboxes: 2}, profiles: {default: {pool: 4}}}"})
	awaitPool(t, d, 2, 0)

	d.Box(api.Spec{Limits: api.Limits{Pids: 100}})

	awaitPool(t, d, 1, 1)
	d.Kill()
	d.AwaitNoneRunning()
}
