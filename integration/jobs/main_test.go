//go:build integration

// Package jobs_test covers kinds, projects and the queue, on real Docker.
package jobs_test

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// shell is the start of a kind that runs its one argument as a script, which no real kind should.
const shell = `command: [bash, -c], positionals: [{pattern: '(?s).*'}]`

// project is a directory that belongs to the user whom jobs write as.
type project struct {
	dir      string
	uid, gid int
}

func newProject(t *testing.T) project {
	p := project{rig.Dir(t), os.Getuid(), os.Getgid()}
	if p.uid == 0 {
		p.uid, p.gid = 1200, 1300
	}
	rig.Check(t, os.Chown(p.dir, p.uid, p.gid))
	return p
}

func (p project) keys(writable bool) string {
	return fmt.Sprintf(`users: [%d], project: {path: %q, writable: %v, user: "%d:%d"}`, os.Getuid(), p.dir, writable, p.uid, p.gid)
}

func (p project) write(t *testing.T, name, content string) {
	t.Helper()
	rig.Check(t, os.MkdirAll(filepath.Dir(filepath.Join(p.dir, name)), 0o755))
	rig.Check(t, os.WriteFile(filepath.Join(p.dir, name), []byte(content), 0o644))
}

func (p project) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(p.dir, name))
	return string(content)
}

// config gives each kind, written as "NAME: KEYS", under a profile with no pool.
func config(kinds ...string) string {
	text := "profiles: {default: {pool: 0}}\nkinds:\n"
	for _, kind := range kinds {
		name, keys, _ := strings.Cut(kind, ": ")
		text += fmt.Sprintf("  %s: {%s}\n", name, keys)
	}
	return text
}

// queue is a client whose shorthands end the test on an error.
type queue struct {
	*client.Client
	t *testing.T
}

func start(t *testing.T, options rig.Options) (*rig.Daemon, queue) {
	d := rig.Start(t, options)
	return d, queue{d.Client, t}
}

func (q queue) submit(spec api.JobSpec) string {
	q.t.Helper()
	job, err := q.SubmitJob(q.t.Context(), spec)
	rig.Check(q.t, err)
	return job.ID
}

func (q queue) script(kind, script string, after ...string) string {
	q.t.Helper()
	return q.submit(api.JobSpec{Kind: kind, Args: []string{script}, After: after})
}

func (q queue) get(id string) api.Job {
	q.t.Helper()
	job, err := q.Job(q.t.Context(), id)
	rig.Check(q.t, err)
	return job
}

func (q queue) all() []api.Job {
	q.t.Helper()
	jobs, err := q.Jobs(q.t.Context(), client.JobOptions{})
	rig.Check(q.t, err)
	return jobs
}

func (q queue) log(id string) string {
	q.t.Helper()
	log, err := q.JobLog(q.t.Context(), id, 0, false)
	rig.Check(q.t, err)
	defer log.Close()
	text, err := io.ReadAll(log)
	rig.Check(q.t, err)
	return string(text)
}

func (q queue) awaitOutput(id string) {
	q.t.Helper()
	rig.Eventually(q.t, "the job has written something", func() bool { return q.log(id) != "" })
}

// want waits for a job's end, and ends the test unless it has the state, and a reason with the words.
func (q queue) want(id string, state api.JobState, words ...string) api.Job {
	q.t.Helper()
	ctx, cancel := context.WithTimeout(q.t.Context(), 3*rig.Patience)
	defer cancel()
	job, err := q.WaitJob(ctx, id, nil)
	if rig.Check(q.t, err); job.State != state {
		q.t.Fatalf("the job ended as %s (%s), want %s; its log:\n%.2000s", job.State, job.Reason, state, q.log(id))
	}
	rig.WantText(q.t, job.Reason, words...)
	return job
}

func (q queue) wantWaiting(id string, words string) {
	q.t.Helper()
	rig.Eventually(q.t, "the job waits because of "+words, func() bool {
		job := q.get(id)
		if job.State != api.JobQueued {
			q.t.Fatalf("the job is %s (%s), want queued", job.State, job.Reason)
		}
		return strings.Contains(job.Reason, words)
	})
}

func (q queue) cancel(id string) api.Job {
	q.t.Helper()
	job, err := q.CancelJob(q.t.Context(), id)
	if rig.Check(q.t, err); job.State != api.JobCancelled {
		q.t.Fatalf("a cancel left the job %s (%s)", job.State, job.Reason)
	}
	return job
}
