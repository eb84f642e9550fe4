package fair

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func TestInventedTenantsGainAUserNothing(t *testing.T) {
	var holdings Holdings[string]
	for i := range 40 {
		holdings.Add(policy.Owner{UID: 1}, fmt.Sprint("quiet ", i), 1)
	}
	for i := range 100 {
		holdings.Add(policy.Owner{UID: 2, Tenant: fmt.Sprint(i)}, fmt.Sprint("greedy ", i), 1)
	}
	evicted := holdings.Evict(Amount{Items: 137})
	if want := []string{"greedy 0", "greedy 1", "greedy 2"}; !slices.Equal(evicted, want) {
		t.Errorf("evicted %q, want %q", evicted, want)
	}
}

type modelItem struct {
	owner policy.Owner
	key   int
	bytes int64
}

// nextToGo is the rule, written the slow way.
func nextToGo(items []modelItem, size func(modelItem) int64) int {
	users := map[uint32]int64{}
	tenants := map[policy.Owner]int64{}
	for _, item := range items {
		users[item.owner.UID] += size(item)
		tenants[item.owner] += size(item)
	}
	mostInUser := map[uint32]int64{}
	var most int64
	for owner, held := range tenants {
		mostInUser[owner.UID] = max(mostInUser[owner.UID], held)
		most = max(most, users[owner.UID])
	}
	return slices.IndexFunc(items, func(item modelItem) bool {
		return users[item.owner.UID] == most && tenants[item.owner] == mostInUser[item.owner.UID]
	})
}

func TestWhoeverHoldsMostLosesTheirEarliest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var holdings Holdings[int]
	var model []modelItem
	var want []int
	shrink := func(limit int64, size func(modelItem) int64) (total int64) {
		for _, item := range model {
			total += size(item)
		}
		for total > limit {
			i := nextToGo(model, size)
			total -= size(model[i])
			want = append(want, model[i].key)
			model = slices.Delete(model, i, i+1)
		}
		return total
	}
	for key := range 5000 {
		owner := policy.Owner{UID: random.Uint32N(4), Tenant: []string{"", "a", "b", "c"}[random.IntN(4)]}
		item := modelItem{owner, key, random.Int64N(10)}
		holdings.Add(owner, key, item.bytes)
		model = append(model, item)
		if random.IntN(5) == 0 {
			i := random.IntN(len(model))
			holdings.Remove(model[i].owner, model[i].key)
			holdings.Remove(model[i].owner, model[i].key)
			model = slices.Delete(model, i, i+1)
		}
		if random.IntN(20) > 0 {
			continue
		}
		limit := Amount{Items: 1 + random.Int64N(60), Bytes: 1 + random.Int64N(300)}
		want = nil
		shrink(limit.Bytes, func(item modelItem) int64 { return item.bytes })
		left := shrink(limit.Items, func(modelItem) int64 { return 1 })
		if got := holdings.Evict(limit); !slices.Equal(got, want) || holdings.Total().Items != left {
			t.Fatalf("after %d: evicted %v and kept %d, want %v and %d", key, got, holdings.Total().Items, want, left)
		}
	}
	for _, item := range model {
		holdings.Remove(item.owner, item.key)
	}
	if holdings.Total() != (Amount{}) || len(holdings.users)+len(holdings.tenants) > 0 {
		t.Errorf("with every item removed, it holds %+v of %d tenants", holdings.Total(), len(holdings.tenants))
	}
}
