//go:build integration

package workspace_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	local  = "local-snapshot://"
	remote = "redis-archive://"
)

// store is a redis-server of the test's own.
type store struct {
	*redis.Client
	server *exec.Cmd
	socket string
}

func startRedis(t *testing.T) store {
	t.Helper()
	rig.NeedTool(t, "redis-server")
	dir := rig.Dir(t)
	socket := filepath.Join(dir, "redis")
	s := store{redis.NewClient(&redis.Options{Network: "unix", Addr: socket}),
		exec.Command("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--dir", dir), socket}
	rig.Background(t, s.server)
	t.Cleanup(func() { _ = s.Close() })
	rig.Eventually(t, "Redis answers", func() bool {
		_, err := os.Stat(socket)
		return err == nil && s.Ping(t.Context()).Err() == nil
	})
	return s
}

func (s store) options(ttl, more string) rig.Options {
	return rig.Options{Config: fmt.Sprintf("profiles: {default: {pool: 0}}\nsnapshots: {redis: 'unix://%s', redis_ttl: %s}\n%s", s.socket, ttl, more)}
}

func (s store) chunkLists(t *testing.T) []string {
	return s.Keys(t.Context(), "sandboxd:chunks:*").Val()
}

func trySave(t *testing.T, c *rig.Caller, pointer, archive string) error {
	_, err := c.WriteSnapshot(t.Context(), pointer, strings.NewReader(archive))
	return err
}

func wantSaved(t *testing.T, c *rig.Caller, pointer, archive string) {
	t.Helper()
	if status, got := c.Raw("GET", "/v1/snapshots/content?pointer="+pointer, ""); status != 200 || got != archive {
		t.Errorf("%s = %d %.200q, want the %d bytes that were saved", pointer, status, got, len(archive))
	}
}

func pointers(t *testing.T, c *client.Client) (found []string) {
	t.Helper()
	all, err := c.Snapshots(t.Context(), client.SnapshotOptions{})
	rig.Check(t, err)
	for _, snapshot := range all {
		found = append(found, snapshot.Pointer)
	}
	return found
}

func TestRepositoryIsValidatedInACleanRoom(t *testing.T) {
	t.Parallel()
	shared, source := startRedis(t), repository(t)
	first, second := rig.Start(t, shared.options("1h", "")), rig.Start(t, shared.options("1h", ""))
	box := first.Box(api.Spec{})
	_, err := first.Upload(t.Context(), box.ID, source, ".")
	rig.Check(t, err)
	before := box.Out(survey)
	for _, pointer := range []string{local + "work", remote + "work"} {
		_, err = first.Snapshot(t.Context(), box.ID, api.SnapshotSpec{Pointer: pointer})
		rig.Check(t, err)
	}
	box.Want(survey, before)
	_, err = first.SnapshotDir(t.Context(), local+"host", source)
	rig.Check(t, err)
	_, err = first.Delete(t.Context(), box.ID)
	rig.Check(t, err)
	first.Stop()
	first.Launch()

	for pointer, d := range map[string]*rig.Daemon{local + "work": first, local + "host": first, remote + "work": second} {
		run := func(script string) api.Result {
			result, err := d.Run(t.Context(), api.Run{Sandbox: api.Spec{Snapshot: pointer}, Command: api.Command{Shell: script}})
			rig.Check(t, err)
			return result
		}
		failed := run("echo 3 >v2/n; python3 -m unittest")
		rig.WantExit(t, failed, 1)
		rig.WantText(t, failed.Stderr, "FAILED (failures=1)")
		passed := run("python3 -m unittest && git status --porcelain && git fsck")
		rig.WantExit(t, passed, 0)
		rig.WantText(t, passed.Stderr, "Ran 1 test")
		want(t, "git status", passed.Stdout, "")
	}
	want(t, "the second daemon's snapshots", pointers(t, second.Client), []string{remote + "work"})
}

