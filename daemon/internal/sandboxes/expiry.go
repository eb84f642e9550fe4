package sandboxes

import (
	"cmp"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

// expiry is guarded by the Sandbox's lock. Its times are monotonic, so setting
// the host's clock ends nothing early.
type expiry struct {
	expires  time.Time
	active   time.Time
	leases   int
	pins     int // the leases that give no way to the agent
	timer    *time.Timer
	draining bool
}

// drainIdle is how long a sandbox with a persist may be idle during a drain: more than the gap between a caller's steps.
const drainIdle = 5 * time.Second

// due needs s.mu. It returns the next ending, if nothing happens before it.
func (s *Sandbox) due() (time.Time, api.EndReason) {
	patience := s.plan.Idle
	if s.draining && s.plan.Persist != "" {
		patience = min(cmp.Or(patience, drainIdle), drainIdle)
	}
	if idle := s.active.Add(patience); patience > 0 && s.leases == 0 && idle.Before(s.expires) {
		return idle, api.EndIdle
	}
	return s.expires, api.EndExpired
}

// rearm needs s.mu.
func (s *Sandbox) rearm() {
	if s.record.State != api.StateRunning {
		return
	}
	at, _ := s.due()
	if s.timer == nil {
		s.timer = time.AfterFunc(time.Until(at), s.expire)
	} else {
		s.timer.Reset(time.Until(at))
	}
}

func (s *Sandbox) expire() {
	s.endIf(func() api.EndReason {
		if at, reason := s.due(); !time.Now().Before(at) {
			return reason
		}
		s.rearm()
		return ""
	})
}

func (s *Sandbox) setDraining(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.draining = on
	s.rearm()
}

// touch only notes the time. The timer finds out when it fires.
func (s *Sandbox) touch() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active = time.Now()
}

// allowForPull adds the wait for an image to the lifetime, unless it was no more than a lookup.
func (s *Sandbox) allowForPull(waited time.Duration) {
	if waited < time.Second {
		return
	}
	s.update(func() {
		s.expires = s.expires.Add(waited)
		s.record.ExpiresAt = s.expires.UTC()
	})
}
