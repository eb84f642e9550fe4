package snapshots

import (
	"archive/tar"
	"bytes"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// caller has a uid with no account, so that its name is the same on every host.
func caller() policy.Principal { return policy.User(54321).ForTenant("t") }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, settings config.Redis) *Store {
	t.Helper()
	store, err := Open(t.TempDir(), func() *config.Config {
		return &config.Config{Redis: settings, Quotas: config.Quotas{Snapshots: fair.Limits{User: 100 << 10, Tenant: 100 << 10}}}
	}, fair.NewBudget(func() fair.Limits { return fair.Limits{All: 8 << 30, User: 2 << 30, Tenant: 1 << 30} }))
	check(t, err)
	return store
}

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name))
	check(t, err)
	return content
}

// plant puts a file where version 1 keeps the caller's local-snapshot://old.
func plant(t *testing.T, store *Store, content []byte) {
	t.Helper()
	dir := filepath.Join(store.local.dir, "54321", "74")
	check(t, errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "old.tar.zst"), content, 0o600)))
}

func onlyFile(t *testing.T, archive *Archive) string {
	t.Helper()
	defer archive.Close()
	in := tar.NewReader(archive)
	_, err := in.Next()
	check(t, err)
	content, err := io.ReadAll(in)
	check(t, err)
	return string(content)
}

func save(t *testing.T, store *Store, pointer string, content []byte) error {
	var archive bytes.Buffer
	out := tar.NewWriter(&archive)
	_ = out.WriteHeader(&tar.Header{Name: "file", Size: int64(len(content))})
	_, _ = out.Write(content)
	_ = out.Close()
	_, err := store.Save(t.Context(), caller(), pointer, func() (io.Reader, func() []string, error) {
		return &archive, func() []string { return nil }, nil
	})
	return err
}

// wantFixture holds a store to what testdata has. Never change those files: every release must open them.
func wantFixture(t *testing.T, store *Store, scheme string) {
	t.Helper()
	archive, err := store.Read(t.Context(), caller(), scheme+"://old")
	check(t, err)
	if content := onlyFile(t, archive); content != "hello\n" || archive.ContentBytes != 6 {
		t.Errorf("the snapshot holds %q, and counts %d bytes", content, archive.ContentBytes)
	}
	listed := listAll(t, store, caller(), Query{Scheme: scheme, Limit: 10})
	if len(listed) != 1 || listed[0].Pointer != scheme+"://old" || listed[0].CreatedAt.Year() != 2026 || !slices.Equal(listed[0].Skipped, []string{"fifo"}) {
		t.Errorf("List() = %+v", listed)
	}
}

func TestLocalFormatOfVersion1StillOpens(t *testing.T) {
	store := open(t, config.Redis{})
	plant(t, store, fixture(t, "v1.tar.zst"))
	wantFixture(t, store, LocalScheme)
}

// startRedis returns a server's settings, and a client of it.
func startRedis(t *testing.T) (config.Redis, *redis.Client) {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		t.Skip("needs redis-server")
	}
	dir, err := os.MkdirTemp("", "redis") // short enough for a socket
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "sock")
	server := exec.Command("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir)
	check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	direct := redis.NewClient(&redis.Options{Network: "unix", Addr: socket})
	t.Cleanup(func() { _ = direct.Close() })
	for deadline := time.Now().Add(time.Minute); direct.Ping(t.Context()).Err() != nil && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	return config.Redis{URL: "unix://" + socket, Prefix: "p", TTL: time.Hour}, direct
}

func TestRedisFormatOfVersion1StillOpens(t *testing.T) {
	settings, direct := startRedis(t)
	check(t, direct.HSet(t.Context(), "p:index:#54321", "old/t", fixture(t, "v1-redis-entry.json")).Err())
	for line := range strings.FieldsSeq(string(fixture(t, "v1-redis-chunks.hex"))) {
		chunk, err := hex.DecodeString(line)
		check(t, errors.Join(err, direct.RPush(t.Context(), "p:chunks:#54321:LIST", chunk).Err()))
	}
	wantFixture(t, open(t, settings), RedisScheme)
}

func TestDamagedOrNewerSnapshotIsRefusedAndCanStillBeDeleted(t *testing.T) {
	whole := fixture(t, "v1.tar.zst")
	for name, c := range map[string]struct {
		content []byte
		word    string
	}{
		"empty":      {nil, "corrupt"},
		"cut":        {whole[:len(whole)/2], "corrupt"},
		"altered":    {slices.Concat(whole[:20], []byte{^whole[20]}, whole[21:]), "corrupt"},
		"no version": {bytes.Replace(whole, []byte(`"version":1`), []byte(`"version":0`), 1), "corrupt"},
		"newer":      {bytes.Replace(whole, []byte(`"version":1`), []byte(`"version":2`), 1), "upgrade"},
	} {
		store := open(t, config.Redis{})
		plant(t, store, c.content)
		if _, err := store.Read(t.Context(), caller(), "local-snapshot://old"); api.CodeOf(err) != api.CodeInvalidArchive || !strings.Contains(err.Error(), c.word) {
			t.Errorf("%s: Read() = %v, want invalid_archive and %q", name, err, c.word)
		}
		listed := listAll(t, store, caller(), Query{Limit: 10})
		if len(listed) != 1 {
			t.Fatalf("%s: List() = %+v", name, listed)
		}
		check(t, store.Remove(t.Context(), caller(), listed[0].Pointer))
	}
}

func TestRestoreThatHasBegunOutlivesAReplacement(t *testing.T) {
	store := open(t, config.Redis{})
	check(t, save(t, store, "local-snapshot://s", []byte("old")))
	begun, err := store.Read(t.Context(), caller(), "local-snapshot://s")
	check(t, errors.Join(err, save(t, store, "local-snapshot://s", []byte("new"))))
	later, err := store.Read(t.Context(), caller(), "local-snapshot://s")
	check(t, err)
	if got := onlyFile(t, begun) + " " + onlyFile(t, later); got != "old new" {
		t.Errorf("the two readers got %q", got)
	}
}
