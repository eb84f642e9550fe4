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
})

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
