package linktest

import (
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
)

// Peer stands where an agent would, and writes yamux's frames itself, so that it can break any rule.
type Peer struct {
	conn net.Conn
	deaf atomic.Bool
	last uint32
}

// NewPeer returns a peer that accepts any greeting, and the connection to give the daemon's end.
// After its answer it throws away all that it is sent.
func NewPeer() (peer *Peer, daemon net.Conn) {
	near, far := net.Pipe()
	peer = &Peer{conn: far}
	go func() {
		const greetingBytes = 16
		scrap := make([]byte, 32<<10)
		_, err := io.ReadFull(far, scrap[:greetingBytes])
		if err == nil {
			_, err = far.Write(scrap[:greetingBytes])
		}
		for err == nil && !peer.deaf.Load() {
			_, err = far.Read(scrap)
		}
	}()
	return peer, near
}

// StopReading has the peer take no more than it is already waiting for.
func (p *Peer) StopReading() { p.deaf.Store(true) }

// Write sends bytes as they are.
func (p *Peer) Write(raw []byte) (int, error) { return p.conn.Write(raw) }

// Close hangs up.
func (p *Peer) Close() error { return p.conn.Close() }

// The kinds of yamux's frames, and their flags.
const (
	Data   = 0
	Window = 1
	Ping   = 2

	SYN = 1
	FIN = 4
	RST = 8
)

// Frame returns one of yamux's frames.
func Frame(kind byte, flags uint16, id uint32, data []byte) []byte {
	frame := binary.BigEndian.AppendUint16([]byte{0, kind}, flags)
	frame = binary.BigEndian.AppendUint32(frame, id)
	frame = binary.BigEndian.AppendUint32(frame, uint32(len(data)))
	return append(frame, data...)
}

// Send writes one of yamux's frames.
func (p *Peer) Send(kind byte, flags uint16, id uint32, data []byte) error {
	_, err := p.conn.Write(Frame(kind, flags, id, data))
	return err
}

// Open opens a stream whose first bytes are data.
func (p *Peer) Open(data []byte) (id uint32, err error) {
	p.last += 2
	return p.last, p.Send(Data, SYN, p.last, data)
}
