package server

import (
	"sync"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// What requests and running commands may have the daemon hold for them at once.
const (
	maxUserBuffers   = 2 << 30
	maxTenantBuffers = 1 << 30
)

// buffers counts the memory that is promised to each user, and to each tenant.
type buffers struct {
	mu   sync.Mutex
	held map[account]int64
}

type account struct {
	uid    uint32
	tenant string
}

func (b *buffers) reserve(caller policy.Principal, bytes int64) (release func(), err error) {
	limits := map[account]int64{{caller.UID(), caller.Tenant()}: maxTenantBuffers}
	limits[account{uid: caller.UID()}] = maxUserBuffers
	add := func(bytes int64) {
		for owner := range limits {
			if b.held[owner] += bytes; b.held[owner] == 0 {
				delete(b.held, owner)
			}
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for owner, limit := range limits {
		if b.held[owner]+bytes > limit {
			return nil, api.Errorf(api.CodeQuotaExceeded,
				"your requests' bodies and max_output_bytes already take the %d MiB that the daemon buffers for you; let some end, or ask for less", limit>>20)
		}
	}
	if b.held == nil {
		b.held = map[account]int64{}
	}
	add(bytes)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		add(-bytes)
	}, nil
}

// reserve counts bytes against the caller until the request ends.
func (c *call) reserve(bytes int64) error {
	release, err := c.buffers.reserve(c.caller, bytes)
	if err == nil {
		c.releases = append(c.releases, release)
	}
	return err
}
