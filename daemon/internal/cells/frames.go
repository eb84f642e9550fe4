package cells

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"fmt"

	"github.com/sandboxd/sandboxd/daemon/internal/fair"
)

// An interpreter has only the three standard descriptors.
//
// Requests go to its standard input: a line with the sizes of some parts, and
// then the parts.
//
// Its messages share the two output pipes with whatever the cell, C code and
// subprocesses write. That keeps all in order, needs no thread in Python to
// drain a pipe, and loses nothing to a crash. A message is cut into frames that
// a pipe takes atomically: a random marker, the kind, flags, two bytes of length
// and the payload. Output cannot hold the marker by accident. Code that digs it
// out can only lie about its own results.

// kind says what a message is.
type kind byte

const (
	kindStdout    kind = '1' // bytes between frames
	kindStderr    kind = '2' // likewise, or a frame from a kernel's sys.stderr
	kindReady     kind = 'R'
	kindBegun     kind = 'B' // from now on the cell can be interrupted; a kernel adds its number
	kindTraceback kind = 'T' // of a one-off cell
	kindOutput    kind = 'O' // a kernel's richOutput
	kindDone      kind = 'D' // a kernel's report, which ends the cell's part of stdout
	kindFlushed   kind = 'F' // the end of the cell's part of stderr
	kindOversize  kind = 'X' // stands for a message past maxMessageBytes, or its caller's budget

	firstFrame, lastFrame = 1, 2
	frameHeaderBytes      = 4
	maxMessageBytes       = 16 << 20
	// freeMessageBytes holds any traceback or report, which a full budget must not cost a cell.
	freeMessageBytes = 2 * maxErrorBytes
)

// listener takes messages. The bytes are valid only during the call.
type listener func(kind, []byte)

// newMarker starts with a byte that UTF-8 never has, so no text is held back as a possible start of one.
func newMarker() []byte { return append([]byte{0xff}, rand.Text()...) }

func request(parts ...string) []byte {
	var encoded []byte
	for _, part := range parts {
		encoded = fmt.Appendf(encoded, "%d ", len(part))
	}
	encoded = append(encoded, '\n')
	for _, part := range parts {
		encoded = append(encoded, part...)
	}
	return encoded
}

// splitter takes one pipe apart into messages and plain output.
type splitter struct {
	marker []byte
	plain  kind
	emit   listener

	held    []byte // what is or may be the start of a frame
	message []byte
	// open is the kind of the message so far. A new first frame abandons it, as after an interrupt.
	open kind

	reserve fair.Reserve // nil while nobody wants a message of several frames
	paidFor int
}

// payWith drops the message so far, and has reserve pay for later ones.
func (s *splitter) payWith(reserve fair.Reserve) {
	s.abandon()
	s.reserve = reserve
	s.paidFor = freeMessageBytes
}

func (s *splitter) abandon() {
	s.open = 0
	s.message = nil
}

// afford says whether a message may grow to size.
func (s *splitter) afford(size int) bool {
	if s.reserve == nil || size > maxMessageBytes {
		return false
	}
	if size <= s.paidFor {
		return true
	}
	// Twice, since a message is copied as it grows and when it is decoded.
	if s.reserve(2*int64(size-s.paidFor)) != nil {
		return false
	}
	s.paidFor = size
	return true
}

func (s *splitter) add(data []byte) {
	if len(s.held) > 0 {
		data = append(s.held, data...)
	}
	for {
		at := s.frameStart(data)
		if at > 0 {
			s.emit(s.plain, data[:at])
		}
		data = data[at:]
		start := len(s.marker) + frameHeaderBytes
		if len(data) < start {
			break
		}
		header := data[len(s.marker):start]
		end := start + int(binary.BigEndian.Uint16(header[2:]))
		if len(data) < end {
			break
		}
		s.frame(kind(header[0]), header[1], data[start:end])
		data = data[end:]
	}
	s.held = bytes.Clone(data)
}

// frameStart finds the marker, or else a start of it at the end of data.
func (s *splitter) frameStart(data []byte) int {
	if at := bytes.Index(data, s.marker); at >= 0 {
		return at
	}
	at := max(len(data)-len(s.marker), 0)
	for !bytes.HasPrefix(s.marker, data[at:]) {
		at++
	}
	return at
}

func (s *splitter) frame(k kind, flags byte, payload []byte) {
	switch {
	case flags == firstFrame|lastFrame: // may come from another thread, amid a longer message
		s.emit(k, payload)
		return
	case flags == firstFrame:
		s.abandon()
		s.open = k
	case s.open != k:
		return
	}
	if !s.afford(len(s.message) + len(payload)) {
		s.abandon()
		s.emit(kindOversize, nil)
		return
	}
	s.message = append(s.message, payload...)
	if flags == lastFrame {
		s.emit(k, s.message)
		s.abandon()
	}
}

// end gives up what turned out to be no frame.
func (s *splitter) end() {
	if len(s.held) > 0 && !bytes.HasPrefix(s.held, s.marker) {
		s.emit(s.plain, s.held)
	}
}
