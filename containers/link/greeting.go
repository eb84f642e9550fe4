package link

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// Version changes whenever an agent and a daemon of different releases could misread each other.
const Version = 1

const greetingMagic = "sandboxd"

// ErrVersion means that the other side speaks another version of the link, or something else altogether.
var ErrVersion = errors.New("sandboxd and sandbox-agent are not of one release")

// Terms are what an engine asks of a link. The zero Terms suit a stream that always reports its own end.
type Terms struct {
	// Bypass, if set, yields the second byte stream. It is called once, if the agent has one to offer.
	Bypass func() (net.Conn, error)
	// Heartbeat, if set, is how often each side shows that it lives. The link
	// ends on either side once the other has been silent for a few beats.
	Heartbeat time.Duration
	// Slow gives the agent a minute in place of [Patience], where it has no priority over busy commands.
	Slow bool
}

// greeting opens a link: first the daemon's, then the agent's. Its size and its first two fields are the same in every version.
type greeting struct {
	Magic           [len(greetingMagic)]byte
	Version         uint16
	Bypass          bool
	_               byte
	HeartbeatMillis uint32
}

func newGreeting(bypass bool, heartbeat time.Duration) greeting {
	g := greeting{Version: Version, Bypass: bypass, HeartbeatMillis: uint32(heartbeat.Milliseconds())}
	copy(g.Magic[:], greetingMagic)
	return g
}

func (g greeting) heartbeat() time.Duration {
	return time.Duration(g.HeartbeatMillis) * time.Millisecond
}

func (g greeting) check() error {
	if string(g.Magic[:]) != greetingMagic {
		return fmt.Errorf("%w: the other side did not open the link with its version", ErrVersion)
	}
	if g.Version != Version {
		return fmt.Errorf("%w: this side speaks version %d of the link, and the other %d", ErrVersion, Version, g.Version)
	}
	return nil
}

// greetAgent returns the agent's answer to the daemon's terms.
func greetAgent(conn io.ReadWriteCloser, terms Terms) (answer greeting, err error) {
	deadline := time.AfterFunc(Patience, func() { _ = conn.Close() })
	err = binary.Write(conn, binary.BigEndian, newGreeting(terms.Bypass != nil, terms.Heartbeat))
	if err == nil {
		err = binary.Read(conn, binary.BigEndian, &answer)
	}
	if !deadline.Stop() {
		return answer, ErrUnresponsive
	}
	if err != nil {
		return answer, ErrClosed
	}
	return answer, answer.check()
}

// greetDaemon returns what was agreed. It answers a daemon of any version, so that the daemon can name both.
func greetDaemon(conn io.ReadWriter, hasBypass bool) (greeting, error) {
	var asked greeting
	if err := binary.Read(conn, binary.BigEndian, &asked); err != nil {
		return asked, ErrClosed
	}
	agreed := newGreeting(asked.Bypass && hasBypass, asked.heartbeat())
	if err := binary.Write(conn, binary.BigEndian, agreed); err != nil {
		return agreed, ErrClosed
	}
	return agreed, asked.check()
}

// Pipe returns both ends of a link in memory.
func Pipe(withBypass bool, heartbeat time.Duration) (*Client, *Session, error) {
	near, far := net.Pipe()
	nearBypass, farBypass := net.Pipe()
	terms := Terms{Heartbeat: heartbeat}
	if withBypass {
		terms.Bypass = func() (net.Conn, error) { return nearBypass, nil }
	}
	var agent *Session
	opened := make(chan error)
	go func() {
		var err error
		agent, err = NewAgentSession(far, func() (net.Conn, error) { return farBypass, nil }, SizesFor(0))
		opened <- err
	}()
	client, err := NewClient(near, terms)
	err = errors.Join(err, <-opened)
	return client, agent, err
}
