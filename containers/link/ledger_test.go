package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/containers/link/linktest"
)

// purse is a budget for accounts.
type purse struct {
	mu                sync.Mutex
	limit, held, most int64
}

type account struct {
	*purse
	bytes int64
}

func (p *purse) open() Account { return &account{purse: p} }

func (p *purse) now() (held, most int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.held, p.most
}

func (a *account) Resize(bytes int64) error {
	if held, _ := a.now(); bytes > a.bytes && held+bytes-a.bytes > a.limit {
		return errors.New("no room")
	}
	a.Overdraw(bytes)
	return nil
}

func (a *account) Overdraw(bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.held += bytes - a.bytes
	a.most = max(a.most, a.held)
	a.bytes = bytes
}

func (a *account) Close() { a.Overdraw(0) }

// replaced is a link whose agent has been replaced.
type replaced struct {
	*linktest.Peer
	client *Client
	purse  *purse
}

func neverReads(client *Client, stream *Stream) {
	select {
	case <-client.Done():
	case <-stream.Closed():
	}
}

func replace(t *testing.T, limit int64, handle func(*Client, *Stream)) replaced {
	peer, conn := linktest.NewPeer()
	client, err := NewClient(conn, Terms{})
	if err != nil {
		t.Fatal(err)
	}
	r := replaced{peer, client, &purse{limit: limit}}
	client.ChargeTo(r.purse.open)
	go client.Serve(func(_ Request, stream *Stream) { handle(client, stream) })
	t.Cleanup(func() {
		_ = errors.Join(client.Close(), peer.Close())
		if held, _ := r.purse.now(); held != 0 {
			t.Errorf("%d bytes are held after the link's end", held)
		}
	})
	return r
}

func connectRequest() []byte { return frame(KindRequest, `{"op": "connect"}`) }

func announcing(kind Kind, length uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(kind)}, length)
}

// flood opens streams, and fills each one's first window after the given start.
func (r replaced) flood(streams int, start []byte) {
	filler := make([]byte, leastWindow-len(start))
	for range streams {
		id, err := r.Open(start)
		if err != nil || r.Send(linktest.Data, 0, id, filler) != nil {
			return
		}
	}
}

func TestReplacedAgentThatPassesABoundLosesItsLink(t *testing.T) {
	for name, c := range map[string]struct {
		act    func(replaced)
		within time.Duration
		fault  string
	}{
		"1,024 requests of 1 MiB": {func(r replaced) { r.flood(1024, announcing(KindRequest, 1<<20)) }, 0, "a frame of kind 1"},
		"1,024 full connections":  {func(r replaced) { r.flood(1024, connectRequest()) }, 0, "more than 256 streams"},
		"1,024 that it resets": {func(r replaced) {
			for range 1024 {
				id, _ := r.Open(connectRequest())
				synctest.Wait()
				_ = r.Send(linktest.Window, linktest.RST, id, nil)
			}
		}, 0, "more than 256 streams"},
		"no request":     {func(r replaced) { _, _ = r.Open(nil) }, Patience, "no request"},
		"half a request": {func(r replaced) { _, _ = r.Open(connectRequest()[:9]) }, Patience, "no request"},
		"1 MiB at once":  {func(r replaced) { _, _ = r.Open(make([]byte, 1<<20)) }, 0, "past a stream's window"},
		"our own number": {func(r replaced) { _ = r.Send(linktest.Window, linktest.SYN, 1, nil) }, 0, "not the agent's to use"},
		"pings": {func(r replaced) {
			r.StopReading()
			for r.Send(linktest.Ping, linktest.SYN, 0, nil) == nil {
				continue
			}
		}, 0, "pings"},
	} {
		t.Run(name, func(t *testing.T) {
			linktest.InBubble(t, func(t *testing.T) {
				r := replace(t, 1<<30, neverReads)
				began := time.Now()

				c.act(r)

				<-r.client.Done()
				fault := r.client.Fault()
				if !errors.Is(fault, ErrProtocol) || !strings.Contains(fault.Error(), c.fault) || time.Since(began) != c.within {
					t.Errorf("fault = %v after %s, want %q after %s", fault, time.Since(began), c.fault, c.within)
				}
			})
		})
	}
}

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // for what pools hold
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func TestWhatAnAgentsStreamsHoldIsCountedAndWithinTheBudget(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		const limit = 16 << 20
		r := replace(t, limit, neverReads)
		before := liveBytes()

		r.flood(MaxAgentStreams, connectRequest())

		synctest.Wait()
		counted, _ := r.purse.now()
		const most = limit + MaxAgentStreams*idleStreamBytes
		if held := liveBytes() - before; held > counted || counted > most || r.client.Fault() != nil {
			t.Errorf("%d bytes are held and %d counted, and the fault is %v; want at most %d", held, counted, r.client.Fault(), most)
		}
	})
}

func TestAgentThatReadsNothingCannotFillClosedStreams(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		r := replace(t, 1<<30, func(*Client, *Stream) {})
		for range MaxAgentStreams {
			_, _ = r.Open(connectRequest())
		}
		synctest.Wait()
		r.StopReading()
		before, most := liveBytes(), int64(0)

		filler := make([]byte, daemonWindow-len(connectRequest()))
		for i := uint32(1); i <= MaxAgentStreams && r.Send(linktest.Data, 0, 2*i, filler) == nil; i++ {
			most = max(most, liveBytes()-before)
		}

		if most > 6*maxUnwantedBytes || !errors.Is(r.client.Fault(), ErrProtocol) {
			t.Errorf("%d bytes were held, and the fault is %v", most, r.client.Fault())
		}
	})
}

