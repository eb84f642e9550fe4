//go:build integration

package service_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func preparePreview(t *testing.T, s *scene) {
	preview, err := s.owner.client().CreatePreview(t.Context(), s.things["sandbox_id"], api.PreviewSpec{Port: 8000})
	rig.Check(t, err)
	s.things["preview_id"] = preview.ID
}

var _ = cover(map[string]routeCase{
	"POST " + sandboxPath + "/previews":                hidden("", `{"port": 8000}`),
	"GET " + sandboxPath + "/previews":                 hidden("", ""),
	"DELETE " + sandboxPath + "/previews/{preview_id}": {refused: api.CodeNotFound, prepare: preparePreview},
})
