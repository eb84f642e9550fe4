package sandboxes

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func TestTheRosterAndTheTallyAgreeWithALookAtEverySandbox(t *testing.T) {
	ann, web, admin := policy.User(0), policy.Key("web"), policy.User(7).AsAdmin()
	callers := []policy.Principal{ann, ann.ForTenant("a"), ann.ForTenant("b"), web, web.ForTenant("a"), admin, admin.ForTenant("a")}
	random := rand.New(rand.NewPCG(1, 1))
	live, counted := newRoster(), newTally()
	var all []*Sandbox // as they were added
	remove := func(s *Sandbox) {
		live.remove(s)
		live.remove(s)
		counted.remove(s)
	}

	for step := range 500 {
		caller := callers[random.IntN(len(callers))]
		if i := random.IntN(30); i < len(all) {
			remove(all[i])
			all = slices.Delete(all, i, i+1)
		} else {
			s := &Sandbox{
				ID: fmt.Sprint(step), name: []string{"", "x", "y"}[step%3], key: fmt.Sprint(random.IntN(10), ".", step),
				subject: events.About(caller.Owner(), ""), memoryBytes: random.Int64N(9), diskBytes: random.Int64N(9), request: Request{Plan: &policy.Plan{Profile: new(policy.Profile)}},
			}
			live.add(s)
			counted.add(s)
			all = append(all, s)
		}

		var named *Sandbox
		var used usage
		var later []*Sandbox
		for _, s := range all {
			if s.name == "x" && s.Owner() == caller.Owner() {
				named = s
			}
			if !caller.Sees(s.Owner()) {
				continue
			}
			used.Sandboxes++
			used.MemoryBytes += s.memoryBytes
			used.diskBytes += s.diskBytes
			if s.key > all[0].key {
				later = append(later, s)
			}
		}
		slices.SortFunc(later, func(a, b *Sandbox) int { return strings.Compare(a.key, b.key) })
		if got := live.lastNamed(caller.Owner(), "x"); got != named || live.lastNamed(caller.Owner(), "") != nil {
			t.Fatalf("step %d: the name finds %p, want %p", step, got, named)
		}
		if got := counted.used[viewOf(caller)]; got != used {
			t.Fatalf("step %d: the sums are %+v, want %+v", step, got, used)
		}
		if len(all) > 0 && !slices.Equal(live.after(viewOf(caller), all[0].key, 3), later[:min(3, len(later))]) {
			t.Fatalf("step %d: the page is wrong", step)
		}
	}

	for _, s := range slices.Collect(maps.Values(live.byID)) {
		remove(s)
	}
	if left := len(live.byID) + len(live.byName) + len(live.byScope) + len(counted.sandboxes) + len(counted.used); left != 0 {
		t.Errorf("%d entries are left", left)
	}
}
