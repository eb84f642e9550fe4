package snapshots

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func unlimited(int64) error { return nil }

func listAll(t *testing.T, store *Store, who policy.Principal, query Query) (all []api.Snapshot) {
	t.Helper()
	query.Reserve = unlimited
	for {
		page, more, err := store.List(t.Context(), who, query)
		check(t, err)
		all = append(all, page...)
		if !more {
			return all
		}
		query.After = Cursor(page[len(page)-1])
	}
}

// emptyArchive is a Source of nothing but the end marker.
func emptyArchive(skipped ...string) Source {
	return func() (io.Reader, func() []string, error) {
		return bytes.NewReader(make([]byte, 1024)), func() []string { return skipped }, nil
	}
}

func TestPagesOfAnySizeGiveEachSnapshotOnceAndInOrder(t *testing.T) {
	settings, _ := startRedis(t)
	store := open(t, settings)
	var want []string
	for _, who := range []policy.Principal{caller(), caller().ForTenant(""), policy.User(54322)} {
		for _, pointer := range []string{"local-snapshot://b", "local-snapshot://a", "local-snapshot://a.1", "redis-archive://a"} {
			saved, err := store.Save(t.Context(), who, pointer, emptyArchive())
			check(t, err)
			want = append(want, fmt.Sprint(Cursor(saved), saved.SizeBytes))
		}
	}
	slices.Sort(want)
	for _, limit := range []int{1, 2, 5, 12, 100} {
		var got []string
		for _, snapshot := range listAll(t, store, policy.User(0).AsAdmin(), Query{Limit: limit}) {
			got = append(got, fmt.Sprint(Cursor(snapshot), snapshot.SizeBytes))
		}
		if !slices.Equal(got, want) {
			t.Errorf("limit %d: got %q, want %q", limit, got, want)
		}
	}
	if own := listAll(t, store, caller(), Query{Limit: 3}); len(own) != 4 {
		t.Errorf("a tenant sees %+v, want its own four", own)
	}
}

func TestPageEndsWhereItsMemoryIsRefused(t *testing.T) {
	settings, _ := startRedis(t)
	store := open(t, settings)
	skipped := slices.Repeat([]string{strings.Repeat("x", 1024)}, 100)
	for _, scheme := range []string{LocalScheme, RedisScheme} {
		for i := range 5 {
			_, err := store.Save(t.Context(), caller(), fmt.Sprint(scheme, "://", i), emptyArchive(skipped...))
			check(t, err)
		}
		for room, want := range map[int64]int{50 << 10: 0, 250 << 10: 2} {
			left := scanBytes + room
			page, more, err := store.List(t.Context(), caller(), Query{Scheme: scheme, Limit: 100, Reserve: func(bytes int64) error {
				left -= bytes
				if left < 0 {
					return api.Errorf(api.CodeQuotaExceeded, "full")
				}
				return nil
			}})
			if len(page) != want || more != (want > 0) || (err == nil) != (want > 0) {
				t.Errorf("%s with %d bytes: %d snapshots, more %v, error %v; want %d", scheme, room, len(page), more, err, want)
			}
		}
	}
}
