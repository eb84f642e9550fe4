package events

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

func deny(log *Log, subject Subject, host string, times int) {
	for range times {
		log.Emit(subject, api.EventEgressDenied, Egress{Host: host})
	}
}

// wantStory compares each event's host and count, or else its type.
func wantStory(t *testing.T, log *Log, want ...string) {
	t.Helper()
	var story []string
	for _, event := range read(t, log, 0) {
		var data Egress
		check(t, json.Unmarshal(event.Data, &data))
		if data.Count == 0 {
			story = append(story, string(event.Type))
		} else {
			story = append(story, fmt.Sprint(data.Host, " ", data.Count))
		}
	}
	if !slices.Equal(story, want) {
		t.Errorf("events = %q, want %q", story, want)
	}
}

func TestTheFirstIsRecordedAtOnceAndItsRepeatsAsOneLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := open(t, fresh(t))

		deny(log, ann, "a.test", 1000)
		deny(log, ann, "b.test", 1)
		deny(log, mallory, "a.test", 1)
		wantStory(t, log, "a.test 1", "b.test 1", "a.test 1")

		time.Sleep(foldWindow + time.Second)
		deny(log, ann, "a.test", 1)
		wantStory(t, log, "a.test 1", "b.test 1", "a.test 1", "a.test 999", "a.test 1")
	})
}

func TestRepeatsAreRecordedBeforeAnEndingAndAtAStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := fresh(t)
		log := open(t, path)
		deny(log, mallory, "m.test", 5)
		deny(log, ann, "a.test", 3)
		log.Emit(ann, api.EventCommandEnded, nil)
		deny(log, ann, "a.test", 3)
		log.Emit(ann, api.EventSandboxCleanup, nil)

		check(t, log.Close())

		wantStory(t, open(t, path), "m.test 1", "a.test 1", "a.test 2", "command.ended", "a.test 3", "sandbox.cleanup", "m.test 4")
	})
}

// recorded is what a window has put out.
type recorded struct {
	events int
	total  int64
	hosts  []string
}

func watch() (*window, *recorded) {
	r := new(recorded)
	return newWindow(func(_ Subject, _ api.EventType, data any) {
		r.events++
		switch data := data.(type) {
		case Egress:
			r.total += data.Count
			r.hosts = append(r.hosts, data.Host)
		case Refused:
			r.total += data.Count
		}
	}), r
}

func TestNoFloodMakesManyEventsOrLosesCount(t *testing.T) {
	const flood = 10_000
	random := rand.New(rand.NewPCG(1, 1))
	name := func(i int) string { return fmt.Sprint("n", i) }
	for what, test := range map[string]struct {
		cause func(w *window, i int)
		most  int
	}{
		"one name":  {func(w *window, _ int) { w.add(mallory, api.EventEgressDenied, Egress{Host: "a"}) }, 2},
		"new names": {func(w *window, i int) { w.add(mallory, api.EventEgressDenied, Egress{Host: name(i)}) }, maxDistinctPerSubject + 2},
		"new names from twenty sandboxes": {func(w *window, i int) {
			w.add(Subject{Tenant: "a", SandboxID: name(i % 20)}, api.EventEgressAllowed, Egress{Host: name(i)})
		}, maxDistinctPerTenant + 2*20},
		"new tenants": {func(w *window, i int) { w.add(Subject{Tenant: name(i)}, api.EventRequestRefused, Refused{}) }, maxDistinctPerUser + 2},
		"short commands": {func(w *window, _ int) {
			w.add(mallory, api.EventEgressDenied, Egress{Host: name(random.IntN(200))})
			w.hasten(mallory)
		}, 3 * (maxDistinctPerSubject + 1)},
	} {
		w, got := watch()

		for i := range flood {
			test.cause(w, i)
		}
		w.end()

		if got.events > test.most || got.total != flood {
			t.Errorf("%s: %d events that count %d, want at most %d that count %d", what, got.events, got.total, test.most, flood)
		}
	}
}

func TestAFloodOfNamesHidesNeitherAnotherTenantsNorAConnection(t *testing.T) {
	w, got := watch()
	for i := range 2 * maxDistinctPerUser {
		from := mallory
		from.SandboxID += fmt.Sprint(i % 32)
		w.add(from, api.EventEgressDenied, Egress{Host: fmt.Sprint(i)})
	}
	got.hosts = nil

	w.add(mallory, api.EventEgressDenied, Egress{Host: "more.test"})
	w.add(mallory, api.EventEgressAllowed, Egress{Host: "reached.test"})
	w.add(ann, api.EventEgressDenied, Egress{Host: "ann.test"})

	if want := []string{"*", "reached.test", "ann.test"}; !slices.Equal(got.hosts, want) {
		t.Errorf("hosts = %q, want %q", got.hosts, want)
	}
}

func TestALongDetailIsCutBetweenCharacters(t *testing.T) {
	log := open(t, fresh(t))

	log.Emit(ann, api.EventRequestRefused, Refused{Detail: strings.Repeat("売", 1<<16)})

	var got Refused
	check(t, json.Unmarshal(read(t, log, 0)[0].Data, &got))
	if got.Detail != strings.Repeat("売", maxDetailBytes/3) || got.Count != 1 {
		t.Errorf("the event = %+v", got)
	}
}
