// Package service is all that a caller can have the daemon do, as Go calls. It
// decides what each principal may touch, and counts what the daemon holds for
// it. It knows no transport: those decode, name the principal, call, and encode.
package service

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/health"
	"github.com/sandboxd/sandboxd/daemon/internal/images"
	"github.com/sandboxd/sandboxd/daemon/internal/jobs"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/previews"
	"github.com/sandboxd/sandboxd/daemon/internal/runs"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
	"github.com/sandboxd/sandboxd/daemon/internal/snapshots"
	"github.com/sandboxd/sandboxd/daemon/internal/templates"
)

// How many calls may be under way. A tenant gets a share, so that it cannot shut out its user's others.
const (
	maxUserCalls   = 4096
	maxTenantCalls = 1024
)

// Options are a Service's collaborators.
type Options struct {
	Sandboxes *sandboxes.Manager
	Snapshots *snapshots.Store
	Templates *templates.Store
	Images    *images.Store
	Jobs      *jobs.Queue
	Events    *events.Log
	Health    *health.Checker
	Budget    *fair.Budget
	Config    func() *config.Config

	Version, Instance string
	// NetworkPort is that of the listener on the network, or 0.
	NetworkPort uint16
}

// Service is safe for concurrent use.
type Service struct {
	options  Options
	runner   runs.Runner
	naming   *fair.Slots[ownedName]
	previews previews.Index
	// closing ends the calls that would otherwise go on for ever.
	closing context.Context
	close   context.CancelFunc

	mu    sync.Mutex
	calls map[policy.Owner]int // a user's includes its tenants'
}

// New returns a service.
func New(options Options) *Service {
	s := &Service{options: options, runner: runs.Runner{Sandboxes: options.Sandboxes, Snapshots: options.Snapshots}, calls: map[policy.Owner]int{}}
	s.naming = fair.NewSlots[ownedName](1)
	s.closing, s.close = context.WithCancel(context.Background())
	return s
}

// Version is the daemon's release.
func (s *Service) Version() string { return s.options.Version }

// Close ends the calls that follow the event log. Others end with their sandboxes and jobs.
func (s *Service) Close() { s.close() }

// LocalUser returns the principal of a user of this host, whom a transport has identified.
func (s *Service) LocalUser(uid uint32, groups []uint32) policy.Principal {
	principal := policy.User(uid, groups...)
	adminGroups := s.options.Config().AdminGroups
	inAdminGroup := slices.ContainsFunc(groups, func(gid uint32) bool { return slices.Contains(adminGroups, gid) })
	// The daemon's own user could read its state anyway.
	if uid == 0 || int(uid) == os.Geteuid() || inAdminGroup {
		return principal.AsAdmin()
	}
	return principal
}

// Account is for what a transport holds for an owner outside any call, such as a connection.
func (s *Service) Account(owner policy.Owner) *fair.Account { return s.options.Budget.Open(owner) }

// Begin is the only way in: every operation is a method of the Call that it
// returns, and so has a principal and an account. The transport must call End.
func (s *Service) Begin(caller policy.Principal) (*Call, error) {
	if !caller.Known() {
		return nil, api.Errorf(api.CodeForbidden, "the daemon cannot tell who you are")
	}
	if err := s.enter(caller.Owner()); err != nil {
		return nil, err
	}
	c := &Call{service: s, caller: caller, account: s.Account(caller.Owner())}
	c.account.Overdraw(callBytes)
	return c, nil
}

func (s *Service) enter(owner policy.Owner) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls[owner.User()] >= maxUserCalls {
		return api.Errorf(api.CodeQuotaExceeded, "you have %d requests under way; let some end", maxUserCalls)
	}
	if owner.Tenant != "" && s.calls[owner] >= maxTenantCalls {
		return api.Errorf(api.CodeQuotaExceeded, "this tenant has %d requests under way; let some end", maxTenantCalls)
	}
	s.count(owner, 1)
	return nil
}

func (s *Service) leave(owner policy.Owner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.count(owner, -1)
}

// count needs s.mu.
func (s *Service) count(owner policy.Owner, change int) {
	for _, scope := range slices.Compact([]policy.Owner{owner, owner.User()}) {
		s.calls[scope] += change
		if s.calls[scope] == 0 {
			delete(s.calls, scope)
		}
	}
}

// Failed is told of each error that a transport gives a caller, and puts a refusal by a profile, a quota or a key in the event log.
func (s *Service) Failed(caller policy.Principal, route string, err error) {
	problem, ok := errors.AsType[*api.Error](err)
	if !ok {
		return
	}
	refused := events.Refused{Route: route, Code: problem.Code, Detail: problem.Detail, Count: 1}
	switch {
	case problem.Code == api.CodeUnauthenticated:
		// It is nobody's, so only admins see it.
		s.options.Events.Emit(events.About(policy.Principal{}.Owner(), ""), api.EventRequestRefused, refused)
	case caller.Known() && (problem.Code == api.CodeForbidden || problem.Code == api.CodeQuotaExceeded):
		s.options.Events.Emit(events.About(caller.Owner(), ""), api.EventRequestRefused, refused)
	}
}
