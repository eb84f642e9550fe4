//go:build integration

package promises_test

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const (
	stateFile       = "state.tar.gz"
	stateConfigFile = "state.yaml"
	answersFile     = "answers.jsonl"
)

// question is a GET of something that a state directory holds.
type question struct {
	Target string `json:"target"`
	Tenant string `json:"tenant,omitempty"`
	// RootOnly marks one that goes by a name or a tenant, which are each user's own.
	// Root wrote the state. The daemon's own user is an admin, and can ask all the others.
	RootOnly bool `json:"root_only,omitempty"`
	// Bytes marks one whose answer is not JSON.
	Bytes bool `json:"bytes,omitempty"`
}

// answer is what a daemon said to a question.
type answer struct {
	question
	Status int `json:"status"`
	// Body has each value of a reply in JSON, or else the reply's digest.
	Body any `json:"body"`
}

func (q question) ask(t *testing.T, d *rig.Daemon) answer {
	var header []string
	if q.Tenant != "" {
		header = []string{api.TenantHeader, q.Tenant}
	}
	status, text := d.Raw("GET", q.Target, "", header...)
	if q.Bytes {
		return answer{q, status, fmt.Sprintf("%d bytes, sha256:%x", len(text), sha256.Sum256([]byte(text)))}
	}
	return answer{q, status, decodeLines[any](t, text)}
}

func TestAStateDirectoryOpensWhole(t *testing.T) {
	eachRelease(t, recordState, func(t *testing.T, r release) {
		answers := decodeLines[answer](t, r.read(t, answersFile))
		d := openState(t, r)
		wantAnswers(t, d, answers)

		// Once more, since a migration's result must open too.
		d.Stop()
		d.Launch()
		wantAnswers(t, d, answers)

		box := d.Box(api.Spec{})
		created := d.Logged(api.EventSandboxCreated)
		if len(created) < 2 || created[len(created)-1].SandboxID != box.ID {
			t.Errorf("the events of creation are %+v, want the old ones and then that of %s", created, box.ID)
		}
	})
}

func wantAnswers(t *testing.T, d *rig.Daemon, answers []answer) {
	for _, old := range answers {
		if old.RootOnly && os.Geteuid() != 0 {
			continue
		}
		today := old.ask(t, d)
		if today.Status != old.Status {
			t.Errorf("%+v: status = %d, want %d", old.question, today.Status, old.Status)
			continue
		}
		for _, loss := range losses("body", old.Body, today.Body) {
			t.Errorf("%+v: %s", old.question, loss)
		}
	}
}

// losses says where today differs from old, other than by more fields in an object.
func losses(where string, old, today any) []string {
	var found []string
	switch old := old.(type) {
	case map[string]any:
		fields, _ := today.(map[string]any)
		if fields == nil {
			return []string{fmt.Sprintf("%s = %v, want an object", where, today)}
		}
		for name, value := range old {
			kept, has := fields[name]
			if !has {
				found = append(found, where+"."+name+" is gone")
				continue
			}
			found = append(found, losses(where+"."+name, value, kept)...)
		}
	case []any:
		items, isList := today.([]any)
		if !isList || len(items) != len(old) {
			return []string{fmt.Sprintf("%s = %.300s, want a list of %d", where, fmt.Sprint(today), len(old))}
		}
		for i := range old {
			found = append(found, losses(fmt.Sprintf("%s[%d]", where, i), old[i], items[i])...)
		}
	default:
		if old != today {
			return []string{fmt.Sprintf("%s = %v, want %v", where, today, old)}
		}
	}
	return found
}

// openState starts a daemon on a copy of a release's state directory.
func openState(t *testing.T, r release) *rig.Daemon {
	dir := filepath.Join(rig.Dir(t), "state")
	rig.Check(t, os.Mkdir(dir, 0o700))
	rig.Output(t, exec.Command("tar", "--extract", "--no-same-owner", "--file", r.path(stateFile), "--directory", dir))
	instance := renewInstance(t, filepath.Join(dir, "registry.db"))
	d := rig.Start(t, rig.Options{Config: r.read(t, stateConfigFile), StateDir: dir})
	if d.Instance != instance {
		t.Fatalf("instance = %s, want the stored %s", d.Instance, instance)
	}
	return d
}

// renewInstance gives a registry an id of its own. Two daemons with one id would remove each other's containers.
func renewInstance(t *testing.T, registry string) string {
	instance := strings.ToLower(rand.Text()[:12])
	db, err := bolt.Open(registry, 0o600, nil)
	rig.Check(t, err)
	rig.Check(t, db.Update(func(tx *bolt.Tx) error {
		return tx.Bucket([]byte("meta")).Put([]byte("instance"), []byte(instance))
	}))
	rig.Check(t, db.Close())
	return instance
}
