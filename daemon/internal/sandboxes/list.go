package sandboxes

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
)

// maxPageBytes ends a page early, since labels and rules can make one sandbox a thousand times another.
const maxPageBytes = 8 << 20

// room is what is left of a page.
type room struct{ count, bytes int }

// take says whether the page had room for the sandbox. The first always fits.
func (r *room) take(sandbox api.Sandbox) bool {
	fits := r.count > 0 && r.bytes > 0
	r.count--
	for key, value := range sandbox.Labels {
		r.bytes -= len(key) + len(value)
	}
	for _, rule := range sandbox.Network.Allow {
		r.bytes -= len(rule)
	}
	return fits
}

// Query selects a page of sandboxes.
type Query struct {
	Match func(api.Sandbox) bool
	All   bool   // those that have ended too
	After string // a registry.Key
	Limit int
}

// List returns up to Limit of the sandboxes that the caller sees, oldest first,
// and whether there are more.
func (m *Manager) List(ctx context.Context, caller policy.Principal, query Query) (page []api.Sandbox, more bool, err error) {
	wanted := func(sandbox api.Sandbox) bool {
		return caller.Sees(sandbox.UID, sandbox.Tenant) && registry.Key(sandbox) > query.After && query.Match(sandbox)
	}
	page = []api.Sandbox{}
	live := map[string]*Sandbox{}
	for _, s := range m.liveNow() {
		live[s.ID] = s
		if sandbox := s.Describe(); wanted(sandbox) && (query.All || sandbox.EndReason == "") {
			page = append(page, sandbox)
		}
	}
	if query.All {
		left := room{query.Limit, maxPageBytes}
		if err := m.Registry.Scan(query.After, func(sandbox api.Sandbox) bool {
			if live[sandbox.ID] != nil || !wanted(sandbox) {
				return true
			}
			page = append(page, sandbox) // one too many shows that there are more
			return left.take(sandbox)
		}); err != nil {
			return nil, false, err
		}
	}
	slices.SortFunc(page, func(a, b api.Sandbox) int { return strings.Compare(registry.Key(a), registry.Key(b)) })
	left := room{query.Limit, maxPageBytes}
	if end := slices.IndexFunc(page, func(sandbox api.Sandbox) bool { return !left.take(sandbox) }); end >= 0 {
		page, more = page[:end], true
	}

	var asking sync.WaitGroup
	for i := range page {
		if s := live[page[i].ID]; s != nil {
			asking.Go(func() { page[i].Usage = s.Usage(ctx) })
		}
	}
	asking.Wait()
	return page, more, nil
}
