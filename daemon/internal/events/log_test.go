package events

import (
	"context"
	"errors"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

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

func TestAStuckDiskNeverHoldsUpAnEmitterAndTheLossIsCounted(t *testing.T) {
	observed := 0
	log, err := Open(fresh(t), func(Entry) { observed++ })
	check(t, err)
	stuck, err := log.db.Begin(true)
	check(t, err)

	emit(log, maxPending+7)

	check(t, errors.Join(stuck.Rollback(), log.Flush()))
	got := read(t, log, maxPending-1)
	if len(got) != 2 || got[1].Type != api.EventsDropped || string(got[1].Data) != `{"count":7}` {
		t.Errorf("the last events = %+v", got)
	}
	if check(t, log.Close()); observed != maxPending+1 {
		t.Errorf("observed %d events, want %d", observed, maxPending+1)
	}
}

func TestTheOldestEventMakesRoomAtTheCap(t *testing.T) {
	log := open(t, fresh(t))
	emit(log, 2)
	check(t, log.Flush())
	check(t, log.db.Update(func(tx *bolt.Tx) error { return tx.Bucket([]byte(bucket)).SetSequence(maxStored) }))

	emit(log, 1)

	if got := read(t, log, 0); len(got) != 2 || got[0].Seq != 2 || got[1].Seq != maxStored+1 {
		t.Errorf("events = %+v", got)
	}
}

func TestLargeEventsPushOutTheOldestAtTheSizeLimit(t *testing.T) {
	log := open(t, fresh(t))
	log.maxBytes = 2 << 20
	for range 1000 {
		log.Emit(Subject{}, api.EventEgressDenied, strings.Repeat("x", 4000))
	}
	check(t, log.Flush())

	check(t, log.Prune(time.Time{}))

	if left := read(t, log, 0); len(left) == 0 || len(left)*4000 > 2<<20 || left[len(left)-1].Seq != 1000 {
		t.Errorf("%d events are left, want the newest 2 MiB at most", len(left))
	}
}
