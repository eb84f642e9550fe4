//go:build integration

// Package throughput_test covers reuse, the pool's demand, waiting at the quotas and streamed input, on real Docker.
package throughput_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// ran is a run's result, with the container that it had.
type ran struct {
	api.Result
	container string
}

func run(t *testing.T, caller *rig.Caller, request api.Run) ran {
	t.Helper()
	result, err := caller.Run(t.Context(), request)
	rig.Check(t, err)
	var sandbox api.Sandbox
	// A scrub that outlasts the reply would send the next run to another container.
	rig.Eventually(t, "the run's sandbox is gone", func() bool {
		sandbox, err = caller.Get(t.Context(), result.SandboxID)
		rig.Check(t, err)
		return sandbox.State == api.StateGone
	})
	return ran{result, sandbox.ContainerID}
}

func shell(script string) api.Run { return api.Run{Command: api.Command{Shell: script}} }

type created struct {
	Warm        bool
	ContainerID string `json:"container_id"`
}

// starts returns what the events say of each sandbox's start.
func starts(t *testing.T, d *rig.Daemon) (all []created) {
	t.Helper()
	for _, event := range d.Logged(api.EventSandboxCreated) {
		var data created
		rig.Check(t, json.Unmarshal(event.Data, &data))
		all = append(all, data)
	}
	return all
}
