package e2b

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func TestTheDirectoryKeepsOwnersApartAndSuccessorsInPlace(t *testing.T) {
	ann, bob := policy.Key("ann").Owner(), policy.Key("bob").Owner()
	first := &guest{id: "a", owner: ann, idempotencyKey: "once"}
	repeated := &guest{id: "b", owner: ann, idempotencyKey: "once"}
	bobs := &guest{id: "c", owner: bob, idempotencyKey: "once"}
	resumed := &guest{id: "c", owner: bob}
	var d directory
	for _, g := range []*guest{first, repeated, bobs, resumed} {
		d.add(g)
	}
	if d.madeBy(bob, "once") != bobs {
		t.Error("bob's key finds a guest of ann's")
	}

	d.remove(first)
	d.remove(bobs)

	if d.madeBy(ann, "once") != repeated || d.madeBy(bob, "once") != nil || d.find("c") != resumed {
		t.Errorf("by id: %v, and by request: %v", d.byID, d.byRequest)
	}
	if !slices.Equal(d.of(ann), []*guest{repeated}) || !slices.Equal(d.of(bob), []*guest{resumed}) {
		t.Errorf("by owner: %v", d.byOwner)
	}
	d.remove(repeated)
	d.remove(resumed)
	if left := len(d.byID) + len(d.byOwner) + len(d.byRequest); left != 0 {
		t.Errorf("%d entries are left", left)
	}
}
