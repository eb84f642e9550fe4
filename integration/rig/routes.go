package rig

import (
	"encoding/json"
	"regexp"
	"strconv"
)

// succeeded matches the metric of a route's requests that were carried out.
var succeeded = regexp.MustCompile(`(?m)^sandboxd_requests_total\{route="(\w+)",status="[12]\d\d"\} (\S+)$`)

// successes counts by the routes' ids. It leaves out its own request, which the next count has.
func (d *Daemon) successes() map[string]float64 {
	d.t.Helper()
	metrics, err := d.Metrics(d.t.Context())
	Check(d.t, err)
	counts := map[string]float64{}
	for _, match := range succeeded.FindAllStringSubmatch(metrics, -1) {
		count, err := strconv.ParseFloat(match[2], 64)
		Check(d.t, err)
		counts[match[1]] += count
	}
	return counts
}

// WantEveryRouteUsed fails the test unless, by the daemon's own count, use succeeds on each route of the OpenAPI document.
func (d *Daemon) WantEveryRouteUsed(use func()) {
	d.t.Helper()
	before := d.successes()
	before["metrics"]++
	use()
	after := d.successes()

	encoded, err := d.OpenAPI(d.t.Context())
	Check(d.t, err)
	var document struct {
		Paths map[string]map[string]struct{ OperationID string }
	}
	Check(d.t, json.Unmarshal(encoded, &document))
	if len(document.Paths) == 0 {
		d.t.Fatal("the OpenAPI document has no routes")
	}
	for path, operations := range document.Paths {
		for method, operation := range operations {
			if after[operation.OperationID] <= before[operation.OperationID] {
				d.t.Errorf("the client never used %s %s: give it a method, and that a test", method, path)
			}
		}
	}
}
