//go:build integration

package service_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// folded is the data of an event that may stand for many.
type folded struct {
	Route, Detail, Host string
	Code                api.Code
	Count               int
}

func foldedEvents(t *testing.T, d *rig.Daemon, eventType api.EventType, tenant string) (found []folded, total int) {
	t.Helper()
	for _, event := range d.Logged(eventType) {
		var data folded
		rig.Check(t, json.Unmarshal(event.Data, &data))
		if event.Tenant == tenant {
			found = append(found, data)
			total += data.Count
		}
	}
	return found, total
}

func TestARefusalByAProfileOrAQuotaIsRecordedWithoutTheRequestsSecrets(t *testing.T) {
	t.Parallel()
	d, ctx := rig.Start(t, rig.Options{Config: "{profiles: {default: {pool: 0}}, quotas: {sandboxes_per_tenant: 1}}"}), t.Context()
	ann := d.WithTenant("ann")
	_, err := ann.Create(ctx, api.Spec{})
	rig.Check(t, err)
	run := api.Run{
		Command: api.Command{Shell: "echo hush-command", Stdin: "hush-input", Env: map[string]string{"TOKEN": "hush-env"}},
		Files:   []api.File{{Path: "hush-name", Content: "hush-content"}},
	}

	_, err = ann.Run(ctx, run)
	byQuota := rig.WantError(t, err, api.CodeQuotaExceeded)
	run.Sandbox.Image = "sandboxd/toolchains"
	_, err = ann.Run(ctx, run)
	byProfile := rig.WantError(t, err, api.CodeForbidden)
	_, err = ann.Get(ctx, "missing")
	rig.WantError(t, err, api.CodeNotFound)

	got, _ := foldedEvents(t, d, api.EventRequestRefused, "ann")
	want := []folded{{Route: "run", Code: byQuota.Code, Detail: byQuota.Detail, Count: 1}, {Route: "run", Code: byProfile.Code, Detail: byProfile.Detail, Count: 1}}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("request.refused = %+v, want %+v", got, want)
	}
	_, metrics := d.Raw("GET", "/metrics", "")
	rig.WantText(t, metrics, `sandboxd_refusals_total{code="forbidden"} 1`+"\n", `sandboxd_refusals_total{code="quota_exceeded"} 1`+"\n")
	rig.WantText(t, d.Log(), "request refused", "sandboxes_per_tenant", "sandboxd/toolchains")
	if _, events := d.Raw("GET", "/v1/events", ""); strings.Contains(events+metrics+d.Log(), "hush") {
		t.Errorf("a part of the request was recorded:\n%s\n%s", events, d.Log())
	}
	if _, others := d.Raw("GET", "/v1/events?type=request.refused", "", "Sandboxd-Tenant", "bob"); others != "" {
		t.Errorf("another tenant sees %s", others)
	}
}

func TestLoopsOfDenialsAndRefusalsAreCountedInFewEventsAndLines(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "profiles: {default: {pool: 0, network: {allow: [pkg.test], hosts: {pkg.test: 127.0.0.1}}}}"})
	box := d.Box(api.Spec{Network: api.Network{Mode: api.NetworkAllowlist}})
	const loops = 2000

	// The sandbox's own resolver refuses these, and asks no other.
	box.Out(fmt.Sprintf(`python3 -c '
import socket
for i in range(%d):
    for name in "same.test.", f"n{i}.test.":
        try: socket.getaddrinfo(name, 80, socket.AF_INET)
        except OSError: pass
'`, loops))
	for i := range loops {
		_, err := d.Create(t.Context(), api.Spec{Image: fmt.Sprint("sandboxd/unlisted", i)})
		rig.WantError(t, err, api.CodeForbidden)
	}
	d.Stop() // which records what is still folded
	d.Launch()

	// Each window of 10 s adds up to 100 names, so these leave room for a slow machine.
	denials, denied := foldedEvents(t, d, api.EventEgressDenied, "")
	if len(denials) > loops/2 || denied < 2*loops || denials[0] != (folded{Host: "same.test", Count: 1}) {
		t.Errorf("%d events count %d denials, from %+v", len(denials), denied, denials[0])
	}
	refusals, refused := foldedEvents(t, d, api.EventRequestRefused, "")
	if len(refusals) > loops/2 || refused != loops {
		t.Errorf("%d events count %d refusals", len(refusals), refused)
	}
	if lines := strings.Count(d.Log(), "\n"); lines > loops {
		t.Errorf("the log has %d lines", lines)
	}
	t.Logf("%d denials in %d events, %d refusals in %d, and %d bytes of log", denied, len(denials), refused, len(refusals), len(d.Log()))
}
