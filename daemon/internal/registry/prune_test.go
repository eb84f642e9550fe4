package registry

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store"
)

// history adds records whose ids and times of creation grow.
type history struct {
	*Registry
	made int64
}

func (h *history) add(uid uint32, tenant string, state api.State, count, labelBytes int) {
	for range count {
		h.made++
		next := record(fmt.Sprintf("sb-%04d", h.made), h.made, state)
		next.Sandbox.UID = uid
		next.Sandbox.Tenant = tenant
		next.Sandbox.Labels = map[string]string{"bulk": strings.Repeat("x", labelBytes)}
		h.Put(next)
	}
}

func (h *history) prune(t *testing.T) (held map[string]int) {
	t.Helper()
	check(t, h.Flush())
	check(t, h.Prune(time.Unix(0, 0)))
	held = map[string]int{}
	check(t, h.Scan("", func(sandbox api.Sandbox) bool {
		held[fmt.Sprint(sandbox.UID, sandbox.Tenant, " ", sandbox.State)]++
		return true
	}))
	return held
}

func TestAtTheCapWhoeverHoldsMostLosesTheirOldestRecords(t *testing.T) {
	h := &history{Registry: open(t, fresh(t))}
	h.limit.Items = 100
	h.add(1000, "ann", api.StateGone, 10, 0)
	h.add(1001, "", api.StateGone, 10, 0)
	h.add(1000, "mallory", api.StateRunning, 3, 0)
	h.add(1000, "mallory", api.StateGone, 600, 0)

	held := h.prune(t)

	if want := map[string]int{"1000ann gone": 10, "1001 gone": 10, "1000mallory running": 3, "1000mallory gone": 75}; !maps.Equal(held, want) {
		t.Errorf("records = %v, want %v", held, want)
	}
	if newest, err := h.Find(policy.Owner{UID: 1000, Tenant: "mallory"}, "build"); err != nil || newest == nil || newest.Sandbox.ID != "sb-0623" {
		t.Errorf("the newest = %+v, %v", newest, err)
	}
}

func TestAtTheSizeLimitWhoeverHoldsMostBytesLosesRecords(t *testing.T) {
	h := &history{Registry: open(t, fresh(t))}
	h.limit.Bytes = 1 << 20
	h.add(1000, "ann", api.StateGone, 100, 0)
	h.add(1000, "mallory", api.StateGone, 50, 60<<10)

	held := h.prune(t)

	if left := held["1000mallory gone"]; held["1000ann gone"] != 100 || left < 8 || left > 17 {
		t.Errorf("records = %v, want all of ann's and under 1 MiB of mallory's", held)
	}
	h.prune(t)
	if size := store.BytesInUse(h.db); size > h.limit.Bytes {
		t.Errorf("the registry takes %d bytes", size)
	}
}

func TestABacklogShowsWhileTheDiskFails(t *testing.T) {
	h := &history{Registry: open(t, fresh(t))}
	check(t, h.db.Close())

	h.add(1000, "", api.StateGone, maxBacklog, 0)
	early := h.Backlogged()
	h.add(1000, "", api.StateGone, 1, 0)

	if early || !h.Backlogged() {
		t.Errorf("backlogged = %v at the limit and %v past it", early, h.Backlogged())
	}
}
