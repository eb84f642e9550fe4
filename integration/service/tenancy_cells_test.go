//go:build integration

package service_test

import (
	"slices"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

var _ = cover(map[string]routeCase{
	"POST /v1/cells": {
		body: `{"content": "print(open('file').read())", "sandbox": {"snapshot": "{pointer}"}}`, refused: api.CodeSnapshotNotFound,
	},
	"POST /v1/sandboxes/{id}/cells":            {body: `{"content": "!cat file"}`, refused: api.CodeNotFound},
	"POST /v1/sandboxes/{id}/kernel/interrupt": {refused: api.CodeNotFound},
	"POST /v1/sandboxes/{id}/kernel/restart":   {refused: api.CodeNotFound},
	"GET /v1/sandboxes/{id}/kernels":           {refused: api.CodeNotFound},
	"DELETE /v1/sandboxes/{id}/kernels/{name}": {check: wantNoKernelEnded},
})

func wantNoKernelEnded(t *testing.T, s *scene, by party) {
	owner := s.owner.client()
	// A kernel whose Python ends at once keeps its name, and costs the test little.
	sandbox, err := owner.Create(t.Context(), api.Spec{Env: map[string]string{"PYTHONHOME": "/nowhere"}})
	rig.Check(t, err)
	_, err = owner.Cell(t.Context(), sandbox.ID, api.Cell{Kernel: "mine"})
	rig.Check(t, err)
	rig.WantError(t, by.client().DeleteKernel(t.Context(), sandbox.ID, "mine"), api.CodeNotFound)
	rig.Check(t, owner.DeleteKernel(t.Context(), sandbox.ID, "mine"))
	_, err = owner.Delete(t.Context(), sandbox.ID)
	rig.Check(t, err)
}

func TestTenantsSandboxesOfOneNameHaveKernelsOfTheirOwn(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	for _, tenant := range []string{"ann", "ben"} {
		c := d.WithTenant(tenant)
		_, err := c.Create(t.Context(), api.Spec{Name: "mine", Image: "sandboxd/data"})
		rig.Check(t, err)
		result, err := c.Cell(t.Context(), "mine", api.Cell{Content: "print('secret' in dir()); secret = 1"})
		if rig.Check(t, err); !slices.Equal(result.Result, []string{"False"}) {
			t.Errorf("%s's first cell printed %q, want False", tenant, result.Result)
		}
	}
}
