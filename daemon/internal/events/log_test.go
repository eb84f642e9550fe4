package events

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/store/storetest"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string) *Log {
	t.Helper()
	log, err := Open(path, func(Entry) {})
	check(t, err)
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func fresh(t *testing.T) string { return filepath.Join(t.TempDir(), "events.db") }

func read(t *testing.T, log *Log, since uint64) (all []api.Event) {
	t.Helper()
	check(t, log.Read(t.Context(), since, false, func(batch []api.Event) error {
		all = append(all, batch...)
		return nil
	}))
	return all
}

func emit(log *Log, count int) {
	for range count {
		log.Emit(Subject{}, api.EventCommandEnded, nil)
	}
}

// Version 1 is on users' disks. Never change this fixture.
func TestAVersion1LogIsReadAndContinued(t *testing.T) {
	log := open(t, storetest.Write(t, map[string]map[string]string{
		"meta": {"version": "1"},
		"events": {"\x00\x00\x00\x00\x00\x00\x00\x01": `{"seq":1,"time":"2026-01-02T03:04:05Z","type":"egress.denied",` +
			`"uid":1000,"tenant":"ann","sandbox_id":"sb-0123456789abcdef","data":{"host":"a.test","port":443}}`},
	}))

	emit(log, 1)

	want := api.Event{
		Seq: 1, Time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), Type: api.EventEgressDenied,
		UID: 1000, Tenant: "ann", SandboxID: "sb-0123456789abcdef", Data: []byte(`{"host":"a.test","port":443}`),
	}
	if got := read(t, log, 0); len(got) != 2 || !reflect.DeepEqual(got[0], want) || got[1].Seq != 2 {
		t.Errorf("events = %+v", got)
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	_, err := Open(storetest.Write(t, map[string]map[string]string{"meta": {"version": "2"}}), nil)
	if err == nil || !strings.Contains(err.Error(), "upgrade sandboxd") {
		t.Errorf("Open() = %v", err)
	}
}

func TestASeqIsNeverUsedAgainAfterPruningAndRestarting(t *testing.T) {
	path := fresh(t)
	log := open(t, path)
	emit(log, 2*readBatch+1)
	cutoff := time.Now()
	emit(log, 1)
	check(t, log.Close())

	log = open(t, path)
	check(t, log.Prune(cutoff))
	if got := read(t, log, 0); len(got) != 1 {
		t.Errorf("%d events are left, want the one after the cutoff", len(got))
	}
	check(t, log.Prune(time.Now()))
	check(t, log.Close())

	log = open(t, path)
	emit(log, 1)
	if got := read(t, log, 0); len(got) != 1 || got[0].Seq != 2*readBatch+3 {
		t.Errorf("events = %+v", got)
	}
}

