//go:build integration

package service_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// silentRegistry is the address of one that never answers. The configuration needs it before any test runs.
var silentRegistry = func() string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			<-r.Context().Done()
		}
	}))
	address := server.Listener.Addr().String()
	tenancyConfig["profiles"].(map[string]any)["pulling"] = map[string]any{"pool": 0, "images": []string{address + "/*"}}
	return address
}()

func seesNoPull(t *testing.T, s *scene, by party) {
	var creating sync.WaitGroup
	defer creating.Wait()
	ctx, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	creating.Go(func() {
		_, _ = s.owner.client().Create(ctx, api.Spec{Profile: "pulling", Image: silentRegistry + "/a"})
	})
	rig.Eventually(t, "the owner sees its pull", func() bool {
		pulls, err := s.owner.client().Pulls(ctx, "")
		return err == nil && len(pulls) == 1
	})

	if pulls, err := by.client().Pulls(ctx, ""); err != nil || len(pulls) != 0 {
		t.Errorf("a stranger's pulls = %+v, %v", pulls, err)
	}

	hangUp()
	rig.Eventually(t, "the pull has ended", func() bool {
		pulls, err := s.owner.client().Pulls(t.Context(), "")
		return err == nil && len(pulls) == 0
	})
}

var _ = cover(map[string]routeCase{"GET /v1/pulls": {check: seesNoPull}})