func TestSnapshotKeepsAVirtualEnvironmentAndHardLinks(t *testing.T) {
	t.Parallel()
	b := newBench(t, api.Spec{})
	b.box.Out("python3 -m venv --without-pip v; echo 1 >one; ln one two; mkfifo q; mkdir empty sub; touch sub/x; chmod 555 sub")
	b.wantRaw("POST", b.route("/snapshots"), `{"pointer": "local-snapshot://venv"}`, 201, `"skipped":["q"]`, `"digest":"sha256:`)
	b.Box(api.Spec{Snapshot: local + "venv"}).Want(
		"v/bin/python -c 'import sys; print(sys.prefix)' && test one -ef two && test -d empty && stat -c %a sub", "/workspace/v\n555")

	b.wantRaw("POST", b.route("/snapshots"), `{"pointer": "local-snapshot://venv", "path": "missing"}`, 404, "file_not_found")
	b.wantRaw("POST", b.route("/snapshots"), `{"pointer": "local-snapshot://venv", "path": "sub"}`, 201)
	b.Box(api.Spec{Snapshot: local + "venv", Workdir: "deep/er"}).Want("find $PWD", "/workspace/deep/er\n/workspace/deep/er/x")
	b.wantRaw("PUT", "/v1/snapshots/content?pointer=local-snapshot://q", onHost(t, t.TempDir(), "mkfifo q; tar -cz q"), 201, `"skipped":["q"]`)
	b.wantRaw("GET", "/v1/snapshots?limit=1", "", 200, "local-snapshot://q", "next_cursor")
	b.wantRaw("GET", "/v1/snapshots?scheme=redis-archive", "", 400, "snapshots.redis")
}

func TestEachBadSnapshotHasItsOwnErrorAndLeavesNoSandbox(t *testing.T) {
	t.Parallel()
	shared := startRedis(t)
	d := rig.Start(t, shared.options("1h", ""))
	refused := func(pointer string, code api.Code, words ...string) {
		t.Helper()
		spec := api.Spec{Snapshot: pointer, Limits: api.Limits{WorkspaceBytes: 4 << 20}}
		_, err := d.Create(t.Context(), spec)
		rig.WantError(t, err, code, words...)
		_, err = d.Run(t.Context(), api.Run{Sandbox: spec, Command: api.Command{Shell: "true"}})
		rig.WantError(t, err, code, words...)
	}
	refused("s3://bucket", api.CodeInvalidRequest, "unknown snapshot scheme")
	refused(local+"../x", api.CodeInvalidPath, "../x")

	rig.Check(t, trySave(t, d.Caller, local+"corrupt", tarOf(t, "a", noiseText(9999))))
	onHost(t, d.StateDir, "printf XXXX | dd of=$(ls snapshots/*/corrupt.tar.zst) bs=1 seek=5000 conv=notrunc")
	rig.Check(t, trySave(t, d.Caller, remote+"corrupt", tarOf(t, "a", "x")))
	rig.Check(t, shared.LSet(t.Context(), shared.chunkLists(t)[0], 0, "XXXX").Err())
	for _, scheme := range []string{local, remote} {
		refused(scheme+"missing", api.CodeSnapshotNotFound, scheme+"missing")
		refused(scheme+"corrupt", api.CodeInvalidArchive, "corrupt")
		rig.Check(t, trySave(t, d.Caller, scheme+"large", tarOf(t, "a", strings.Repeat("x", 5<<20))))
		refused(scheme+"large", api.CodeTooLarge, "workspace_bytes")
	}
	// Few bytes, but each file takes a page.
	rig.Check(t, trySave(t, d.Caller, local+"many", onHost(t, t.TempDir(), "seq 1100 | split -l 1 -a 3; tar -c .")))
	refused(local+"many", api.CodeNoSpace)

	rig.Check(t, shared.server.Process.Kill())
	_ = shared.server.Wait()
	refused(remote+"large", api.CodeStoreUnavailable, "Redis")
	rig.WantError(t, trySave(t, d.Caller, remote+"new", tarOf(t)), api.CodeStoreUnavailable)

	live, err := d.List(t.Context(), client.ListOptions{})
	rig.Check(t, err)
	want(t, "live sandboxes", len(live), 0)
	d.AwaitNoContainers()
}

func TestInterruptedSaveLeavesThePreviousSnapshotWhole(t *testing.T) {
	t.Parallel()
	shared := startRedis(t)
	d := rig.Start(t, shared.options("1h", ""))
	old, next := tarOf(t, "a", "old"), tarOf(t, "a", noiseText(12<<20))
	for pointer, drafts := range map[string]func() int{
		local + "s":  func() int { return len(strings.Fields(onHost(t, d.StateDir, "ls snapshots/drafts"))) },
		remote + "s": func() int { return len(shared.chunkLists(t)) - 1 },
	} {
		rig.Check(t, trySave(t, d.Caller, pointer, old))
		for _, kill := range []bool{false, true} {
			hangUp := halfSent(t, next, func(archive io.Reader) error {
				_, err := d.WriteSnapshot(t.Context(), pointer, archive)
				return err
			})
			rig.Eventually(t, "the save is under way", func() bool { return drafts() == 1 })
			wantSaved(t, d.Caller, pointer, old)
			if kill {
				d.Kill()
				d.Launch()
			}
			if hangUp() == nil {
				t.Error("the cut save succeeded")
			}
			if !kill || pointer == local+"s" {
				rig.Eventually(t, "the draft is gone", func() bool { return drafts() == 0 })
			}
			wantSaved(t, d.Caller, pointer, old)
		}
		rig.WantError(t, trySave(t, d.Caller, pointer, tarOf(t, "a", "x", "b", "y")[:1024]), api.CodeInvalidArchive)
		wantSaved(t, d.Caller, pointer, old)
		rig.Check(t, trySave(t, d.Caller, pointer, next))
		wantSaved(t, d.Caller, pointer, next)
	}
	for _, key := range shared.Keys(t.Context(), "*").Val() {
		if shared.TTL(t.Context(), key).Val() <= 0 {
			t.Errorf("the key %s would never expire", key)
		}
	}
}

