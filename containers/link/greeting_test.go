package link

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/containers/link/linktest"
)

func TestALinkOpensOnlyWithAnAgentOfItsVersion(t *testing.T) {
	later := newGreeting(false, 0)
	later.Version++
	for name, c := range map[string]struct {
		answer any
		want   error
	}{
		"a later version": {later, ErrVersion},
		"no greeting":     {[]byte("HTTP/1.1 400 Bad"), ErrVersion},
		"silence":         {[]byte("s"), ErrUnresponsive},
	} {
		linktest.InBubble(t, func(t *testing.T) {
			near, far := net.Pipe()
			closed := make(chan struct{})
			go func() {
				defer close(closed)
				_ = binary.Read(far, binary.BigEndian, new(greeting))
				_ = binary.Write(far, binary.BigEndian, c.answer)
				_, _ = io.Copy(io.Discard, far)
			}()

			_, err := NewClient(near, Terms{})

			if !errors.Is(err, c.want) {
				t.Errorf("%s gave %v, want %v", name, err, c.want)
			}
			<-closed
		})
	}
}

func TestAnAgentTellsADaemonOfAnotherVersionItsOwnAndStops(t *testing.T) {
	near, far := net.Pipe()
	answered := make(chan greeting)
	go func() {
		later := newGreeting(false, 0)
		later.Version++
		_ = binary.Write(near, binary.BigEndian, later)
		var answer greeting
		_ = binary.Read(near, binary.BigEndian, &answer)
		answered <- answer
	}()

	_, err := NewAgentSession(far, nil, SizesFor(0))

	if answer := <-answered; !errors.Is(err, ErrVersion) || answer.Version != Version {
		t.Errorf("the agent answered %+v and gave %v", answer, err)
	}
}

// cuttable is a stream that can lose all that is written to it, with no error on either side.
type cuttable struct {
	net.Conn
	cut *atomic.Bool
}

func (c cuttable) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// Close wakes this side's reader. Once the stream is cut, the other side never hears of it.
func (c cuttable) Close() error {
	if c.cut.Load() {
		return c.SetReadDeadline(time.Now())
	}
	return c.Conn.Close()
}

// connectCuttable returns a link whose agent has no bypass to offer.
func connectCuttable(t *testing.T, terms Terms) (client *Client, agent *Session, cut *atomic.Bool) {
	cut = new(atomic.Bool)
	near, far := net.Pipe()
	opened := make(chan error)
	go func() {
		var err error
		agent, err = NewAgentSession(cuttable{far, cut}, nil, SizesFor(0))
		opened <- err
	}()
	client, err := NewClient(cuttable{near, cut}, terms)
	if err := errors.Join(err, <-opened); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(client.Close(), agent.Close()) })
	return client, agent, cut
}

func TestAHeartbeatKeepsAQuietLinkAndEndsACutOneOnBothSides(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		client, agent, cut := connectCuttable(t, Terms{Heartbeat: time.Second})
		time.Sleep(10 * time.Minute)
		if err := errors.Join(client.Fault(), agent.Fault()); err != nil {
			t.Fatalf("a quiet link ended: %v", err)
		}

		cut.Store(true)
		time.Sleep((missedBeats + 2) * time.Second)

		if !errors.Is(client.Fault(), ErrSilent) || !errors.Is(agent.Fault(), ErrSilent) {
			t.Errorf("the faults are %v and %v, want silence on both sides", client.Fault(), agent.Fault())
		}
	})
}

func TestAnAgentWithNoBypassStillTakesUploads(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		client, agent, _ := connectCuttable(t, Terms{Bypass: func() (net.Conn, error) { return nil, errors.New("never offered") }})
		kept := make(chan []byte, 1)
		go agent.ServeBypass(store("bypass", kept))
		go agent.Serve(store("main", kept))

		entry, err := client.WriteFile(t.Context(), "/f", nil, strings.NewReader("content"))

		if err != nil || entry.Name != "main" || string(<-kept) != "content" {
			t.Errorf("the upload gave %+v, %v", entry, err)
		}
	})
}

// scripted is a peer that says what it was given, and ignores what it is told.
type scripted struct{ io.Reader }

func (scripted) Write(p []byte) (int, error) { return len(p), nil }
func (scripted) Close() error                { return nil }

func FuzzGreetingAcceptsOnlyThisVersion(f *testing.F) {
	const ours = greetingMagic + "\x00\x01"
	f.Add([]byte(ours + "\x01\x00\x00\x00\x03\xe8"))
	f.Add([]byte(greetingMagic + "\x00\x02\x00\x00\x00\x00\x00\x00"))
	f.Add([]byte("HTTP/1.1 400 Bad Request"))
	f.Fuzz(func(t *testing.T, said []byte) {
		want := len(said) >= 16 && strings.HasPrefix(string(said), ours)
		_, daemonErr := greetAgent(scripted{strings.NewReader(string(said))}, Terms{})
		agreed, agentErr := greetDaemon(scripted{strings.NewReader(string(said))}, false)
		if (daemonErr == nil) != want || (agentErr == nil) != want || want && agreed.Bypass {
			t.Errorf("the daemon said %v and the agent %v, with %+v", daemonErr, agentErr, agreed)
		}
	})
}
