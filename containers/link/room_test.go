package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link/linktest"
)

// connectSized is connect for a sandbox with a memory limit. Its agent closes a stream once handle returns.
func connectSized(t *testing.T, memory int64, handle func(Request, *Stream)) *Client {
	client, agent, err := Pipe(false, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(client.Close(), agent.Close()) })
	go agent.Serve(func(request Request, stream *Stream) {
		if request.Op == OpSetup {
			_ = stream.SendJSON(KindReply, Report{MemoryBytes: memory})
			return
		}
		handle(request, stream)
	})
	if _, err := client.Setup(t.Context(), Setup{}); err != nil {
		t.Fatal(err)
	}
	return client
}

func TestEverySandboxHasRoomForEachKindOfWork(t *testing.T) {
	exec := &Exec{Stdin: true}
	for memory := int64(32 << 20); memory < 1<<38; memory += memory / 7 {
		r := newRoom(SizesFor(memory))
		for _, op := range []Op{OpExec, OpRead, OpWrite, OpPack, OpUnpack, OpList, OpGlob, OpDial} {
			if need := r.needOf(Request{Op: op, Exec: exec}); need.pool.bytes/need.bytes < 2 || need.pool.bytes > memory/5*3 {
				t.Errorf("in %d bytes, %s needs %d of %d", memory, op, need.bytes, need.pool.bytes)
			}
		}
	}
	usual := newRoom(SizesFor(1 << 30))
	for _, op := range []Op{OpExec, OpDial} {
		if need := usual.needOf(Request{Op: op, Exec: exec}); need.pool.bytes/need.bytes < MaxOperations || usual.Relays() != MaxRelays {
			t.Errorf("a default sandbox has room for %d of %s, and %d relays", need.pool.bytes/need.bytes, op, usual.Relays())
		}
	}
}

func TestOperationWaitsUntilTheAgentHasRoomOrIsRefused(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		letGo := make(chan struct{})
		defer close(letGo)
		client := connectSized(t, 32<<20, func(_ Request, stream *Stream) {
			_ = stream.SendJSON(KindReply, struct{}{})
			<-letGo
		})
		for range 8 {
			op, err := client.Dial(t.Context(), 80)
			if err != nil {
				t.Fatal(err)
			}
			_ = op.Close() // but the agent still holds it
		}

		began := time.Now()
		_, err := client.Dial(t.Context(), 80)
		if api.CodeOf(err) != api.CodeQuotaExceeded || !strings.Contains(err.Error(), "32 MiB") || time.Since(began) != Patience {
			t.Errorf("the ninth gave %v after %s", err, time.Since(began))
		}
		if _, err := client.Start(Exec{}); err != nil {
			t.Errorf("connections keep a command out: %v", err)
		}

		waited := make(chan error)
		go func() {
			_, err := client.Dial(t.Context(), 80)
			waited <- err
		}()
		synctest.Wait()
		letGo <- struct{}{}
		if err := <-waited; err != nil {
			t.Errorf("the one that waited gave %v", err)
		}

		time.AfterFunc(time.Second, func() { _ = client.Close() })
		if _, err := client.Dial(context.Background(), 80); !errors.Is(err, ErrClosed) {
			t.Errorf("the end of the link gave %v", err)
		}
	})
}

func TestInputArrivesWholeInPiecesThatTheAgentHasRoomFor(t *testing.T) {
	piece := SizesFor(32 << 20).Input
	for _, size := range []int{0, 1, piece, piece + 1, 5 * piece} {
		pieces, closes := make(chan []byte, 8), make(chan bool, 8)
		client := connectSized(t, 32<<20, func(request Request, stream *Stream) {
			if request.Op == OpStdin {
				data, _ := io.ReadAll(stream)
				pieces <- data
				closes <- request.Close
			}
			_ = stream.SendJSON(KindReply, struct{}{})
		})
		process, err := client.Start(Exec{Stdin: true})
		if err != nil {
			t.Fatal(err)
		}
		input := bytes.Repeat([]byte("abcdefg"), size)[:size]

		err = process.Input(t.Context(), input, true)

		var got []byte
		for closed := false; !closed && err == nil; closed = <-closes {
			data := <-pieces
			if len(data) > piece {
				t.Errorf("a piece of %d bytes", len(data))
			}
			got = append(got, data...)
		}
		if err != nil || !bytes.Equal(got, input) {
			t.Errorf("%d of %d bytes came before the close, %v", len(got), size, err)
		}
	}
}
