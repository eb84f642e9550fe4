//go:build integration

package service_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func prepareJob(t *testing.T, s *scene) {
	c := s.owner.client()
	job, err := c.SubmitJob(t.Context(), api.JobSpec{Kind: "note", Name: s.things["name"], Labels: map[string]string{"note": private}})
	rig.Check(t, err)
	s.things["job_id"] = job.ID
	rig.Eventually(t, "the job has written its note", func() bool {
		_, _, log := s.owner.send(t, "GET", "/v1/jobs/"+job.ID+"/log", "")
		return log != ""
	})
}

// hiddenJob stands in for hidden, since the walk's {id} is a sandbox's.
func hiddenJob(method, rest string) routeCase {
	return routeCase{check: func(t *testing.T, s *scene, by party) {
		for _, ref := range []string{s.things["job_id"], s.things["name"]} {
			if status, code, reply := by.send(t, method, "/v1/jobs/"+ref+rest, ""); code != api.CodeNotFound {
				t.Errorf("%s /v1/jobs/%s%s = %d %s", method, ref, rest, status, reply)
			}
			if job, err := s.owner.client().Job(t.Context(), ref); err != nil || job.State != api.JobRunning {
				t.Errorf("the owner's job is %+v, %v", job, err)
			}
		}
	}}
}

func coverJobs() bool {
	tenancyConfig["kinds"] = map[string]any{"note": map[string]any{"command": []string{"sh", "-c", "echo " + private + "; exec sleep 3600"}}}
	return cover(map[string]routeCase{
		"GET /v1/kinds":             {shared: true},
		"POST /v1/jobs":             {body: `{"kind": "note", "after": ["{job_id}"]}`, refused: api.CodeInvalidRequest},
		"GET /v1/jobs":              {prepare: prepareJob, lists: "{job_id}"},
		"GET /v1/jobs/{id}":         hiddenJob("GET", ""),
		"GET /v1/jobs/{id}/log":     hiddenJob("GET", "/log"),
		"POST /v1/jobs/{id}/cancel": hiddenJob("POST", "/cancel"),
	})
}

var _ = coverJobs()
