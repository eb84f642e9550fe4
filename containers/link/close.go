package link

import (
	"context"
	"time"
)

// Close abandons the operation, wakes this side's reader and writers, and frees the stream's buffers.
func (s *Stream) Close() error {
	s.closing.Do(func() {
		s.tab.close()
		close(s.closed)
		_ = s.SetReadDeadline(time.Unix(1, 0))
		go func() {
			_ = s.Conn.Close()
			s.dropFrame()
			s.drain()
			s.tab.gone()
			s.markGone()
		}()
	})
	return nil
}

// dropFrame waits until no read is under way. The frame must be whole, or the stream closed.
func (s *Stream) dropFrame() {
	s.reading.Lock()
	defer s.reading.Unlock()
	s.frame, s.whole = nil, false
}

// drain throws away what comes, until the other side closes too or the link ends. yamux can only
// half-close. Unless we read on, the other side blocks in a write and never sees the close.
func (s *Stream) drain() {
	shrinker, _ := s.Conn.(interface{ Shrink() })
	scrap := make([]byte, 256)
	for {
		if shrinker != nil {
			shrinker.Shrink()
		}
		_ = s.SetReadDeadline(time.Time{})
		n, err := s.Conn.Read(scrap)
		s.tab.read(n)
		if n == 0 && err != nil && !isTimeout(err) {
			return
		}
		if n == len(scrap) && n < 8<<10 {
			scrap = make([]byte, 8<<10)
		}
	}
}

// Closed is closed once this side has called Close.
func (s *Stream) Closed() <-chan struct{} { return s.closed }

// Gone is closed after Close, once the other side has closed the stream too or the link has ended.
func (s *Stream) Gone() <-chan struct{} { return s.gone.Done() }

func (s *Stream) onGone(act func()) { context.AfterFunc(s.gone, act) }
