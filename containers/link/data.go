package link

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// provenBytes is more than the buffers on a transfer's way can hold. Pieces pass
// ChunkBytes only after that much, so a transfer that nobody reads keeps small ones.
const provenBytes = 8 << 20

// Read returns [io.EOF] only after an end frame, so a cut transfer never looks
// whole. Data goes straight into p, without waiting for the rest of its frame.
func (s *Stream) Read(p []byte) (int, error) {
	s.reading.Lock()
	defer s.reading.Unlock()
	for s.end == nil {
		kind, length, err := s.header()
		if err != nil {
			return 0, err
		}
		if kind == KindData && length > 0 {
			n, err := s.readSome(p[:min(len(p), length)])
			binary.BigEndian.PutUint32(s.frame[1:], uint32(length-n)) // the frame is now what is left of it
			s.whole = n == length
			return n, err
		}
		if _, err := s.payload(kind, length); err != nil {
			return 0, err
		}
		switch kind {
		case KindData:
		case KindEnd:
			s.end = io.EOF
		case KindCut:
			s.end = ErrClosed
		default:
			return 0, s.broken("a frame of kind %d among data", kind)
		}
	}
	return 0, s.end
}

func (s *Stream) Write(p []byte) (int, error) {
	written := 0
	for chunk := range slices.Chunk(p, ChunkBytes) {
		if err := s.Send(KindData, chunk); err != nil {
			return written, err
		}
		written += len(chunk)
	}
	return written, nil
}

// CloseWrite says that all data has been sent.
func (s *Stream) CloseWrite() error { return s.Send(KindEnd, nil) }

// SendFrom sends all of r as data, which it reads straight into frames of up to most bytes.
func (s *Stream) SendFrom(r io.Reader, most int) (int64, error) {
	return inPieces(r, HeaderBytes, most, func(frame []byte) error { return s.SendInPlace(KindData, frame) })
}

// Transfer is [io.Copy] for what may be a large file. It calls only Read and Write.
func Transfer(to io.Writer, from io.Reader) (int64, error) { return CopyUpTo(transferBytes, to, from) }

// CopyUpTo is [Transfer] in pieces of up to most bytes.
func CopyUpTo(most int, to io.Writer, from io.Reader) (int64, error) {
	return inPieces(from, 0, most, func(piece []byte) error {
		_, err := to.Write(piece)
		return err
	})
}

// inPieces hands take each piece of from, behind room bytes that are left free.
// The pieces grow with the traffic, up to most: the usual stream carries little,
// and in a large one each piece costs every process on its way a wake-up.
func inPieces(from io.Reader, room, most int, take func([]byte) error) (total int64, err error) {
	buffer := make([]byte, 8<<10)
	for {
		n, err := from.Read(buffer[room:])
		if n > 0 {
			if err := take(buffer[:room+n]); err != nil {
				return total, err
			}
			total += int64(n)
		}
		if errors.Is(err, io.EOF) {
			return total, nil
		} else if err != nil {
			return total, err
		}
		if grown := 4 * len(buffer); room+n == len(buffer) && grown <= most && (grown <= ChunkBytes || total >= provenBytes) {
			buffer = make([]byte, grown)
		}
	}
}
