package link

import (
	"context"
	"sync"
	"time"
)

// stoppedPoll is how often a timer that is nearly due looks at a clock that stands still.
const stoppedPoll = 100 * time.Millisecond

// Clock is a sandbox's own time, which stands still while the sandbox is held. Each end of a link has one. The zero Clock runs.
type Clock struct {
	mu        sync.Mutex
	stoppedAt time.Time
	// lost is the length of the stops that have ended.
	lost time.Duration
	// started is closed when the stop under way ends, and is nil while the clock runs.
	started chan struct{}
}

// Stop can be repeated.
func (c *Clock) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started == nil {
		c.stoppedAt = time.Now()
		c.started = make(chan struct{})
	}
}

// Start can be repeated.
func (c *Clock) Start() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started != nil {
		c.lost += time.Since(c.stoppedAt)
		close(c.started)
		c.started = nil
	}
}

// state returns how far the clock is behind, and while it stands still a channel that is closed when it starts.
func (c *Clock) state() (behind time.Duration, started <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.started == nil {
		return c.lost, nil
	}
	return c.lost + time.Since(c.stoppedAt), c.started
}

// Now is only for comparing with the same clock's other times.
func (c *Clock) Now() time.Time {
	behind, _ := c.state()
	return time.Now().Add(-behind)
}

// onWall returns when the clock will reach one of its times, if it does not stop on the way.
func (c *Clock) onWall(at time.Time) time.Time {
	behind, _ := c.state()
	return at.Add(behind)
}

// wait is how long a timer sleeps before it looks at one of the clock's times again. It is not positive once that has come.
func (c *Clock) wait(until time.Time) time.Duration {
	behind, started := c.state()
	left := time.Until(until.Add(behind))
	if left > 0 && started != nil {
		return max(left, stoppedPoll)
	}
	return left
}

// AfterFunc is [time.AfterFunc] by this clock.
func (c *Clock) AfterFunc(delay time.Duration, act func()) (stop func()) {
	due := c.Now().Add(delay)
	var mu sync.Mutex
	var timer *time.Timer // nil once it has been stopped
	isDue := func() bool {
		mu.Lock()
		defer mu.Unlock()
		left := c.wait(due)
		if timer != nil && left > 0 {
			timer.Reset(left)
		}
		return timer != nil && left <= 0
	}
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(delay, func() {
		if isDue() {
			act()
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			timer.Stop()
			timer = nil
		}
	}
}

// After is [time.After] by this clock. The caller must call stop.
func (c *Clock) After(delay time.Duration) (due <-chan struct{}, stop func()) {
	signal := make(chan struct{})
	return signal, c.AfterFunc(delay, func() { close(signal) })
}

// WithTimeout is [context.WithTimeout] by this clock.
func (c *Clock) WithTimeout(ctx context.Context, delay time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := c.AfterFunc(delay, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
