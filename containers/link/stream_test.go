package link

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"testing"
	"testing/iotest"
	"testing/synctest"

	"github.com/sandboxd/sandboxd/api"
)

// recording is a connection that yields what an agent sent.
type recording struct {
	net.Conn
	sent io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.sent.Read(p) }

func frame(kind Kind, payload string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload))), payload...)
}

func TestOnlyAnEndFrameMakesATransferWhole(t *testing.T) {
	whole := bytes.Join([][]byte{frame(KindData, "ab"), frame(KindData, ""), frame(KindData, "c"), frame(KindEnd, "")}, nil)
	for cut := range len(whole) + 1 {
		sent := iotest.OneByteReader(bytes.NewReader(whole[:cut]))
		data, err := io.ReadAll(newStream(recording{sent: sent}, maxAgentFrame, func(error) {}))
		if cut < len(whole) && !errors.Is(err, ErrClosed) || cut == len(whole) && (err != nil || string(data) != "abc") {
			t.Errorf("%d of %d bytes gave %q, %v", cut, len(whole), data, err)
		}
	}
}

func TestAReplyCanFollowDataThatWasReadExactly(t *testing.T) {
	sent := bytes.NewReader(append(frame(KindData, "ab"), frame(KindReply, "7")...))
	stream, reply := newStream(recording{sent: sent}, maxAgentFrame, func(error) {}), 0
	_, err := io.ReadFull(stream, make([]byte, 2))
	if err := errors.Join(err, stream.Receive(KindReply, &reply)); err != nil || reply != 7 {
		t.Errorf("the reply is %d, %v, want 7", reply, err)
	}
}

func TestOnlyALongTransferGetsLargePieces(t *testing.T) {
	for size, want := range map[int]int{100: 8 << 10, 4 << 20: ChunkBytes, 16 << 20: transferBytes} {
		largest := 0
		total, err := inPieces(bytes.NewReader(make([]byte, size)), HeaderBytes, transferBytes, func(piece []byte) error {
			largest = max(largest, cap(piece))
			return nil
		})
		if err != nil || total != int64(size) || largest != want {
			t.Errorf("%d of %d bytes went through a buffer of %d, %v, want one of %d", total, size, largest, err, want)
		}
	}
}

// halfClosing is like a stream of the link: closing it does not end its input.
type halfClosing struct{ net.Conn }

func (halfClosing) Close() error { return nil }

func TestAReadAfterCloseDoesNotWaitForTheOtherSide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, silent := net.Pipe()
		defer silent.Close()
		stream := newStream(halfClosing{near}, maxAgentFrame, func(error) {})
		_ = stream.Close()
		synctest.Wait()
		if _, err := stream.Read(make([]byte, 1)); !errors.Is(err, ErrClosed) {
			t.Errorf("the read gave %v, want %v", err, ErrClosed)
		}
	})
}

func FuzzDecoderStaysBoundedAndReportsEveryViolation(f *testing.F) {
	for _, seed := range [][]byte{
		append(frame(KindReply, `{"Code": 1, "Counters": {"OOMKills": 2}}`), frame(KindData, "out")...),
		frame(KindReply, `{"Entries": [{"name": "a", "modified_at": "soon"}], "Next": "!"}`),
		frame(KindError, `{"code": "too_large", "detail": "big", "size_bytes": 3}`),
		frame(KindError, `{"code": "quota_exceeded", "status": 200, "retryable": true}`),
		frame(KindRequest, `{"op": "connect", "host": "a.test", "port": 70000}`),
		frame(0, ""), frame(kindLimit, ""), {byte(KindData), 0xff, 0xff, 0xff, 0xff},
	} {
		for shape := range byte(5) {
			f.Add(seed, shape)
		}
	}
	f.Fuzz(func(t *testing.T, sent []byte, shape byte) {
		const limit = 4096
		var violated bool
		stream := newStream(recording{sent: bytes.NewReader(sent)}, limit, func(error) { violated = true })
		var err error
		for err == nil {
			switch shape % 5 {
			case 0:
				_, err = stream.Read(make([]byte, 7))
			case 1:
				err = stream.Receive(KindRequest, new(Request))
			default:
				err = stream.Receive(KindReply, []any{new(Exit), new(Page), new(Report)}[shape%5-2])
			}
		}
		if cap(stream.frame) > 4*limit {
			t.Errorf("the buffer grew to %d bytes", cap(stream.frame))
		}
		if violated != errors.Is(err, ErrProtocol) {
			t.Errorf("error = %v, but violated = %v", err, violated)
		}
		if problem, ok := errors.AsType[*api.Error](err); ok && (problem.Retryable || problem.Status < 400 || problem.Code == api.CodeSandboxGone) {
			t.Errorf("the agent passed for the daemon: %+v", problem)
		}
	})
}
