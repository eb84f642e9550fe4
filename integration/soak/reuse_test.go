//go:build integration

package soak_test

import (
	"context"
	"fmt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const reuseName = "runs and cells, with reuse"

// reuse is a row of runs and a cell. Each looks for what the last one left, and leaves as much itself.
func reuse(ctx context.Context, u *user) error {
	const script = `find ~ /tmp /dev/shm . -mindepth 1; pgrep -a sleep; cat | tee f ~/f /tmp/f /dev/shm/f; setsid -f sleep 600 >&- 2>&-; chmod 0 .`
	spec := api.Spec{Profile: "reusing", WaitSeconds: 60}
	longest := rig.ByRuntime(200, 20) // for about the same time
	for range 2 + u.random.IntN(longest) {
		token := u.token()
		result, err := u.Run(ctx, api.Run{Command: api.Command{Shell: script, Stdin: token}, Sandbox: spec})
		if err := same("result", summary(result), "0 "+token, err); err != nil {
			return err
		}
	}
	result, err := u.RunCell(ctx, api.CellRun{Cell: api.Cell{Content: "import os; print(os.listdir('/tmp')); os.mkdir('/tmp/d')"}, Sandbox: spec})
	return same("lines", fmt.Sprint(result.Result, result.Error), "[[]] <nil>", err)
}

// wantReuseOnlyByOwners returns how many sandboxes had a container that another had before.
func (s *soak) wantReuseOnlyByOwners() (reused int) {
	first := map[string]api.Sandbox{}
	for _, sandbox := range s.records() {
		other, found := first[sandbox.ContainerID]
		if !found || sandbox.ContainerID == "" {
			first[sandbox.ContainerID] = sandbox
			continue
		}
		reused++
		if sandbox.Profile != "reusing" || other.UID != sandbox.UID || other.Key != sandbox.Key || other.Tenant != sandbox.Tenant || other.PolicyHash != sandbox.PolicyHash {
			s.t.Errorf("one container served %+v and %+v", other, sandbox)
		}
	}
	return reused
}
