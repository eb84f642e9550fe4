package fair

import (
	"slices"

	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// Line holds waiters who take turns by user, and within a user by tenant, so that a burst
// delays the others by one turn and not by its whole length. The zero Line is empty. It is not safe for concurrent use.
type Line[T comparable] struct {
	users  []*row[T] // whose turn is next comes first
	length int
}

// row is a user's tenants, or one tenant's waiters. None is empty.
type row[T comparable] struct {
	owner   policy.Owner
	tenants []*row[T]
	waiters []T
}

// Len counts the waiters.
func (l *Line[T]) Len() int { return l.length }

// Join puts a waiter behind its owner's others.
func (l *Line[T]) Join(owner policy.Owner, waiter T) {
	user := rowOf(&l.users, owner.User())
	tenant := rowOf(&user.tenants, owner)
	tenant.waiters = append(tenant.waiters, waiter)
	l.length++
}

// Leave says whether the waiter was still in line.
func (l *Line[T]) Leave(owner policy.Owner, waiter T) bool {
	user := rowOf(&l.users, owner.User())
	tenant := rowOf(&user.tenants, owner)
	defer l.dropEmpty(user)
	i := slices.Index(tenant.waiters, waiter)
	if i < 0 {
		return false
	}
	tenant.waiters = slices.Delete(tenant.waiters, i, i+1)
	l.length--
	return true
}

// Serve offers each owner's first waiter to take, in turn, until it takes one, and says whether it did.
// That one's tenant and user go to the back. Those that were passed over keep their places.
func (l *Line[T]) Serve(take func(T) bool) bool {
	for u, user := range l.users {
		for t, tenant := range user.tenants {
			if !take(tenant.waiters[0]) {
				continue
			}
			clear(tenant.waiters[:1])
			tenant.waiters = tenant.waiters[1:]
			l.length--
			sendBack(user.tenants[t:])
			sendBack(l.users[u:])
			l.dropEmpty(user)
			return true
		}
	}
	return false
}

func rowOf[T comparable](rows *[]*row[T], owner policy.Owner) *row[T] {
	for _, r := range *rows {
		if r.owner == owner {
			return r
		}
	}
	r := &row[T]{owner: owner}
	*rows = append(*rows, r)
	return r
}

func sendBack[T comparable](rows []*row[T]) {
	first := rows[0]
	copy(rows, rows[1:])
	rows[len(rows)-1] = first
}

func (l *Line[T]) dropEmpty(user *row[T]) {
	user.tenants = slices.DeleteFunc(user.tenants, func(tenant *row[T]) bool { return len(tenant.waiters) == 0 })
	l.users = slices.DeleteFunc(l.users, func(user *row[T]) bool { return len(user.tenants) == 0 })
}
