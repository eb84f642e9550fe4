package link

import (
	"fmt"
	"sync"
	"time"
)

const (
	// MaxAgentStreams is how many streams the agent may have opened that either side has yet to close.
	MaxAgentStreams = 256
	// maxAgentRequest bounds a whole frame on such a stream. A request holds no more than a host's name.
	maxAgentRequest = 4 << 10
	// idleStreamBytes is what such a stream takes before any data: its goroutines, and its request.
	idleStreamBytes = 48 << 10
	// graceBytes may wait on such a stream whatever its account says, so that a program can be told why it is refused.
	graceBytes = 16 << 10
	// maxUnwantedBytes bounds what has arrived on closed streams and is yet to be thrown away.
	maxUnwantedBytes = 4 << 20
)

// Account counts the memory of one stream against somebody.
type Account interface {
	// Resize makes it hold exactly bytes, unless that is refused. Overdraw cannot be refused.
	Resize(bytes int64) error
	Overdraw(bytes int64)
	Close()
}

// ledger is the daemon's record of what each stream of a link holds.
type ledger struct {
	// discarded is signalled when unwanted falls.
	discarded chan struct{}

	mu          sync.Mutex
	openAccount func() Account // nil if nobody is charged
	tabs        map[uint32]*tab
	agentOpened int
	unwanted    int64
}

// tab is one stream's entry. The ledger's lock guards it.
type tab struct {
	ledger *ledger
	id     uint32
	// stream is nil until the stream has been accepted.
	stream *Stream
	// account is nil for a stream that the daemon opened, for which its caller has reserved StreamBytes.
	account Account

	unread, mostUnread, reserved int64
	// counted says that it is among agentOpened, and refused that its account could not take what arrived.
	counted, refused        bool
	closedHere, closedThere bool
}

func newLedger() *ledger {
	return &ledger{tabs: map[uint32]*tab{}, discarded: make(chan struct{}, 1)}
}

// ChargeTo has each stream that the agent opens from now on counted in an account of its own.
func (c *Client) ChargeTo(open func() Account) {
	l := c.transport.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	l.openAccount = open
}

func (l *ledger) agentOpens(id uint32) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if id%2 != 0 || l.tabs[id] != nil {
		return fmt.Errorf("%w: a stream's number that is not the agent's to use", ErrProtocol)
	}
	if l.agentOpened >= MaxAgentStreams {
		return fmt.Errorf("%w: more than %d streams of the agent's own", ErrProtocol, MaxAgentStreams)
	}
	l.agentOpened++
	t := &tab{ledger: l, id: id, counted: true}
	if l.openAccount != nil {
		t.account = l.openAccount()
		t.account.Overdraw(t.bytes())
	}
	l.tabs[id] = t
	return nil
}

// attach gives a tab to a stream that has been opened or accepted, and says whether it must be closed at once.
func (l *ledger) attach(id uint32, stream *Stream) (refused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tabs[id]
	if t == nil {
		t = &tab{ledger: l, id: id}
		l.tabs[id] = t
	}
	t.stream = stream
	stream.tab = t
	return t.refused
}

// arrives enters data that yamux is about to buffer. A stream whose account cannot take it is cut.
func (l *ledger) arrives(id uint32, bytes int64) error {
	if cut := l.enter(id, bytes); cut != nil {
		_ = cut.Close()
	}
	if !l.congested() {
		return nil
	}
	// Throwing away needs only that the agent reads its side of the link.
	deadline := time.NewTimer(Patience)
	defer deadline.Stop()
	for l.congested() {
		select {
		case <-l.discarded:
		case <-deadline.C:
			return fmt.Errorf("%w: it writes to closed streams, and reads nothing", ErrProtocol)
		}
	}
	return nil
}

func (l *ledger) enter(id uint32, bytes int64) (cut *Stream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tabs[id]
	if t == nil {
		return nil
	}
	t.unread += bytes
	if t.unwanted() {
		l.unwanted += bytes
		return nil
	}
	if t.unread <= t.mostUnread {
		return nil
	}
	t.mostUnread = t.unread
	if t.account == nil || t.account.Resize(t.bytes()) == nil {
		return nil
	}
	t.account.Overdraw(t.bytes())
	if t.unread <= graceBytes {
		return nil
	}
	t.refused = true
	l.unwanted += t.unread
	return t.stream
}

func (l *ledger) congested() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.unwanted > maxUnwantedBytes
}

func (l *ledger) agentCloses(id uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if t := l.tabs[id]; t != nil {
		t.closedThere = true
		t.uncount()
	}
}

// end gives back all that the link's streams held.
func (l *ledger) end() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.openAccount = nil
	for _, t := range l.tabs {
		t.forget()
	}
}

// bytes counts what waits twice, since yamux's buffer doubles as it grows and never shrinks.
func (t *tab) bytes() int64 { return idleStreamBytes + 2*t.mostUnread + t.reserved }

func (t *tab) unwanted() bool { return t.closedHere || t.refused }

// uncount frees a place at the very step after which the agent may take it to be free.
func (t *tab) uncount() {
	if t.counted && t.closedHere && t.closedThere {
		t.counted = false
		t.ledger.agentOpened--
	}
}

// forget can be repeated.
func (t *tab) forget() {
	t.take(t.unread)
	delete(t.ledger.tabs, t.id)
	if t.account != nil {
		t.account.Close()
		t.account = nil
	}
}

func (t *tab) take(bytes int64) {
	bytes = min(bytes, t.unread)
	t.unread -= bytes
	if !t.unwanted() {
		return
	}
	t.ledger.unwanted -= bytes
	if t.unread == 0 {
		t.mostUnread = 0 // the buffer is freed once it is empty
		t.settle()
	}
	select {
	case t.ledger.discarded <- struct{}{}:
	default:
	}
}

// settle tells the account of a fall.
func (t *tab) settle() {
	if t.account != nil {
		t.account.Overdraw(t.bytes())
	}
}

// locked calls change under the ledger's lock. The agent's streams have no tab, and then it does nothing.
func (t *tab) locked(change func()) {
	if t == nil {
		return
	}
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	change()
}

func (t *tab) read(bytes int) { t.locked(func() { t.take(int64(bytes)) }) }

// served gives back what the stream's handler had reserved.
func (t *tab) served() {
	t.locked(func() {
		t.reserved = 0
		t.settle()
	})
}

func (t *tab) gone() { t.locked(t.forget) }

func (t *tab) close() {
	t.locked(func() {
		if !t.unwanted() {
			t.ledger.unwanted += t.unread
		}
		t.closedHere = true
		t.mostUnread = t.unread
		t.uncount()
	})
}

// Reserve counts memory that serves a stream of the agent's, until its handler returns. A negative number gives some back.
func (s *Stream) Reserve(bytes int64) (err error) {
	t := s.tab
	t.locked(func() {
		bytes = max(bytes, -t.reserved)
		if t.account != nil {
			err = t.account.Resize(t.bytes() + bytes)
		}
		if err == nil {
			t.reserved += bytes
		}
	})
	return err
}
