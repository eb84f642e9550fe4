package sandboxes_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/fake"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

func TestListingsDoNotWaitForAFrozenSandbox(t *testing.T) {
	for _, together := range []bool{false, true} {
		simulate(t, noPool, func(w world) {
			frozen, well := w.create(alice, api.Spec{}), w.create(alice, api.Spec{})
			w.Engine.Use(func(ctx context.Context, call fake.Call, subject string) error {
				if call == fake.Agent(link.OpUsage) && subject == well.ID {
					return nil
				}
				return sleep(ctx, time.Minute)
			})
			began := time.Now()

			var listings sync.WaitGroup
			for range 300 {
				listings.Go(func() {
					page, _ := w.list(alice, sandboxes.Query{Limit: 10})
					wrong := slices.ContainsFunc(page, func(s api.Sandbox) bool { return (s.Usage == nil) != (s.ID == frozen.ID) })
					if len(page) != 2 || wrong {
						w.Errorf("a listing gave %+v", page)
					}
				})
				if !together {
					listings.Wait()
				}
			}
			listings.Wait()

			if frozen.DescribeLive(w.Context()).Usage != nil || well.DescribeLive(w.Context()).Usage == nil {
				w.Error("DescribeLive() gives a usage for the wrong one")
			}
			if took := time.Since(began); took > time.Second {
				w.Errorf("300 listings took %v, want one short wait in all", took)
			}
		})
	}
}

func TestPagesHoldEachSandboxOnceOldestFirst(t *testing.T) {
	simulate(t, noPool, func(w world) {
		want := map[bool][]string{}
		for i := range 7 {
			pass(time.Second)
			w.create(bob, api.Spec{})
			s := w.create(alice, api.Spec{})
			want[true] = append(want[true], s.ID)
			if i%2 == 0 {
				s.End(api.EndDeleted)
			} else {
				want[false] = append(want[false], s.ID)
			}
		}
		for all, want := range want {
			var got []string
			query := sandboxes.Query{All: all, Limit: 2}
			for more := true; more; {
				var page []api.Sandbox
				page, more = w.list(alice, query)
				for _, sandbox := range page {
					got = append(got, sandbox.ID)
					query.After = registry.Key(sandbox)
				}
			}
			if !slices.Equal(got, want) {
				w.Errorf("with all %v, the pages hold %v, want %v", all, got, want)
			}
		}
	})
}
