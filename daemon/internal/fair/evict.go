package fair

import (
	"container/heap"
	"slices"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Amount is a number of items and their size. As a limit, a zero field is no limit.
type Amount struct{ Items, Bytes int64 }

// Holdings is an index of who holds what in a store, which says what must go
// at a cap: the earliest item of the tenant that holds most, within the user
// that holds most. So more tenants gain a user nothing against other users.
// A user's items with no tenant count as one tenant's.
//
// Adding or evicting an item takes time logarithmic in the number of owners.
// The zero value is empty. It is not safe for concurrent use.
type Holdings[K comparable] struct {
	all     holder[K]
	users   map[policy.Owner]*holder[K]
	tenants map[policy.Owner]*holder[K]
	added   uint64
}

type holding[K comparable] struct {
	key   K
	bytes int64
	order uint64
}

// The measures by which holders are ranked.
const (
	byItems = iota
	byBytes
	measures
)

// holder is the whole store, a user or a tenant. Only the first is ever empty.
type holder[K comparable] struct {
	owner  policy.Owner
	held   [measures]int64
	parent *holder[K]
	place  [measures]int        // in its parent's ranks
	ranks  [measures]ranking[K] // of the store's users, or a user's tenants
	items  []holding[K]         // a tenant's, earliest first
	taken  int                  // since items was last copied
}

// Total is what all owners hold.
func (h *Holdings[K]) Total() Amount { return Amount{h.all.held[byItems], h.all.held[byBytes]} }

// Add counts an item, which is later than all before it and is not counted yet.
func (h *Holdings[K]) Add(owner policy.Owner, key K, bytes int64) {
	if h.users == nil {
		h.users = map[policy.Owner]*holder[K]{}
		h.tenants = map[policy.Owner]*holder[K]{}
	}
	user := h.all.child(h.users, owner.User())
	tenant := user.child(h.tenants, owner)
	h.added++
	tenant.items = append(tenant.items, holding[K]{key, bytes, h.added})
	h.count(tenant, 1, bytes)
}

// Remove stops counting an item, if it is counted. It looks through the owner's items from the earliest.
func (h *Holdings[K]) Remove(owner policy.Owner, key K) {
	tenant := h.tenants[owner]
	if tenant == nil {
		return
	}
	i := slices.IndexFunc(tenant.items, func(item holding[K]) bool { return item.key == key })
	if i >= 0 {
		h.take(tenant, i)
	}
}

// Earliest returns the owner's item that would be evicted first, if it has any.
func (h *Holdings[K]) Earliest(owner policy.Owner) (key K, found bool) {
	tenant := h.tenants[owner]
	if tenant == nil {
		return key, false
	}
	return tenant.items[0].key, true
}

// Evict stops counting items until the rest are within the limit, and returns them for the caller to delete.
func (h *Holdings[K]) Evict(limit Amount) (evicted []K) {
	limits := [measures]int64{byItems: limit.Items, byBytes: limit.Bytes}
	for _, measure := range []int{byBytes, byItems} {
		for limits[measure] > 0 && h.all.held[measure] > limits[measure] {
			evicted = append(evicted, h.take(h.all.greatest(measure), 0))
		}
	}
	return evicted
}

func (h *Holdings[K]) take(tenant *holder[K], i int) K {
	taken := tenant.items[i]
	copy(tenant.items[1:], tenant.items[:i])
	tenant.items[0] = holding[K]{}
	tenant.items = tenant.items[1:]
	tenant.taken++
	if tenant.taken > len(tenant.items) { // or a former hoarder's last item would keep its whole array
		tenant.items = slices.Clone(tenant.items)
		tenant.taken = 0
	}
	h.count(tenant, -1, -taken.bytes)
	return taken.key
}

// count changes what a tenant holds, and so its user and the store.
func (h *Holdings[K]) count(tenant *holder[K], items, bytes int64) {
	user := tenant.parent
	tenant.grow(items, bytes)
	tenant.rerank(h.tenants)
	user.grow(items, bytes)
	user.rerank(h.users)
	h.all.grow(items, bytes)
}

func (o *holder[K]) grow(items, bytes int64) {
	o.held[byItems] += items
	o.held[byBytes] += bytes
}

// child finds or makes a holder below o. A new one is ranked last, until it is counted.
func (o *holder[K]) child(known map[policy.Owner]*holder[K], owner policy.Owner) *holder[K] {
	if found := known[owner]; found != nil {
		return found
	}
	made := &holder[K]{owner: owner, parent: o}
	known[owner] = made
	for measure := range measures {
		o.ranks[measure].measure = measure
		o.ranks[measure].Push(made)
	}
	return made
}

// rerank follows a change in what o holds.
func (o *holder[K]) rerank(known map[policy.Owner]*holder[K]) {
	if o.held[byItems] > 0 {
		for measure := range measures {
			heap.Fix(&o.parent.ranks[measure], o.place[measure])
		}
		return
	}
	for measure := range measures {
		heap.Remove(&o.parent.ranks[measure], o.place[measure])
	}
	delete(known, o.owner)
}

// greatest is the tenant, at or below o, that loses next.
func (o *holder[K]) greatest(measure int) *holder[K] {
	for len(o.items) == 0 {
		o = o.ranks[measure].holders[0]
	}
	return o
}

// ranking is a heap with whoever holds most on top. Of equals, that is the one with the earlier item to lose.
type ranking[K comparable] struct {
	measure int
	holders []*holder[K]
}

func (r *ranking[K]) Len() int { return len(r.holders) }

func (r *ranking[K]) Less(i, j int) bool {
	a, b := r.holders[i], r.holders[j]
	if a.held[r.measure] != b.held[r.measure] {
		return a.held[r.measure] > b.held[r.measure]
	}
	return a.greatest(r.measure).items[0].order < b.greatest(r.measure).items[0].order
}

func (r *ranking[K]) Swap(i, j int) {
	r.holders[i], r.holders[j] = r.holders[j], r.holders[i]
	r.holders[i].place[r.measure] = i
	r.holders[j].place[r.measure] = j
}

func (r *ranking[K]) Push(added any) {
	last := added.(*holder[K])
	last.place[r.measure] = len(r.holders)
	r.holders = append(r.holders, last)
}

func (r *ranking[K]) Pop() any {
	end := len(r.holders) - 1
	last := r.holders[end]
	r.holders[end] = nil
	r.holders = r.holders[:end]
	return last
}
