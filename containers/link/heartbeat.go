package link

import (
	"errors"
	"time"
)

// missedBeats is how many beats of silence end a link.
const missedBeats = 3

// ErrSilent is the fault of a link that has a heartbeat, and on which nothing has arrived for too long.
var ErrSilent = errors.New("the other side of the link has gone silent")

// keepBeating pings the other side and listens for it, until the link ends. A zero interval does neither.
func (s *Session) keepBeating(interval time.Duration) {
	if interval <= 0 {
		return
	}
	// Apart from the listening, since a ping blocks on a stream that has died.
	go s.every(interval, func() { _, _ = s.mux.Ping() })

	go s.every(interval, func() {
		if s.transport.heard.Swap(false) {
			s.missed.Store(0)
		} else if s.missed.Add(1) >= missedBeats {
			s.Break(ErrSilent)
		}
	})
}

func (s *Session) every(interval time.Duration, act func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-s.Done():
			return
		case <-ticker.C:
			act()
		}
	}
}