func TestSnapshotsCountAgainstAQuota(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, startRedis(t).options("1h", "quotas: {snapshots_per_user: 1MiB}"))
	archive := tarOf(t, "a", noiseText(600<<10))
	for _, scheme := range []string{local, remote} {
		rig.Check(t, trySave(t, d.Caller, scheme+"one", archive))
		rig.Check(t, trySave(t, d.Caller, scheme+"one", archive))
		rig.WantError(t, trySave(t, d.Caller, scheme+"two", archive), api.CodeQuotaExceeded, "snapshots_per_user")
		rig.WantError(t, trySave(t, d.Caller, scheme+"one", tarOf(t, "a", noiseText(2<<20))), api.CodeQuotaExceeded)
		wantSaved(t, d.Caller, scheme+"one", archive)
		rig.Check(t, d.DeleteSnapshot(t.Context(), scheme+"one", client.SnapshotOptions{}))
		rig.WantError(t, d.DeleteSnapshot(t.Context(), scheme+"one", client.SnapshotOptions{}), api.CodeSnapshotNotFound)
		rig.Check(t, trySave(t, d.Caller, scheme+"two", archive))
	}
	want(t, "the snapshots", pointers(t, d.Client), []string{local + "two", remote + "two"})
}

func TestRedisSnapshotExpires(t *testing.T) {
	t.Parallel()
	shared := startRedis(t)
	d := rig.Start(t, shared.options("1h", ""))
	rig.Check(t, trySave(t, d.Caller, remote+"lasting", tarOf(t)))
	want(t, "the reload", d.Reload(shared.options("1s", "").Config), true)
	rig.Check(t, trySave(t, d.Caller, remote+"brief", tarOf(t)))
	rig.Check(t, trySave(t, d.Caller, remote+"deleted", tarOf(t)))
	rig.Eventually(t, "the chunks have expired", func() bool { return len(shared.chunkLists(t)) == 1 })
	_, err := d.Create(t.Context(), api.Spec{Snapshot: remote + "brief"})
	rig.WantError(t, err, api.CodeSnapshotNotFound, "expired")
	rig.WantError(t, d.DeleteSnapshot(t.Context(), remote+"deleted", client.SnapshotOptions{}), api.CodeSnapshotNotFound)
	want(t, "the snapshots", pointers(t, d.Client), []string{remote + "lasting"})
}

func TestSnapshotsBelongToTheirUserAndTenant(t *testing.T) {
	t.Parallel()
	shared := startRedis(t)
	d := rig.Start(t, shared.options("1h", ""))
	nobody, other := d.As(65534, 65534), d.As(54321, 54321)
	for _, pointer := range []string{local + "s", remote + "s"} {
		rig.Check(t, trySave(t, nobody, pointer, tarOf(t, "a", "mine")))
		for _, stranger := range []*client.Client{other.Client, nobody.WithTenant("t")} {
			_, err := stranger.ReadSnapshot(t.Context(), pointer)
			rig.WantError(t, err, api.CodeSnapshotNotFound)
			want(t, "a stranger's listing", pointers(t, stranger), nil)
			_, err = stranger.WriteSnapshot(t.Context(), pointer, strings.NewReader(tarOf(t)))
			rig.Check(t, err)
			rig.Check(t, stranger.DeleteSnapshot(t.Context(), pointer, client.SnapshotOptions{}))
		}
		rig.WantError(t, other.DeleteSnapshot(t.Context(), pointer, client.SnapshotOptions{User: "nobody"}), api.CodeForbidden)
		wantSaved(t, nobody, pointer, tarOf(t, "a", "mine"))
		want(t, "root's listing", pointers(t, d.Client), []string{pointer})
		if pointer == remote+"s" {
			want(t, "the indexes", shared.Keys(t.Context(), "*:index:*").Val(), []string{"sandboxd:index:nobody"})
		}
		rig.Check(t, d.DeleteSnapshot(t.Context(), pointer, client.SnapshotOptions{User: "nobody"}))
	}
}
