//go:build integration

package soak_test

import (
	"encoding/json"
	"reflect"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func (s *soak) events() (all []api.Event) {
	for event, err := range s.d.Events(s.t.Context(), client.EventOptions{}) {
		rig.Check(s.t, err)
		all = append(all, event)
	}
	return all
}

// wantNoEventLost looks for the events that were read earlier, and for those of all
// work since the last kill. A kill may lose a batch, so of work before it nothing is asked.
func (s *soak) wantNoEventLost(earlier []api.Event, since time.Time) {
	t, all := s.t, s.events()
	if len(all) < len(earlier) || !reflect.DeepEqual(all[:len(earlier)], earlier) {
		t.Errorf("some of the %d events that were read earlier have gone or changed", len(earlier))
	}
	type happening struct {
		sandboxID string
		eventType api.EventType
		host      string
	}
	happened := map[happening]bool{}
	var flood, floodEvents int
	for _, event := range all {
		var data struct {
			Host  string
			Count int
		}
		rig.Check(t, json.Unmarshal(event.Data, &data))
		happened[happening{event.SandboxID, event.Type, data.Host}] = true
		if event.Type == api.EventsDropped {
			t.Errorf("%d events were dropped", data.Count)
		}
		if event.Tenant == hostileTenant && data.Count > 0 {
			flood += data.Count
			floodEvents++
		}
	}

	wanted := 0
	want := func(what happening) {
		wanted++
		if !happened[what] {
			t.Errorf("there is no event for %+v", what)
		}
	}
	for _, sandbox := range s.records() {
		if sandbox.CreatedAt.After(since) {
			want(happening{sandboxID: sandbox.ID, eventType: api.EventSandboxCleanup})
		}
	}
	for _, u := range s.users {
		for sandboxID, host := range u.denied {
			want(happening{sandboxID, api.EventSandboxCreated, ""})
			want(happening{sandboxID, api.EventEgressDenied, host})
			want(happening{sandboxID, api.EventCommandEnded, ""})
		}
	}
	if wanted == 0 || floodEvents == 0 {
		t.Error("the soak was too short to show anything about events")
	}
	t.Logf("%d events were kept and %d more found; the hostile tenant's %d denials and refusals made %d", len(earlier), wanted, flood, floodEvents)
}
