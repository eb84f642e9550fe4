package snapshots

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// scanBytes is the memory of one scan: the names of a user's snapshots, and one meta as it is decoded.
	scanBytes = 4 << 20
	// pageBytes ends a page early. The most snapshots that a user may have fit in it, if they skipped nothing.
	pageBytes = 8 << 20
	// candidateBytes is a candidate's memory, beside the text of its names.
	candidateBytes = 256
)

// Query selects one page of a listing.
type Query struct {
	// Scheme is empty for every store that is set up.
	Scheme string
	// After is the [Cursor] of the last snapshot of the page before.
	After string
	// Limit is the most snapshots in the page, and at least 1.
	Limit int
	// Reserve is asked for all the memory that the listing takes, the page included.
	Reserve fair.Reserve
}

// Cursor orders snapshots in a listing.
func Cursor(snapshot api.Snapshot) string {
	return snapshot.Pointer + "\x00" + snapshot.User + "\x00" + snapshot.Tenant
}

// List returns a page of the snapshots that the caller sees, in Cursor's order.
// A page may be short of the limit though there are more, but is then not empty.
func (s *Store) List(ctx context.Context, caller policy.Principal, query Query) (page []api.Snapshot, more bool, err error) {
	if !caller.Known() {
		return []api.Snapshot{}, false, nil
	}
	if err := query.Reserve(scanBytes); err != nil {
		return nil, false, err
	}
	schemes := []string{cmp.Or(query.Scheme, LocalScheme)}
	if query.Scheme == "" && s.config().Redis.URL != "" {
		schemes = append(schemes, RedisScheme)
	}
	var places []backend
	for _, scheme := range schemes {
		place, err := s.backend(scheme)
		if err != nil {
			return nil, false, err
		}
		defer place.Close()
		places = append(places, place)
	}
	query.Limit = max(query.Limit, 1)
	for {
		found, err := firstAfter(ctx, places, caller, query)
		if err != nil {
			return nil, false, err
		}
		page, more, err = loadPage(ctx, found, query)
		if err != nil || len(page) > 0 || !more {
			return page, more, err
		}
		// All that were found have been deleted since.
		query.After = found[query.Limit-1].cursor
	}
}

// candidate is a snapshot whose meta has not been read.
type candidate struct {
	cursor string
	place  backend
	at     key
}

// firstAfter returns, in order, the page's candidates and one more.
func firstAfter(ctx context.Context, places []backend, caller policy.Principal, query Query) ([]candidate, error) {
	var of *owner
	if !caller.SeesAll() {
		of = new(ownerOf(caller.Owner()))
	}
	var found []candidate
	trim := func() {
		slices.SortFunc(found, func(a, b candidate) int { return cmp.Compare(a.cursor, b.cursor) })
		found = found[:min(len(found), query.Limit+1)]
	}
	reserved := 0
	for _, place := range places {
		err := place.scan(ctx, of, func(at key, _ int64) error {
			cursor := Cursor(identity(place, at))
			if cursor <= query.After || caller.Tenant() != "" && caller.Tenant() != at.tenant {
				return nil
			}
			if len(found) > 2*query.Limit {
				trim()
			}
			found = append(found, candidate{cursor, place, at})
			if len(found) <= reserved {
				return nil
			}
			reserved++
			return query.Reserve(candidateBytes + 2*int64(len(cursor)))
		})
		if err != nil {
			return nil, err
		}
	}
	trim()
	return found, nil
}

// identity is the part of a snapshot's description that follows from where it is.
func identity(place backend, at key) api.Snapshot {
	return api.Snapshot{Pointer: place.scheme() + "://" + at.name, User: at.owner.name, Tenant: at.tenant}
}

func loadPage(ctx context.Context, found []candidate, query Query) (page []api.Snapshot, more bool, err error) {
	page = []api.Snapshot{}
	var total int64
	for i, next := range found {
		if i == query.Limit || total >= pageBytes {
			return page, true, nil
		}
		snapshot, err := next.place.describe(ctx, next.at)
		if errors.Is(err, errMissing) {
			continue
		}
		if err != nil {
			return nil, false, err
		}
		id := identity(next.place, next.at)
		snapshot.Pointer = id.Pointer
		snapshot.User = id.User
		snapshot.Tenant = id.Tenant
		size := fair.SizeOf(snapshot)
		if err := query.Reserve(size); err != nil {
			if len(page) == 0 {
				return nil, false, err
			}
			return page, true, nil
		}
		total += size
		page = append(page, snapshot)
	}
	return page, false, nil
}
