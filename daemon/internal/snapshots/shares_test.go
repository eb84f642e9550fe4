package snapshots

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func tenant(uid uint32, name string) policy.Principal {
	return policy.User(54000 + uid).ForTenant(name)
}

func openWith(t *testing.T, redis config.Redis, quotas string) *Store {
	t.Helper()
	loaded, err := config.Parse("quotas: {" + quotas + "}")
	check(t, err)
	loaded.Redis = redis
	loaded.Quotas.Buffers.All = 8 << 30
	store, err := Open(t.TempDir(), func() *config.Config { return loaded }, fair.NewBudget(func() fair.Limits { return loaded.Quotas.Buffers }))
	check(t, err)
	return store
}

// noise is an archive that does not compress.
func noise(size int) []byte {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	_ = out.WriteHeader(&tar.Header{Name: "file", Size: int64(size)})
	_, _ = io.CopyN(out, rand.NewChaCha8([32]byte{}), int64(size))
	_ = out.Close()
	return archive.Bytes()
}

func from(archive io.Reader) Source {
	return func() (io.Reader, func() []string, error) { return archive, func() []string { return nil }, nil }
}

func put(ctx context.Context, store *Store, as policy.Principal, pointer string, size int) error {
	_, err := store.Save(ctx, as, pointer, from(bytes.NewReader(noise(size))))
	return err
}

// trickle starts a save that has sent nearly all of its archive. finish sends the rest.
func trickle(t *testing.T, store *Store, as policy.Principal, pointer string, size int) (finish func() error) {
	archive := noise(size)
	reader, writer := io.Pipe()
	result := make(chan error, 1)
	go func() {
		_, err := store.Save(t.Context(), as, pointer, from(reader))
		_ = reader.Close()
		result <- err
	}()
	_, _ = writer.Write(archive[:len(archive)-2])
	_, _ = writer.Write([]byte{0}) // once this is taken, all before it has been handled
	finish = sync.OnceValue(func() error {
		_, _ = writer.Write([]byte{0})
		_ = writer.Close()
		return <-result
	})
	t.Cleanup(func() { _ = finish() })
	return finish
}

func wantQuota(t *testing.T, err error, words string) {
	t.Helper()
	if api.CodeOf(err) != api.CodeQuotaExceeded || !strings.Contains(err.Error(), words) {
		t.Errorf("error = %v, want quota_exceeded and %q", err, words)
	}
}

func TestTrickledUploadsHoldUpOnlyTheirOwnTenant(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := openWith(t, config.Redis{}, "")
		store.turns = fair.NewQueue(1)
		var finish func() error
		for i := range savesPerOwner {
			finish = trickle(t, store, tenant(1, "a"), fmt.Sprint("local-snapshot://", i), 300<<10)
		}
		fifth := make(chan error, 1)
		go func() { fifth <- put(t.Context(), store, tenant(1, "a"), "local-snapshot://fifth", 1) }()

		for _, other := range []policy.Principal{tenant(1, "b"), tenant(1, ""), tenant(2, "a")} {
			check(t, put(t.Context(), store, other, "local-snapshot://s", 300<<10))
		}

		synctest.Wait()
		if len(fifth) != 0 {
			t.Errorf("the tenant's fifth save did not wait: %v", <-fifth)
		}
		check(t, finish())
		check(t, <-fifth)
	})
}

func TestEachQuotaBindsItsOwnScope(t *testing.T) {
	settings, _ := startRedis(t)
	for _, scheme := range []string{LocalScheme, RedisScheme} {
		store := openWith(t, settings, "snapshots_per_tenant: 100k, snapshots_per_user: 250k, snapshots: 300k")
		save := func(as policy.Principal, name string) error {
			return put(t.Context(), store, as, scheme+"://"+name, 60<<10)
		}

		check(t, save(tenant(1, "a"), "one"))
		wantQuota(t, save(tenant(1, "a"), "two"), "quotas.snapshots_per_tenant:")
		check(t, save(tenant(1, "b"), "one"))
		check(t, save(tenant(1, ""), "one"))
		check(t, save(tenant(1, ""), "two"))
		wantQuota(t, save(tenant(1, "c"), "one"), "quotas.snapshots_per_user:")
		if err := save(tenant(2, ""), "one"); scheme == LocalScheme {
			wantQuota(t, err, "quotas.snapshots,")
		} else {
			check(t, err)
		}
		check(t, save(tenant(1, "a"), "one")) // a replacement, at every cap
		check(t, store.Remove(t.Context(), tenant(1, "b"), scheme+"://one"))
		check(t, save(tenant(2, ""), "two"))

		if held := store.budget.Held(); held != 0 || len(store.ledger.claims)+store.slots.InUse() != 0 {
			t.Errorf("%d bytes, %v and %v are still held", held, store.ledger.claims, store.slots.InUse())
		}
	}
}

