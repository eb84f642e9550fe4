package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/daemon/internal/store/storetest"
)

func TestAFileThatThisReleaseCannotReadIsRefusedAndLeftAsItWas(t *testing.T) {
	later := storetest.Write(t, map[string]map[string]string{"meta": {"version": "2"}})
	whole, err := os.ReadFile(storetest.Write(t, map[string]map[string]string{"meta": {"version": "1"}, "things": {"a": strings.Repeat("b", 1<<16)}}))
	if err != nil {
		t.Fatal(err)
	}
	damaged := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "damaged.db")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	head := 2 * os.Getpagesize()
	for path, want := range map[string]string{
		later: "version 2, and this release reads 1; upgrade",
		damaged(bytes.Repeat([]byte("text"), 1<<14)):                            "move it away",
		damaged(whole[:head]):                                                   "move it away",
		damaged(append(bytes.Clone(whole[:head]), make([]byte, len(whole))...)): "move it away",
	} {
		before, _ := os.ReadFile(path)

		_, err := Open(path, "1", "things")

		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), path) {
			t.Errorf("Open() = %v, want the path and %q", err, want)
		}
		if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
			t.Errorf("%s was changed", path)
		}
	}
}

func TestWritesAreBatchedAndRetriedUntilTheySucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var flushes atomic.Int32
		var written []*Change[int, int]
		buffer := NewBuffer(func(batch []*Change[int, int]) error {
			if flushes.Add(1) <= 3 {
				return errors.New("disk full")
			}
			written = batch
			return nil
		})

		for i := range 1000 {
			buffer.Put(1-i%2, i)
		}
		time.Sleep(time.Hour)

		if got := flushes.Load(); got != 4 {
			t.Errorf("flushes = %d, want three that fail and one that succeeds", got)
		}
		if err := buffer.Close(); err != nil || len(written) != 2 || *written[0] != (Change[int, int]{0, 999}) || *written[1] != (Change[int, int]{1, 998}) {
			t.Errorf("wrote %d values, %v, want the last of each key in order", len(written), err)
		}
	})
}

func TestAValueThatIsPutDuringACommitIsNotLost(t *testing.T) {
	var last int
	var buffer *Buffer[string, int]
	buffer = NewBuffer(func(batch []*Change[string, int]) error {
		last = batch[0].Value
		if last == 1 {
			buffer.Put("a", 2)
		}
		return nil
	})
	buffer.Put("a", 1)

	if err := errors.Join(buffer.Flush(), buffer.Close()); err != nil || last != 2 {
		t.Errorf("the last value written is %d, %v", last, err)
	}
}

func TestOpeningAWholeDatabaseWritesNothing(t *testing.T) {
	path := storetest.Write(t, map[string]map[string]string{"meta": {"version": "1"}, "things": {}})
	before, _ := os.ReadFile(path)

	db, err := Open(path, "1", "things")
	if err != nil {
		t.Fatal(err)
	}

	if after, err := os.ReadFile(path); errors.Join(err, db.Close()) != nil || !bytes.Equal(before, after) {
		t.Errorf("the file was changed (%v)", err)
	}
}

func TestDecodeBeforeIsNotMisledByTextAndStopsAtTheField(t *testing.T) {
	for stored, want := range map[string]string{
		`{"tenant":"a","data":not even JSON`:   "a",
		`{"tenant":"a,\"data\":","data":null}`: `a,"data":`,
		`{"tenant":"a"}`:                       "a",
	} {
		var head struct{ Tenant string }
		value := []byte(stored)
		if err := DecodeBefore("data", value, &head); err != nil || head.Tenant != want || string(value) != stored {
			t.Errorf("%s gave %q, %v, and became %s", stored, head.Tenant, err, value)
		}
	}
}
