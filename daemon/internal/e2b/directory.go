package e2b

import (
	"maps"
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// directory finds the guests by their ids, since a request with a token names no owner. A guest leaves it as its sandbox stops.
type directory struct {
	mu      sync.Mutex
	byID    map[string]*guest
	byOwner map[policy.Owner]map[string]*guest // by id
	// byRequest has the last guest that was made with each idempotency key.
	byRequest map[ownedID]*guest
}

func (g *guest) request() ownedID { return ownedID{g.owner, g.idempotencyKey} }

func (d *directory) add(g *guest) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byID == nil {
		d.byID = map[string]*guest{}
		d.byOwner = map[policy.Owner]map[string]*guest{}
		d.byRequest = map[ownedID]*guest{}
	}
	d.byID[g.id] = g
	if d.byOwner[g.owner] == nil {
		d.byOwner[g.owner] = map[string]*guest{}
	}
	d.byOwner[g.owner][g.id] = g
	if g.idempotencyKey != "" {
		d.byRequest[g.request()] = g
	}
}

// remove leaves a successor with the same id, or the same idempotency key, alone.
func (d *directory) remove(g *guest) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.byRequest[g.request()] == g {
		delete(d.byRequest, g.request())
	}
	if d.byID[g.id] != g {
		return
	}
	delete(d.byID, g.id)
	delete(d.byOwner[g.owner], g.id)
	if len(d.byOwner[g.owner]) == 0 {
		delete(d.byOwner, g.owner)
	}
}

func (d *directory) find(id string) *guest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byID[id]
}

func (d *directory) madeBy(owner policy.Owner, idempotencyKey string) *guest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.byRequest[ownedID{owner, idempotencyKey}]
}

func (d *directory) of(owner policy.Owner) []*guest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.byOwner[owner]))
}

func (d *directory) all() []*guest {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Collect(maps.Values(d.byID))
}
