package service_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func TestListingsAreFilteredAndPaged(t *testing.T) {
	simulate(t, withJobs, func(w world) {
		ctx, call := w.Context(), w.call(alice)
		store := ok(call.Snapshots(nil))
		for i, team := range []string{"a", "b", "a", "a"} {
			name, labels := fmt.Sprint("n", i), map[string]string{"team": team}
			w.Create(alice, api.Spec{Name: name, Labels: labels})
			ok(call.SubmitJob(ctx, api.JobSpec{Kind: "greet", Name: name, Labels: labels}))
			ok(store.Put(ctx, "local-snapshot://"+name, archiveOf("f", "x")))
			pass(time.Second)
		}
		w.must(store.Delete(ctx, "local-snapshot://n1"))
		filter := service.Filter{Labels: []string{"team", "team=a"}}

		var names []string
		for what, list := range map[string]func(service.Page) (string, error){
			"sandboxes": func(page service.Page) (string, error) {
				list, err := call.Sandboxes(ctx, service.SandboxQuery{Page: page, Filter: filter})
				for _, sandbox := range list.Sandboxes {
					names = append(names, sandbox.Name)
				}
				return list.NextCursor, err
			},
			"jobs": func(page service.Page) (string, error) {
				list, err := call.Jobs(service.JobQuery{Page: page, Filter: filter, Kind: "greet", State: api.JobSucceeded})
				for _, job := range list.Jobs {
					names = append(names, job.Name)
				}
				return list.NextCursor, err
			},
			"snapshots": func(page service.Page) (string, error) {
				list, err := store.List(ctx, "", page)
				for _, snapshot := range list.Snapshots {
					names = append(names, strings.TrimPrefix(snapshot.Pointer, "local-snapshot://"))
				}
				return list.NextCursor, err
			},
		} {
			names = nil
			cursor := ok(list(service.Page{Limit: 2}))
			cursor = ok(list(service.Page{Limit: 2, Cursor: cursor}))
			if !slices.Equal(names, []string{"n0", "n2", "n3"}) || cursor != "" {
				w.Errorf("two pages of %s hold %v, and the cursor %q", what, names, cursor)
			}
			w.wantCode(errOf(list(service.Page{})), api.CodeInvalidRequest)
			w.wantCode(errOf(list(service.Page{Limit: 1, Cursor: "?"})), api.CodeInvalidRequest)
		}
		w.wantCode(errOf(call.Jobs(service.JobQuery{Page: firstPage, State: "done"})), api.CodeInvalidRequest)
		w.wantCode(errOf(call.Jobs(service.JobQuery{Page: service.Page{Limit: 1, Cursor: "eA"}})), api.CodeInvalidRequest)
	})
}

func TestEventsArePickedAndFollowedUntilTheDaemonStops(t *testing.T) {
	simulate(t, noPool, func(w world) {
		first, second := w.Create(alice, api.Spec{}), w.Create(alice, api.Spec{})
		created := []api.EventType{api.EventSandboxCreated}
		seen := w.events(alice, service.EventQuery{Types: created, Limit: 1, Follow: true})
		if len(seen) != 1 || seen[0].SandboxID != first.ID {
			w.Fatalf("the first is %+v", seen)
		}
		var followed []string
		returned := make(chan error)
		go func() {
			returned <- w.call(alice).Events(w.Context(), service.EventQuery{Types: created, Since: seen[0].Seq, Follow: true}, func() {}, func(event api.Event) error {
				followed = append(followed, event.SandboxID)
				return nil
			})
		}()
		third := w.Create(alice, api.Spec{})
		pass(time.Second)

		w.Service.Close()

		w.wantCode(<-returned, api.CodeDraining)
		if !slices.Equal(followed, []string{second.ID, third.ID}) {
			w.Errorf("the follower saw %v", followed)
		}
	})
}

func TestAJobsLogIsFollowedToItsEnd(t *testing.T) {
	simulate(t, withJobs, func(w world) {
		call := w.call(alice)
		_, refusal := call.SubmitJob(w.Context(), api.JobSpec{Kind: "closed"})
		job := ok(call.Job(ok(call.SubmitJob(w.Context(), api.JobSpec{Kind: "greet"})).ID))
		var log strings.Builder
		err := job.Log(w.Context(), 1, true, &log)
		if _, refused := errors.AsType[*api.Error](refusal); err != nil || log.String() != "ello\n" || !refused {
			w.Errorf("the log is %q (%v), and a closed kind gave %v", &log, err, refusal)
		}
	})
}
