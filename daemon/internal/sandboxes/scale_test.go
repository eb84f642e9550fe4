package sandboxes_test

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/registry"
	"github.com/sandboxd/sandboxd/daemon/internal/sandboxes"
)

func TestAPageLooksAtNoMoreSandboxesThanItNeeds(t *testing.T) {
	simulate(t, noPool+"quotas: {sandboxes_per_user: 200, memory: 1TiB}", func(w world) {
		var starting []*sandboxes.Starting
		for range 140 { // more than one batch
			s, err := w.begin(w.Context(), alice, sandboxes.Request{})
			w.must(err)
			starting = append(starting, s)
		}
		var keys []string
		for _, s := range starting {
			w.must(s.Await(w.Context()))
			keys = append(keys, registry.Key(s.Describe()))
		}
		slices.Sort(keys)

		for _, query := range []sandboxes.Query{{Limit: 3}, {Limit: 3, All: true}, {Limit: 135}} {
			looks := 0
			query.After = keys[1]
			query.Match = func(api.Sandbox) bool {
				looks++
				return true
			}
			page, more, err := w.Sandboxes.List(w.Context(), alice, query)
			w.must(err)

			var got []string
			for _, sandbox := range page {
				got = append(got, registry.Key(sandbox))
			}
			if !slices.Equal(got, keys[2:2+query.Limit]) || !more || looks != query.Limit+1 {
				w.Errorf("a page of %d holds %v after %d looks, and more is %v", query.Limit, got, looks, more)
			}
		}
	})
}
