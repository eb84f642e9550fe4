package main

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func TestOnlyASucceededCleanupCountsAsConfirmed(t *testing.T) {
	if err := unconfirmed(api.Cleanup{Status: api.CleanupSucceeded}); err != nil {
		t.Errorf("a success was reported as %v", err)
	}
	for want, cleanup := range map[string]api.Cleanup{
		"pending: neither the end of its processes": {Status: api.CleanupPending},
		"failed: its processes have ended":          {Status: api.CleanupFailed, ProcessesEnded: true},
		"(device busy)":                             {Status: api.CleanupFailed, Reason: "device busy"},
	} {
		if err := unconfirmed(cleanup); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v was reported as %v, want %q", cleanup, err, want)
		}
	}
}