func TestAFollowerGetsEveryEventOnceAndInOrder(t *testing.T) {
	const writers, each = 4, 300
	log := open(t, fresh(t))
	var writing sync.WaitGroup
	defer writing.Wait()
	for range writers {
		writing.Go(func() {
			for range 3 {
				emit(log, each/3)
				_ = log.Flush()
			}
		})
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	last := uint64(5)

	err := log.Read(ctx, last, true, func(batch []api.Event) error {
		for _, event := range batch {
			if last++; event.Seq != last {
				t.Fatalf("seq = %d, want %d", event.Seq, last)
			}
		}
		if last == writers*each {
			stop()
		}
		return nil
	})

	if !errors.Is(err, context.Canceled) {
		t.Errorf("Read() = %v after seq %d", err, last)
	}
}

var (
	ann      = Subject{UID: 1000, Tenant: "ann", SandboxID: "sb-ann"}
	mallory  = Subject{UID: 1000, Tenant: "mallory", SandboxID: "sb-mallory"}
	stranger = Subject{UID: 1001, SandboxID: "sb-stranger"}
)

func emitAs(log *Log, subject Subject, count int, data any) {
	for range count {
		log.Emit(subject, api.EventCommandEnded, data)
	}
}

func wantHeld(t *testing.T, log *Log, want map[string]int) {
	t.Helper()
	held := map[string]int{}
	for _, event := range read(t, log, 0) {
		held[cmp.Or(event.SandboxID, string(event.Type))]++
	}
	if !maps.Equal(held, want) {
		t.Errorf("events = %v, want %v", held, want)
	}
}

func TestAStuckDiskHoldsUpNoEmitterAndCostsWhoeverEmitsMost(t *testing.T) {
	log := open(t, fresh(t))
	stuck, err := log.db.Begin(true)
	check(t, err)

	emitAs(log, ann, 2, nil)
	emitAs(log, mallory, maxPending+7, nil)
	emitAs(log, ann, 1, nil)
	emitAs(log, stranger, 1, nil)

	check(t, errors.Join(stuck.Rollback(), log.Flush(), log.Flush()))
	held := map[string]int{}
	for _, event := range read(t, log, 0) {
		var dropped Dropped
		check(t, json.Unmarshal(event.Data, &dropped))
		held[event.SandboxID] += int(max(dropped.Count, 1))
	}
	// Those of a batch that was waiting for the disk are written after all, and are not counted as lost.
	if held["sb-ann"] != 3 || held["sb-stranger"] != 1 || held["sb-mallory"]+held[""] != maxPending+7 {
		t.Errorf("events, and the count of those dropped = %v", held)
	}
}

func TestAFailingDiskCostsWhoeverHasMostBytesWaiting(t *testing.T) {
	log := open(t, fresh(t))
	check(t, log.db.Close())

	emitAs(log, ann, 300, nil)
	emitAs(log, mallory, 100, strings.Repeat("x", 1<<20))

	left := map[string]int{}
	for _, change := range log.pending.Unwritten() {
		left[change.Value.Tenant]++
	}
	if left["ann"] != 300 || left["mallory"] != maxPendingBytes>>20-1 {
		t.Errorf("waiting = %v", left)
	}
}

func TestTheLossOfEventsIsReportedOnceTheDiskWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // so that no batch is taken before the last is emitted
		observed := 0
		log, err := Open(fresh(t), func(Entry) { observed++ })
		check(t, err)

		emit(log, maxPending+7)

		check(t, log.Flush())
		got := read(t, log, maxPending-1)
		if len(got) != 2 || got[1].Type != api.EventsDropped || string(got[1].Data) != `{"count":7}` {
			t.Errorf("the last events = %+v", got)
		}
		check(t, log.Close())
		if observed != maxPending+1 {
			t.Errorf("observed %d events, want %d", observed, maxPending+1)
		}
	})
}

func TestAtTheCapWhoeverHoldsMostLosesTheirOldestEvenAfterARestart(t *testing.T) {
	path := fresh(t)
	log := open(t, path)
	emitAs(log, ann, 5, nil)
	emitAs(log, stranger, 5, nil)
	emitAs(log, mallory, 50, nil)
	check(t, log.Close())
	log = open(t, path)
	log.stored.limit.Items = 40

	for range 5 {
		emitAs(log, mallory, 100, nil)
		check(t, log.Flush())
	}

	if held := len(read(t, log, 0)); held > 140 {
		t.Errorf("%d events are stored, want no more than the cap and one batch", held)
	}
	check(t, log.Prune(time.Time{}))
	wantHeld(t, log, map[string]int{"sb-ann": 5, "sb-stranger": 5, "sb-mallory": 30})
	if newest := read(t, log, 10); newest[0].Seq != 531 {
		t.Errorf("the flood's oldest event is %d, want 531", newest[0].Seq)
	}
}

func TestAtTheSizeLimitWhoeverHoldsMostBytesLoses(t *testing.T) {
	log := open(t, fresh(t))
	log.stored.limit.Bytes = 1 << 20
	emitAs(log, ann, 200, nil)
	emitAs(log, mallory, 30, strings.Repeat("x", 100_000))
	check(t, log.Flush())

	check(t, log.Prune(time.Time{}))

	wantHeld(t, log, map[string]int{"sb-ann": 200, "sb-mallory": 10})
}

func TestWhatHasExpiredNoLongerCountsAgainstItsOwner(t *testing.T) {
	log := open(t, fresh(t))
	log.stored.limit.Items = 10
	emitAs(log, ann, 9, nil)
	check(t, log.Flush())
	check(t, log.Prune(time.Now()))

	emitAs(log, ann, 2, nil)
	emitAs(log, mallory, 8, nil)

	check(t, errors.Join(log.Flush(), log.Prune(time.Time{})))
	wantHeld(t, log, map[string]int{"sb-ann": 2, "sb-mallory": 8})
}
