package server

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func TestBuffersAreBoundedForEachTenantAndUser(t *testing.T) {
	var b buffers
	var releases []func()
	for _, c := range []struct {
		caller policy.Principal
		bytes  int64
		want   api.Code
	}{
		{policy.User(1).ForTenant("a"), maxTenantBuffers, ""},
		{policy.User(1).ForTenant("a"), 1, api.CodeQuotaExceeded},
		{policy.User(1).ForTenant("b"), 1, ""},
		{policy.User(1), maxUserBuffers - maxTenantBuffers, api.CodeQuotaExceeded},
		{policy.User(2), maxUserBuffers, ""},
	} {
		release, err := b.reserve(c.caller, c.bytes)
		if api.CodeOf(err) != c.want {
			t.Errorf("reserve(%+v, %d) = %v, want %q", c.caller, c.bytes, err, c.want)
		} else if err == nil {
			releases = append(releases, release)
		}
	}
	for _, release := range releases {
		release()
	}
	if len(b.held) > 0 {
		t.Errorf("still held: %v", b.held)
	}
}
