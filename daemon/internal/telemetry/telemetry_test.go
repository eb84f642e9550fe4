package telemetry

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/events"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

func denied(uid uint32, tenant string, count int64) events.Entry {
	return events.Entry{Subject: events.Subject{UID: uid, Tenant: tenant}, Type: api.EventEgressDenied, Data: events.Egress{Host: "a.test", Count: count}}
}

// tell counts the lines by their tenant and first words, and gives those left out as their count.
func tell(hook *test.Hook) map[string]int {
	counts := map[string]int{}
	for _, entry := range hook.AllEntries() {
		words, _, _ := strings.Cut(entry.Message, ":")
		count := 1
		if entry.Data["topic"] != nil {
			count = entry.Data["count"].(int)
		}
		counts[fmt.Sprintf("%v %v %s", entry.Data["caller_uid"], entry.Data["tenant"], words)] += count
	}
	hook.Reset()
	return counts
}

func TestAFloodOfLinesIsCountedAndHidesNoOtherLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, hook := test.NewNullLogger()
		telemetry := New(log)
		defer telemetry.Close()

		for range 1000 {
			telemetry.Observe(denied(1000, "mallory", 1))
		}
		telemetry.Observe(denied(1000, "ann", 1))
		telemetry.LogFor(policy.Owner{UID: 1000, Tenant: "mallory"}).Error("grave")
		time.Sleep(lineWindow + time.Second)
		telemetry.Observe(denied(1000, "mallory", 1))

		want := map[string]int{
			"1000 mallory egress denied": maxTenantLines + 1, "1000 mallory lines were left out": 1000 - maxTenantLines,
			"1000 ann egress denied": 1, "1000 mallory grave": 1,
		}
		if got := tell(hook); !maps.Equal(got, want) {
			t.Errorf("lines = %v, want %v", got, want)
		}
	})
}

func TestMoreTenantsGainAUserNoMoreLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, hook := test.NewNullLogger()
		telemetry := New(log)

		for i := range 1000 {
			telemetry.LogFor(policy.Owner{UID: 1000, Tenant: fmt.Sprint(i)}).Error("failed")
		}
		telemetry.LogFor(policy.Owner{UID: 1001}).Error("failed")
		telemetry.Close()

		got := tell(hook)
		if len(got) != maxUserLines+2 || got["1000 <nil> lines were left out"] != 1000-maxUserLines || got["1001 <nil> failed"] != 1 {
			t.Errorf("lines = %v", got)
		}
	})
}

func TestCountersCountWhatAFoldedEventStandsForWhetherOrNotItIsLogged(t *testing.T) {
	log, _ := test.NewNullLogger()
	telemetry := New(log)
	defer telemetry.Close()

	for range 1000 {
		telemetry.Observe(denied(1000, "", 3))
	}
	telemetry.Observe(events.Entry{Type: api.EventRequestRefused, Data: events.Refused{Code: api.CodeForbidden, Count: 7}})

	reply := httptest.NewRecorder()
	telemetry.ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for _, want := range []string{
		`sandboxd_egress_decisions_total{decision="denied"} 3000`, `sandboxd_refusals_total{code="forbidden"} 7`, `sandboxd_refusals_total{code="quota_exceeded"} 0`,
	} {
		if !strings.Contains(reply.Body.String(), want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
}
