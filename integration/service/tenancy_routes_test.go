//go:build integration

package service_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func newScene(t *testing.T, owner party) *scene {
	const pointer = "local-snapshot://saved"
	c, ctx := owner.client(), t.Context()
	sandbox, err := c.Create(ctx, api.Spec{Name: "mine", Owner: "token", Labels: map[string]string{"note": private}})
	rig.Check(t, err)
	_, err = c.WriteFile(ctx, sandbox.ID, "file", "", strings.NewReader(private))
	rig.Check(t, err)
	process, err := c.StartProcess(ctx, sandbox.ID, api.ProcessSpec{Command: api.Command{Shell: "cat file -"}})
	rig.Check(t, err)
	snapshot, err := c.Snapshot(ctx, sandbox.ID, api.SnapshotSpec{Pointer: pointer})
	rig.Check(t, err)
	return &scene{owner, map[string]string{
		"id": sandbox.ID, "sandbox_id": sandbox.ID, "name": sandbox.Name, "process_id": process.ID, "port": "8000",
		"pointer": pointer, "digest": snapshot.Digest,
	}}
}

// describe returns all of the owner's that a stranger's request might have changed.
func (s *scene) describe(t *testing.T) string {
	c, ctx, id := s.owner.client(), t.Context(), s.things["sandbox_id"]
	sandbox, err := c.Get(ctx, id)
	rig.Check(t, err)
	sandbox.Usage = nil
	processes, err := c.Processes(ctx, id)
	rig.Check(t, err)
	files, err := c.ReadDir(ctx, id, ".")
	rig.Check(t, err)
	snapshots, err := c.Snapshots(ctx, client.SnapshotOptions{})
	rig.Check(t, err)
	var own []api.Snapshot
	for _, snapshot := range snapshots {
		if snapshot.Tenant == s.owner.tenant {
			own = append(own, snapshot)
		}
	}
	text, err := json.Marshal([]any{sandbox, processes, files, own})
	rig.Check(t, err)
	return string(text)
}

var emptyTar = strings.Repeat("\x00", 1024)

// savesItsOwn shows that a stranger who uses the owner's pointer gets a snapshot of their own.
func savesItsOwn(t *testing.T, s *scene, by party) {
	saved, err := by.client().WriteSnapshot(t.Context(), s.things["pointer"], strings.NewReader(emptyTar))
	if rig.Check(t, err); saved.Tenant != by.tenant {
		t.Errorf("the snapshot of the tenant %q was saved for %q", by.tenant, saved.Tenant)
	}
	rig.Check(t, by.client().DeleteSnapshot(t.Context(), saved.Pointer, client.SnapshotOptions{}))
}

func forAdminsOnly(method string) routeCase {
	return routeCase{check: func(t *testing.T, _ *scene, by party) {
		if status, code, reply := by.send(t, method, "/v1/drain", ""); code != api.CodeForbidden {
			t.Errorf("%s /v1/drain = %d %s", method, status, reply)
		}
	}}
}

func hidden(query, body string) routeCase {
	return routeCase{query: query, body: body, refused: api.CodeNotFound}
}

const (
	sandboxPath = "/v1/sandboxes/{id}"
	processPath = sandboxPath + "/processes/{process_id}"
)

var _ = cover(map[string]routeCase{
	"POST /v1/run":       {body: `{"shell": "cat file", "sandbox": {"snapshot": "{pointer}"}}`, refused: api.CodeSnapshotNotFound},
	"POST /v1/sandboxes": {body: `{"snapshot": "{pointer}"}`, refused: api.CodeSnapshotNotFound},
	"GET /v1/sandboxes":  {query: "all=true", lists: "{sandbox_id}"},

	"GET " + sandboxPath:                  hidden("", ""),
	"PATCH " + sandboxPath:                hidden("", `{"ttl_seconds": 999}`),
	"DELETE " + sandboxPath:               {refused: api.CodeNotFound, destroys: true},
	"POST " + sandboxPath + "/exec":       hidden("", `{"shell": "touch ran"}`),
	"POST " + sandboxPath + "/claim":      hidden("", `{"owner": "token", "claimant": "me"}`),
	"POST " + sandboxPath + "/release":    hidden("", `{"claimant": "me"}`),
	"GET " + sandboxPath + "/attestation": hidden("", ""),

	"POST " + sandboxPath + "/processes":   hidden("", `{"shell": "true"}`),
	"GET " + sandboxPath + "/processes":    hidden("", ""),
	"GET " + processPath:                   hidden("", ""),
	"DELETE " + processPath:                hidden("", ""),
	"GET " + processPath + "/output":       hidden("follow=false", ""),
	"GET " + processPath + "/terminal":     hidden("", ""),
	"POST " + processPath + "/signal":      hidden("", `{"signal": "SIGKILL"}`),
	"PUT " + processPath + "/stdin":        hidden("", "text"),
	"POST " + processPath + "/stdin":       hidden("", `{"close": true}`),
	"GET " + sandboxPath + "/ports/{port}": hidden("", ""),

	"GET " + sandboxPath + "/files":    hidden("path=file", ""),
	"PUT " + sandboxPath + "/files":    hidden("path=file", "overwritten"),
	"DELETE " + sandboxPath + "/files": hidden("path=file", ""),
	"GET " + sandboxPath + "/stat":     hidden("path=file", ""),
	"GET " + sandboxPath + "/list":     hidden("", ""),
	"GET " + sandboxPath + "/glob":     hidden("pattern=*", ""),
	"GET " + sandboxPath + "/archive":  hidden("", ""),
	"PUT " + sandboxPath + "/archive":  hidden("path=unpacked", emptyTar),

	"POST " + sandboxPath + "/snapshots": hidden("", `{"pointer": "local-snapshot://copy"}`),
	"GET /v1/snapshots":                  {lists: "{digest}"},
	"DELETE /v1/snapshots":               {query: "pointer={pointer}", refused: api.CodeSnapshotNotFound, destroys: true},
	"GET /v1/snapshots/content":          {query: "pointer={pointer}", refused: api.CodeSnapshotNotFound},
	"PUT /v1/snapshots/content":          {check: savesItsOwn},

	"GET /v1/events":    {lists: "{sandbox_id}"},
	"POST /v1/drain":    forAdminsOnly("POST"),
	"DELETE /v1/drain":  forAdminsOnly("DELETE"),
	"GET /v1/info":      {shared: true},
	"GET /v1/health":    {shared: true},
	"GET /metrics":      {shared: true},
	"GET /openapi.json": {shared: true},
})
