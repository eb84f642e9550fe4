//go:build integration

package workspace_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestOfTwentyClaimsOneWins(t *testing.T) {
	t.Parallel()
	const owner = "dag/manual__2026-01-01T00:00:00+00:00"
	b := newBench(t, api.Spec{Owner: owner})
	b.put("work", "kept")
	claim := func(owner, claimant string) error {
		_, err := b.Claim(b.ctx, b.box.ID, owner, claimant)
		return err
	}
	rig.WantError(t, claim("another", "task"), api.CodeForbidden, "owner")

	outcomes, begin := make([]error, 20), make(chan struct{})
	var claims sync.WaitGroup
	for i := range outcomes {
		claims.Go(func() {
			<-begin
			outcomes[i] = claim(owner, fmt.Sprintf("task[%d]", i))
		})
	}
	close(begin)
	claims.Wait()
	first := slices.Index(outcomes, nil)
	winner := fmt.Sprintf("task[%d]", first)
	for i, err := range outcomes {
		if i != first {
			rig.WantError(t, err, api.CodeConflict, winner)
		}
	}
	rig.Check(t, claim(owner, winner))

	b.wantRaw("POST", b.route("/release"), `{"claimant": "a loser"}`, 200, `"claimant":"`+winner+`"`)
	for range 2 {
		released, err := b.Release(b.ctx, b.box.ID, winner)
		rig.Check(t, err)
		want(t, "the claimant", released.Claimant, "")
	}
	if reply := b.wantRaw("POST", b.route("/claim"), `{"owner": "`+owner+`", "claimant": "next"}`, 200, `"claimant":"next"`); strings.Contains(reply, owner) {
		t.Errorf("the reply shows the owner: %s", reply)
	}
	want(t, "the work", b.get("work"), "kept")

	_, err := b.Delete(b.ctx, b.box.ID)
	rig.Check(t, err)
	rig.WantError(t, claim(owner, "next"), api.CodeSandboxGone)
	_, err = b.Claim(b.ctx, b.Box(api.Spec{}).ID, "", "task")
	rig.WantError(t, err, api.CodeForbidden, "without one")
}
