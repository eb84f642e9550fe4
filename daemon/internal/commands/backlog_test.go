package commands

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// backlogText reads from offset on, and fails the test if the chunks do not join up.
func backlogText(t *testing.T, b *Backlog, offset int64, follow bool) (text string, start int64) {
	t.Helper()
	err := b.Read(t.Context(), offset, follow, func(chunk Chunk) error {
		if text == "" {
			start = chunk.Offset
		} else if chunk.Offset != start+int64(len(text)) {
			t.Errorf("a chunk at %d follows %d bytes from %d", chunk.Offset, len(text), start)
		}
		text += string(chunk.Data)
		return nil
	})
	if err != nil {
		t.Error(err)
	}
	return text, start
}

func TestBacklogKeepsBothStreamsInOrderFromAnyOffset(t *testing.T) {
	b, reused := NewBacklog(1000), []byte("ab")
	b.Sink(api.Stdout, reused)
	copy(reused, "cd")
	b.Sink(api.Stdout, reused)
	b.Sink(api.Stderr, []byte("E"))
	b.Sink(api.Stdout, nil)
	var got []string
	err := b.Read(t.Context(), 1, false, func(chunk Chunk) error {
		got = append(got, fmt.Sprintf("%s %d %s", chunk.Stream, chunk.Offset, chunk.Data))
		return nil
	})
	if want := []string{"stdout 1 bcd", "stderr 4 E"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("Read() = %q, %v, want %q", got, err, want)
	}
	if text, _ := backlogText(t, b, 99, false); text != "" {
		t.Errorf("past the end there is %q", text)
	}
}

func TestBacklogKeepsABoundedTailWhateverTheWrites(t *testing.T) {
	const limit = 4096
	random := rand.New(rand.NewPCG(1, 1))
	for _, most := range []int{1, 100, 3 * limit} {
		b, all := NewBacklog(limit), []byte{}
		for i := range 500 {
			data := bytes.Repeat([]byte{byte(i)}, 1+random.IntN(most))
			b.Sink([]api.Stream{api.Stdout, api.Stderr}[random.IntN(2)], data)
			all = append(all, data...)
		}
		text, start := backlogText(t, b, 0, false)
		if size := b.bytes(); start == 0 || text != string(all[start:]) || size < limit || size > limit+most+2*chunkOverhead+min(limit, 20*most) {
			t.Errorf("writes of up to %d: %d of %d bytes are kept from %d, at a cost of %d", most, len(text), len(all), start, size)
		}
	}
}

func TestBacklogFollowersWaitUntilItCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, texts := NewBacklog(1000), make(chan string, 2)
		for range 2 {
			go func() {
				text, _ := backlogText(t, b, 0, true)
				texts <- text
			}()
		}
		for _, word := range []string{"one ", "two"} {
			b.Sink(api.Stdout, []byte(word))
			if synctest.Wait(); len(texts) > 0 {
				t.Fatal("a follower returned before the close")
			}
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		if err := b.Read(ctx, 7, true, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Read() = %v, want its context's error", err)
		}
		b.Close()
		for range 2 {
			if text := <-texts; text != "one two" {
				t.Errorf("a follower read %q", text)
			}
		}
	})
}

func TestHeldBacklogStallsTheWriterAndDropsOnlyWhatWasRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBacklog(100)
		var written atomic.Int64
		b.Hold()
		go func() {
			for range 10 {
				b.Sink(api.Stdout, make([]byte, 100))
				written.Add(1)
			}
		}()
		for _, step := range []struct {
			act           func()
			writes, start int64
		}{{func() {}, 1, 0}, {func() { b.Advance(99) }, 1, 0}, {func() { b.Advance(100) }, 2, 100}, {b.Release, 10, 900}} {
			step.act()
			synctest.Wait()
			if _, start := backlogText(t, b, 0, false); written.Load() != step.writes || start != step.start {
				t.Errorf("%d writes returned and the output starts at %d, want %d and %d", written.Load(), start, step.writes, step.start)
			}
		}
	})
}
