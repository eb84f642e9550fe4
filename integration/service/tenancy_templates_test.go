//go:build integration

package service_test

import (
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func saveATemplate(t *testing.T, s *scene) {
	template, err := s.owner.client().SaveTemplate(t.Context(), s.things["sandbox_id"], s.things["name"])
	rig.Check(t, err)
	s.things["template_id"] = template.ID
}

// cannotPause is a check, since the owner's own pause would be in the way of the other routes.
func cannotPause(t *testing.T, s *scene, by party) {
	_, err := by.client().Pause(t.Context(), s.things["id"])
	rig.WantError(t, err, api.CodeNotFound)
	_, err = by.client().Create(t.Context(), api.Spec{Template: s.things["name"]})
	rig.WantError(t, err, api.CodeTemplateNotFound)
}

var _ = cover(map[string]routeCase{
	"POST " + sandboxPath + "/templates": hidden("", `{"name": "copy"}`),
	"POST " + sandboxPath + "/fork":      hidden("", `{}`),
	"POST " + sandboxPath + "/pause":     {check: cannotPause},
	"POST " + sandboxPath + "/resume":    hidden("", ""),
	"POST " + sandboxPath + "/move":      hidden("", `{"from": "file", "to": "file"}`),
	"POST " + sandboxPath + "/mkdir":     hidden("", `{"path": "made"}`),
	"GET " + sandboxPath + "/watch":      hidden("path=absent", ""),
	"GET /v1/templates":                  {prepare: saveATemplate, lists: "{template_id}"},
	"GET /v1/templates/{name}":           {refused: api.CodeTemplateNotFound},
	"DELETE /v1/templates/{name}":        {refused: api.CodeTemplateNotFound, destroys: true},
})