func TestSavesUnderWayCannotPassAQuotaTogether(t *testing.T) {
	for quota, other := range map[string]policy.Principal{
		"snapshots_per_tenant": tenant(1, "a"), "snapshots_per_user": tenant(1, "b"), "snapshots": tenant(2, ""),
	} {
		store := openWith(t, config.Redis{}, quota+": 3m")
		finish := trickle(t, store, tenant(1, "a"), "local-snapshot://slow", 2<<20)

		wantQuota(t, put(t.Context(), store, other, "local-snapshot://quick", 2<<20), "quotas."+quota)

		check(t, finish())
		if drafts, err := os.ReadDir(store.local.drafts()); err != nil || len(drafts) > 0 {
			t.Errorf("drafts left = %v, %v", drafts, err)
		}
	}
}

func TestSnapshotsThatFillAQuotaCanBeReplacedAtOnce(t *testing.T) {
	store := openWith(t, config.Redis{}, "snapshots: 2100k")
	check(t, put(t.Context(), store, caller(), "local-snapshot://a", 1<<20))
	check(t, put(t.Context(), store, caller(), "local-snapshot://b", 1<<20))
	finish := trickle(t, store, caller(), "local-snapshot://a", 1<<20)

	check(t, put(t.Context(), store, caller(), "local-snapshot://b", 1<<20))
	check(t, finish())
}

func TestATenantCannotUseUpItsUsersNumberOfSnapshots(t *testing.T) {
	store := openWith(t, config.Redis{}, "snapshots_per_user: 10g, snapshots_per_tenant: 1m")
	plant(t, store, nil)
	for i := range minPerTenant - 1 {
		check(t, os.WriteFile(filepath.Join(store.local.dir, "54321", "74", fmt.Sprint(i, suffix)), nil, 0o600))
	}

	wantQuota(t, put(t.Context(), store, caller(), "local-snapshot://new", 1), "100 snapshots")
	check(t, put(t.Context(), store, caller(), "local-snapshot://old", 1))
	check(t, put(t.Context(), store, caller().ForTenant("other"), "local-snapshot://new", 1))
}

func TestUnreadSnapshotsEndAtTheirTenantsBudget(t *testing.T) {
	store := openWith(t, config.Redis{}, "buffers_per_tenant: 32m")
	check(t, put(t.Context(), store, caller(), "local-snapshot://s", 1))
	for range 32 << 20 / readBytes {
		archive, err := store.Read(t.Context(), caller(), "local-snapshot://s")
		check(t, err)
		defer archive.Close()
	}

	_, err := store.Read(t.Context(), caller(), "local-snapshot://s")

	wantQuota(t, err, "buffers")
	wantQuota(t, put(t.Context(), store, caller(), "local-snapshot://s", 1), "buffers")
	check(t, put(t.Context(), store, caller().ForTenant("other"), "local-snapshot://s", 1))
}

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only ages the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestASaveAndAReadHoldNoMoreThanTheyReserve(t *testing.T) {
	const size = 8 << 20
	settings, _ := startRedis(t)
	for _, pointer := range []string{"local-snapshot://s", "redis-archive://s"} {
		store := openWith(t, settings, "")
		want := func(what string, held int64) {
			t.Logf("%s of %s: %d KiB, of %d reserved", what, pointer, held>>10, store.budget.Held()>>10)
			if held > store.budget.Held() {
				t.Error("that is too much")
			}
		}
		upload := noise(size)
		before := liveBytes()
		_, err := store.Save(t.Context(), caller(), pointer, from(io.MultiReader(bytes.NewReader(upload), atEnd(func() { want("a save", liveBytes()-before) }))))
		check(t, err)

		before = liveBytes()
		archive, err := store.Read(t.Context(), caller(), pointer)
		check(t, err)
		_, err = io.CopyN(io.Discard, archive, size)
		check(t, err)
		want("a read", liveBytes()-before)
		check(t, archive.Close())
		runtime.KeepAlive(upload)
	}
}

// atEnd is an empty stream that calls itself when it is read.
type atEnd func()

func (call atEnd) Read([]byte) (int, error) {
	call()
	return 0, io.EOF
}

// Earlier releases stored a hole as zeros.
func TestZerosInASnapshotNeedNoRoom(t *testing.T) {
	store := open(t, config.Redis{})
	content := append(make([]byte, 1<<20), "end"...)
	check(t, save(t, store, "local-snapshot://s", content))
	archive, err := store.Read(t.Context(), caller(), "local-snapshot://s")
	check(t, err)

	need, err := archive.DataBytes(t.Context())

	if err != nil || need != 3 || onlyFile(t, archive) != string(content) {
		t.Errorf("DataBytes() = %d, %v, or the content differs afterwards", need, err)
	}
}
