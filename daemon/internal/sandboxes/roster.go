package sandboxes

import (
	"slices"
	"strings"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// roster finds the sandboxes that are not gone, without a look at any but those asked for. The manager's lock guards it.
type roster struct {
	byID map[string]*Sandbox
	// byName has the last to be added last. Only that one can still hold the name.
	byName map[ownedName][]*Sandbox
	// byScope is in the order of the sandboxes' keys.
	byScope map[scope][]*Sandbox
}

type ownedName struct {
	owner policy.Owner
	name  string
}

// scope is some callers' sandboxes: everybody's, a user's with its tenants', or one tenant's.
type scope struct {
	everybody bool
	owner     policy.Owner
}

var everybody = scope{everybody: true}

// scopesOf returns those that an owner's sandboxes are in.
func scopesOf(owner policy.Owner) []scope {
	return slices.Compact([]scope{everybody, {owner: owner.User()}, {owner: owner}})
}

// viewOf returns the scope that holds all that a caller sees.
func viewOf(caller policy.Principal) scope {
	if caller.SeesAll() {
		return everybody
	}
	return scope{owner: caller.Owner()}
}

func newRoster() roster {
	return roster{byID: map[string]*Sandbox{}, byName: map[ownedName][]*Sandbox{}, byScope: map[scope][]*Sandbox{}}
}

func (r roster) add(s *Sandbox) {
	r.byID[s.ID] = s
	if s.name != "" {
		name := ownedName{s.Owner(), s.name}
		r.byName[name] = append(r.byName[name], s)
	}
	for _, scope := range scopesOf(s.Owner()) {
		place, _ := r.search(scope, s.key)
		r.byScope[scope] = slices.Insert(r.byScope[scope], place, s)
	}
}

// remove can be repeated.
func (r roster) remove(s *Sandbox) {
	if r.byID[s.ID] != s {
		return
	}
	delete(r.byID, s.ID)
	if s.name != "" {
		name := ownedName{s.Owner(), s.name}
		deleteAt(r.byName, name, slices.Index(r.byName[name], s))
	}
	for _, scope := range scopesOf(s.Owner()) {
		place, _ := r.search(scope, s.key)
		deleteAt(r.byScope, scope, place)
	}
}

// deleteAt leaves no empty list behind.
func deleteAt[K comparable](lists map[K][]*Sandbox, key K, place int) {
	lists[key] = slices.Delete(lists[key], place, place+1)
	if len(lists[key]) == 0 {
		delete(lists, key)
	}
}

func (r roster) search(within scope, key string) (place int, found bool) {
	return slices.BinarySearchFunc(r.byScope[within], key, func(s *Sandbox, key string) int { return strings.Compare(s.key, key) })
}

// lastNamed returns the last of an owner's sandboxes to have had a name, or nil.
func (r roster) lastNamed(owner policy.Owner, name string) *Sandbox {
	named := r.byName[ownedName{owner, name}]
	if len(named) == 0 {
		return nil
	}
	return named[len(named)-1]
}

// after returns a copy of the first sandboxes of a scope whose keys are above key, and at most count of them.
func (r roster) after(within scope, key string, count int) []*Sandbox {
	place, found := r.search(within, key)
	if found {
		place++
	}
	rest := r.byScope[within][place:]
	return slices.Clone(rest[:min(count, len(rest))])
}
