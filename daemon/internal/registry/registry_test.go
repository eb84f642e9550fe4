package registry

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/store/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Registry {
	t.Helper()
	r, err := Open(path)
	check(t, err)
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func fresh(t *testing.T) string { return filepath.Join(t.TempDir(), "registry.db") }

func record(id string, second int64, state api.State) Record {
	return Record{
		Sandbox:     api.Sandbox{ID: id, Name: "build", UID: 1000, Tenant: "ann", State: state, CreatedAt: time.Unix(second, 0).UTC()},
		Attestation: &api.Attestation{Passed: true},
	}
}

func scan(t *testing.T, r *Registry, after string) (found []string) {
	t.Helper()
	check(t, r.Scan(after, func(sandbox api.Sandbox) bool {
		found = append(found, sandbox.ID+" "+string(sandbox.State))
		return true
	}))
	return found
}

func wantScan(t *testing.T, r *Registry, want ...string) {
	t.Helper()
	if got := scan(t, r, ""); !slices.Equal(got, want) {
		t.Errorf("sandboxes = %q, want %q", got, want)
	}
}

func wantNamed(t *testing.T, r *Registry, id string) {
	t.Helper()
	if found, err := r.Find(policy.Owner{UID: 1000, Tenant: "ann"}, "build"); err != nil || found == nil || found.Sandbox.ID != id {
		t.Errorf("the name finds %+v, %v; want %s", found, err, id)
	}
}

// Version 1 is on users' disks. Never change this fixture.
func TestAVersion1RegistryIsReadAndContinued(t *testing.T) {
	r := open(t, storetest.Write(t, map[string]map[string]string{
		"meta": {"version": "1", "instance": "abcdefghijkl"},
		"sandboxes": {
			"000000003b9aca00.sb-1": `{"id":"sb-1","name":"build","state":"gone","uid":1000,"tenant":"ann","profile":"default","image":"sandboxd/base",` +
				`"container_id":"c1","labels":{"a":"b"},"workdir":"/workspace","limits":{"memory_bytes":1073741824,"cpus":1,"pids":256},` +
				`"network":{"mode":"none"},"policy_hash":"sha256:1","created_at":"1970-01-01T00:00:01Z","expires_at":"1970-01-01T01:00:01Z",` +
				`"claimant":"me","end_reason":"deleted","cleanup":{"status":"succeeded","processes_ended":true,"container_removed":true,"reason":""}}`,
			"0000000077359400.sb-2": `{"id":"sb-2","state":"running","created_at":"1970-01-01T00:00:02Z"}`,
		},
		"attestations": {"sb-1": `{"passed":true,"policy_hash":"sha256:1","policy":{"version":1},"checks":[{"name":"uid","passed":true}]}`},
		"keys":         {"sb-1": "000000003b9aca00.sb-1", "sb-2": "0000000077359400.sb-2"},
		"names":        {"1000\x00ann\x00build": "sb-1"},
		"unfinished":   {"0000000077359400.sb-2": ""},
		"ended":        {"00000000b2d05e00.sb-1": ""},
	}))

	want := &Record{api.Sandbox{
		ID: "sb-1", Name: "build", State: api.StateGone, UID: 1000, Tenant: "ann", Profile: "default", Image: "sandboxd/base",
		ContainerID: "c1", Labels: map[string]string{"a": "b"}, Workdir: "/workspace", Limits: api.Limits{MemoryBytes: 1 << 30, CPUs: 1, Pids: 256},
		Network: api.Network{Mode: api.NetworkNone}, PolicyHash: "sha256:1", CreatedAt: time.Unix(1, 0).UTC(), ExpiresAt: time.Unix(3601, 0).UTC(),
		Claimant: "me", EndReason: api.EndDeleted, Cleanup: &api.Cleanup{Status: api.CleanupSucceeded, ProcessesEnded: true, ContainerRemoved: true},
	}, &api.Attestation{Passed: true, PolicyHash: "sha256:1", Policy: api.Policy{Version: 1}, Checks: []api.Check{{Name: "uid", Passed: true}}}}
	if got, err := r.Find(policy.Owner{UID: 1000, Tenant: "ann"}, "build"); err != nil || !reflect.DeepEqual(got, want) || r.Instance() != "abcdefghijkl" {
		t.Errorf("Find() = %+v, %v in the instance %s", got, err, r.Instance())
	}
	if left, err := r.Unfinished(); err != nil || len(left) != 1 || left[0].Sandbox.ID != "sb-2" {
		t.Errorf("Unfinished() = %+v, %v", left, err)
	}
	r.Put(record("sb-2", 2, api.StateGone))
	wantScan(t, r, "sb-1 gone", "sb-2 gone")
	check(t, r.Prune(time.Unix(4, 0)))
	wantScan(t, r, "sb-2 gone")
}

func TestALaterVersionIsRefused(t *testing.T) {
	_, err := Open(storetest.Write(t, map[string]map[string]string{"meta": {"version": "2"}}))
	if err == nil || !strings.Contains(err.Error(), "upgrade sandboxd") {
		t.Errorf("Open() = %v", err)
	}
}

func TestTheInstanceAndWhatIsUnfinishedOutliveARestart(t *testing.T) {
	path := fresh(t)
	first := open(t, path)
	first.Put(record("b", 2, api.StateStopping))
	first.Put(record("a", 1, api.StateRunning))
	check(t, first.Flush())
	first.Put(record("a", 1, api.StateGone))
	check(t, first.Close())

	r := open(t, path)

	if left, err := r.Unfinished(); err != nil || !reflect.DeepEqual(left, []Record{record("b", 2, api.StateStopping)}) {
		t.Errorf("Unfinished() = %+v, %v", left, err)
	}
	if other := open(t, fresh(t)); r.Instance() != first.Instance() || r.Instance() == other.Instance() {
		t.Errorf("the instance went from %s to %s, and another's is %s", first.Instance(), r.Instance(), other.Instance())
	}
	if got := scan(t, r, Key(record("a", 1, "").Sandbox)); !slices.Equal(got, []string{"b stopping"}) {
		t.Errorf("after a come %q", got)
	}
}

func TestANameMeansItsOwnersNewestSandboxWhicheverEndsLast(t *testing.T) {
	r := open(t, fresh(t))
	r.Put(record("new", 2, api.StateGone))
	check(t, r.Flush())
	r.Put(record("old", 1, api.StateGone))

	wantNamed(t, r, "new")
	for uid, tenant := range map[uint32]string{1000: "", 1001: "ann"} {
		if found, err := r.Find(policy.Owner{UID: uid, Tenant: tenant}, "build"); found != nil || err != nil {
			t.Errorf("uid %d and tenant %q find %+v, %v", uid, tenant, found, err)
		}
	}
}

func TestPruningLeavesNoTraceOfWhatEndedAndKeepsWhatLives(t *testing.T) {
	r := open(t, fresh(t))
	r.Put(record("old", 1, api.StateGone))
	r.Put(record("live", 2, api.StateRunning))
	check(t, r.Flush())

	check(t, r.Prune(time.Now().Add(-time.Hour)))
	wantScan(t, r, "old gone", "live running")
	check(t, r.Prune(time.Now()))
	wantScan(t, r, "live running")
	wantNamed(t, r, "live")

	r.Put(record("live", 2, api.StateGone))
	check(t, r.Flush())
	check(t, r.Prune(time.Now()))
	check(t, r.db.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
			if key, _ := bucket.Cursor().First(); key != nil && string(name) != "meta" {
				t.Errorf("%s still holds %q", name, key)
			}
			return nil
		})
	}))
}

func TestReadsStayTrueWhileTheDiskTakesNoWrites(t *testing.T) {
	path := fresh(t)
	r := open(t, path)
	r.Put(record("a", 1, api.StateRunning))
	check(t, r.Close())
	var err error
	r.db, err = bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true})
	check(t, err)

	r.Put(record("a", 1, api.StateGone))
	r.Put(record("b", 2, api.StateGone))
	r.Put(record("forgotten", 3, api.StateCreating))
	r.Forget("forgotten")

	if err := r.Flush(); api.CodeOf(err) != api.CodeStoreUnavailable {
		t.Errorf("Flush() = %v", err)
	}
	wantScan(t, r, "a gone", "b gone")
	wantNamed(t, r, "b")
}
