package link

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"golang.org/x/time/rate"
)

// yamux buffers whatever a window permits, accepts streams and answers pings
// without asking anybody. So the daemon reads each of its headers first.

// The parts of yamux's header that matter here. Its specification fixes them.
const (
	muxHeaderBytes = 12

	muxData   = 0
	muxWindow = 1
	muxPing   = 2

	muxOpens  = 1 // SYN
	muxCloses = 4 // FIN
	muxResets = 8 // RST
)

// pingBurst is how many pings may come ahead of the heartbeat. yamux starts a goroutine for each.
const pingBurst = 64

// intake passes on what the agent sends, and enters it in the ledger before yamux holds any of it.
type intake struct {
	source *bufio.Reader
	ledger *ledger
	pings  *rate.Limiter
	// violate is told why a read fails, if that is the agent's fault.
	violate func(error)
	left    int64 // of the current frame, its header included
}

func newIntake(source io.Reader, ledger *ledger, heartbeat time.Duration, violate func(error)) *intake {
	var pace rate.Limit
	if heartbeat > 0 {
		pace = 2 * rate.Every(heartbeat)
	}
	return &intake{source: bufio.NewReader(source), ledger: ledger, pings: rate.NewLimiter(pace, pingBurst), violate: violate}
}

func (in *intake) Read(p []byte) (int, error) {
	if in.left == 0 {
		header, err := in.source.Peek(muxHeaderBytes)
		if err != nil {
			return 0, err
		}
		if err := in.admit(header); err != nil {
			in.violate(err)
			return 0, err
		}
	}
	n, err := in.source.Read(p[:min(int64(len(p)), in.left)])
	in.left -= int64(n)
	return n, err
}

func (in *intake) admit(header []byte) error {
	kind := header[1]
	flags := binary.BigEndian.Uint16(header[2:])
	id := binary.BigEndian.Uint32(header[4:])
	var data int64
	if kind == muxData {
		data = int64(binary.BigEndian.Uint32(header[8:]))
	}
	in.left = muxHeaderBytes + data

	if kind == muxPing && flags&muxOpens != 0 && !in.pings.Allow() {
		return fmt.Errorf("%w: a flood of pings", ErrProtocol)
	}
	if kind != muxData && kind != muxWindow {
		return nil
	}
	if data > daemonWindow {
		return fmt.Errorf("%w: %d bytes at once, which is past a stream's window", ErrProtocol, data)
	}
	if flags&muxOpens != 0 {
		if err := in.ledger.agentOpens(id); err != nil {
			return err
		}
	}
	if data > 0 {
		if err := in.ledger.arrives(id, data); err != nil {
			return err
		}
	}
	if flags&(muxCloses|muxResets) != 0 {
		in.ledger.agentCloses(id)
	}
	return nil
}