func TestAgentThatWaitsForEachStreamToGoNeverPassesTheBound(t *testing.T) {
	client, agent, err := Pipe(false, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	go client.Serve(func(_ Request, stream *Stream) { _, _ = io.CopyN(io.Discard, stream, 1) })
	var relays sync.WaitGroup
	for range MaxAgentStreams {
		relays.Go(func() {
			for i := range 10 {
				stream, err := agent.Open(Request{Op: OpConnect})
				if err != nil {
					return
				}
				if i%2 == 0 { // the daemon closes first
					_, _ = stream.Write([]byte{1})
					_, _, _ = stream.Next()
				}
				_ = stream.Close()
				<-stream.Gone()
			}
		})
	}
	relays.Wait()
	if fault := client.Fault(); fault != nil {
		t.Error(fault)
	}
}

func TestStreamBytesCoversTheWorstStreamAndCloseFreesIt(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		const streams = 16
		// The largest reply, with the most values, and then a window that is filled in the way that grows its buffer most.
		entries := strings.Repeat("{},", maxReplyValues/2-2)
		reply := []byte(`{"Entries":[` + entries + `{"name":"` + strings.Repeat("n", MaxReplyBytes-len(entries)-30) + `"}]}`)
		filler := make([]byte, daemonWindow)
		client := connect(t, func(_ *Session, s *Stream) {
			_ = s.Send(KindReply, reply)
			_, _ = s.Conn.Write(filler[:daemonWindow-1024])
			_, _ = s.Conn.Write(filler)
		})
		before := liveBytes()

		var ops [streams]*Operation
		var kept [streams]struct {
			page  Page
			piece []byte
		}
		for i := range ops {
			op, err := client.begin(t.Context(), Request{Op: OpStat}, &kept[i].page)
			if err != nil {
				t.Fatal(err)
			}
			ops[i] = op
			kept[i].piece = make([]byte, transferBytes)
			op.frame = make([]byte, 0, HeaderBytes+MaxReplyBytes) // as Next leaves it
		}
		synctest.Wait()

		if each := (liveBytes() - before) / streams; each > StreamBytes || each < StreamBytes/2 {
			t.Errorf("a stream holds %d bytes, and StreamBytes is %d", each, StreamBytes)
		}
		runtime.KeepAlive(&kept)
		clear(kept[:])
		for _, op := range ops {
			_ = op.Close()
		}
		synctest.Wait()
		if each := (liveBytes() - before) / streams; each > 128<<10 {
			t.Errorf("a closed stream holds %d bytes", each)
		}
		runtime.KeepAlive(ops)
	})
}

func TestReplyThatWouldSwellWhenDecodedIsAFault(t *testing.T) {
	for name, reply := range map[string]string{
		"too long":        `"` + strings.Repeat("a", MaxReplyBytes) + `"`,
		"too many values": "[" + strings.Repeat(`"\"",`, maxReplyValues) + `""]`,
		"not UTF-8":       `"` + "\xff" + `"`,
	} {
		client := connect(t, func(_ *Session, s *Stream) { _ = s.Send(KindReply, []byte(reply)) })
		if _, err := call[any](t.Context(), client, 0, Request{}); !errors.Is(err, ErrProtocol) {
			t.Errorf("%s: error = %v, want a fault", name, err)
		}
	}
	commas := strings.Repeat(`{,\"`, 2*maxReplyValues)
	client := connect(t, func(_ *Session, s *Stream) { _ = s.SendJSON(KindReply, commas) })
	if got, err := call[string](t.Context(), client, 0, Request{}); err != nil || got != commas {
		t.Errorf("punctuation in a name: %v", err)
	}
}

func FuzzIntakePassesOnExactlyWhatItCounts(f *testing.F) {
	open := linktest.Frame(linktest.Data, linktest.SYN, 2, connectRequest())
	f.Add(append(open, linktest.Frame(linktest.Window, linktest.FIN, 2, nil)...), uint8(3))
	f.Add(append(open, open...), uint8(0))
	f.Add(bytes.Repeat(linktest.Frame(linktest.Ping, linktest.SYN, 0, nil), pingBurst+1), uint8(200))
	f.Fuzz(func(t *testing.T, sent []byte, step uint8) {
		sent = sent[:min(len(sent), maxUnwantedBytes/2)] // nobody is there to throw any away
		budget, book := &purse{limit: 1 << 20}, newLedger()
		book.openAccount = budget.open
		var fault error
		in := newIntake(bytes.NewReader(sent), book, 0, func(err error) { fault = err })
		var passed bytes.Buffer

		_, err := io.CopyBuffer(struct{ io.Writer }{&passed}, in, make([]byte, int(step)+1))

		if !errors.Is(err, fault) || !bytes.HasPrefix(sent, passed.Bytes()) || err == nil && len(sent)-passed.Len() >= muxHeaderBytes {
			t.Errorf("%d of %d bytes passed, with the error %v and the fault %v", passed.Len(), len(sent), err, fault)
		}
		book.end()
		if held, _ := budget.now(); held != 0 || book.unwanted != 0 || book.agentOpened > MaxAgentStreams {
			t.Errorf("left: %d bytes, %d unwanted, %d streams", held, book.unwanted, book.agentOpened)
		}
	})
}
