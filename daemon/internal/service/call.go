package service

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

const (
	// callBytes is counted for every call and never refused, since their number is bounded.
	callBytes = 128 << 10
	// allowanceBytes of that is the call's to use. So a caller whose budget is full can still look, cancel and delete.
	allowanceBytes = 64 << 10
)

// Call is one request of one principal, from its first byte until its reply has
// gone out. Only Reserve and Hold may be called from several goroutines.
type Call struct {
	service *Service
	caller  policy.Principal
	account *fair.Account
	spent   atomic.Int64 // of the allowance
	// borrowed is how much of the reply another account pays for, until the call ends.
	borrowed int64
	releases []func()
}

// Reserve counts memory against the caller until the call ends or settles, or refuses with quota_exceeded.
func (c *Call) Reserve(bytes int64) error {
	if bytes <= allowanceBytes && c.spent.Add(bytes) <= allowanceBytes {
		return nil
	}
	return c.account.Reserve(bytes)
}

// Hold is Reserve for memory that is given back sooner, or later, than the call's own.
func (c *Call) Hold(bytes int64) (release func(), err error) {
	account := c.service.Account(c.caller.Owner())
	if err := account.Reserve(bytes); err != nil {
		return nil, err
	}
	return account.Close, nil
}

// Settle says that the work is done, and that the call now holds only this reply. A transport
// calls it for every reply, so one is counted whether or not its operation thought of that.
// If the work has changed something, the reply is never refused, or the caller would lose it.
func (c *Call) Settle(reply any, changed bool) error {
	beyondAllowance := max(fair.SizeOf(reply)-c.borrowed-allowanceBytes, 0)
	if changed {
		c.account.Overdraw(callBytes + beyondAllowance)
		return nil
	}
	return c.account.Resize(callBytes + beyondAllowance)
}

func (c *Call) atEnd(release func()) { c.releases = append(c.releases, release) }

// End lets go of all that the call holds. Nothing that it has returned may be used afterwards.
func (c *Call) End() {
	for _, release := range slices.Backward(c.releases) {
		release()
	}
	c.account.Close()
	c.service.leave(c.caller.Owner())
}

// onBehalfOf returns the caller, or for an admin the user whom it names.
func (c *Call) onBehalfOf(user *string) (policy.Principal, error) {
	if user == nil {
		return c.caller, nil
	}
	if !c.caller.Admin() {
		return policy.Principal{}, api.Errorf(api.CodeForbidden, "user: only an admin may name one")
	}
	named, err := findUser(strings.TrimPrefix(*user, "#"))
	if err != nil {
		return policy.Principal{}, err
	}
	return policy.For(named).ForTenant(c.caller.Tenant()), nil
}
