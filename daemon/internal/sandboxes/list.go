package sandboxes

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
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
	// Reserve is for the records that are read from the disk.
	Reserve fair.Reserve
}

// List returns up to Limit of the sandboxes that the caller sees, oldest first,
// and whether there are more.
func (m *Manager) List(ctx context.Context, caller policy.Principal, query Query) (page []api.Sandbox, more bool, err error) {
	wanted := func(sandbox api.Sandbox) bool {
		return caller.Sees(policy.SandboxOwner(sandbox)) && query.Match(sandbox)
	}
	page = []api.Sandbox{}
	live := map[string]*Sandbox{}
	last := "" // if set, the key past which nothing can be on the page
	for s := range m.liveAfter(viewOf(caller), query.After) {
		live[s.ID] = s
		sandbox := s.Describe()
		if wanted(sandbox) && (query.All || sandbox.EndReason == "") {
			page = append(page, sandbox)
		}
		if len(page) > query.Limit {
			last = s.key
			break
		}
	}
	if query.All {
		ended, err := m.listEnded(query, last, func(sandbox api.Sandbox) bool { return live[sandbox.ID] == nil && wanted(sandbox) })
		if err != nil {
			return nil, false, err
		}
		page = append(page, ended...)
		slices.SortFunc(page, func(a, b api.Sandbox) int { return strings.Compare(registry.Key(a), registry.Key(b)) })
	}
	left := room{query.Limit, maxPageBytes}
	end := slices.IndexFunc(page, func(sandbox api.Sandbox) bool { return !left.take(sandbox) })
	if end >= 0 {
		page = page[:end]
	}

	// All are asked before any is waited for, so that those that are stuck cost one wait together.
	queries := make([]*usageQuery, len(page))
	for i, sandbox := range page {
		if s := live[sandbox.ID]; s != nil {
			queries[i] = s.askUsage()
		}
	}
	for i, query := range queries {
		if usage := query.await(ctx); usage != nil {
			page[i].Usage = &usage.SandboxUsage
		}
	}
	return page, end >= 0, nil
}

// liveAfter yields a scope's sandboxes whose keys are above key, in order. It yields without the lock.
func (m *Manager) liveAfter(within scope, key string) iter.Seq[*Sandbox] {
	const batchLength = 128
	return func(yield func(*Sandbox) bool) {
		for {
			m.mu.Lock()
			batch := m.live.after(within, key, batchLength)
			m.mu.Unlock()
			for _, s := range batch {
				if !yield(s) {
					return
				}
				key = s.key
			}
			if len(batch) < batchLength {
				return
			}
		}
	}
}

// listEnded returns a page of the registry's records, and one too many if there are more. It reads no further than last, if that is set.
func (m *Manager) listEnded(query Query, last string, wanted func(api.Sandbox) bool) (found []api.Sandbox, err error) {
	var refusal error
	left := room{query.Limit, maxPageBytes}
	err = m.Registry.Scan(query.After, func(sandbox api.Sandbox) bool {
		if last != "" && registry.Key(sandbox) > last {
			return false
		}
		if !wanted(sandbox) {
			return true
		}
		refusal = query.Reserve(fair.SizeOf(sandbox))
		found = append(found, sandbox)
		return refusal == nil && left.take(sandbox)
	})
	return found, cmp.Or(err, refusal)
}
