package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link/linktest"
)

// connectWithBypass returns both ends of a link whose agent serves nothing yet.
func connectWithBypass(t *testing.T) (*Client, *Session) {
	client, agent, err := Pipe(true, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = errors.Join(client.Close(), agent.Close()) })
	return client, agent
}

// store is an agent that sends each whole upload to kept, and answers with the route's name.
// At /full it has room for one byte.
func store(route string, kept chan<- []byte) func(Request, *Stream) {
	return func(request Request, stream *Stream) {
		if request.Path == "/full" {
			_, _ = stream.Read(make([]byte, 1))
			_ = stream.SendJSON(KindError, api.Errorf(api.CodeNoSpace, "full"))
		} else if content, err := io.ReadAll(stream); err != nil {
			_ = stream.SendJSON(KindError, api.Errorf(api.CodeInternal, "%v", err))
		} else {
			kept <- content
			_ = stream.SendJSON(KindReply, api.Entry{Name: route})
		}
	}
}

// endless is a reader that never ends, and is called before each read.
type endless func()

func (before endless) Read(p []byte) (int, error) {
	before()
	return len(p), nil
}

func TestBypassStaysInStepHoweverAnUploadEnds(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		client, agent := connectWithBypass(t)
		kept := make(chan []byte, 1)
		go agent.ServeBypass(store("bypass", kept))
		source := rand.NewChaCha8([32]byte{1})
		random, pool := rand.New(source), make([]byte, 2*transferBytes)
		_, _ = source.Read(pool)

		for round := range 100 {
			ctx, cancel := context.WithCancel(t.Context())
			content := pool[round:][:random.IntN(len(pool)-round)>>random.IntN(21)]
			write := func(path string, rest io.Reader) (api.Entry, error) {
				return client.WriteFile(ctx, path, nil, io.MultiReader(bytes.NewReader(content), rest))
			}
			switch random.IntN(4) {
			case 0:
				if _, err := write("/f", iotest.ErrReader(io.ErrUnexpectedEOF)); !errors.Is(err, io.ErrUnexpectedEOF) {
					t.Fatalf("round %d: a body that fails gave %v", round, err)
				}
			case 1:
				if _, err := write("/f", endless(cancel)); !errors.Is(err, context.Canceled) {
					t.Fatalf("round %d: a cancelled upload gave %v", round, err)
				}
			case 2:
				_, err := write("/full", endless(func() { time.Sleep(time.Second) }))
				if problem, _ := errors.AsType[*api.Error](err); problem == nil || problem.Code != api.CodeNoSpace {
					t.Fatalf("round %d: a refused upload gave %v", round, err)
				}
			default:
				if entry, err := write("/f", strings.NewReader("")); err != nil || entry.Name != "bypass" || !bytes.Equal(<-kept, content) {
					t.Fatalf("round %d: %d bytes did not arrive by the bypass: %+v, %v", round, len(content), entry, err)
				}
			}
			cancel()
			if synctest.Wait(); len(kept) > 0 {
				t.Fatalf("round %d: an upload that was not whole was kept", round)
			}
			time.Sleep(2 * stall) // no deadline of one upload may reach the next
		}
	})
}

func TestUploadDoesNotWaitForOneThatHoldsTheBypass(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		client, agent := connectWithBypass(t)
		kept := make(chan []byte, 2)
		go agent.ServeBypass(store("bypass", kept))
		go agent.Serve(store("mux", kept))

		slow, feed := io.Pipe()
		first := make(chan api.Entry)
		go func() {
			entry, _ := client.WriteFile(t.Context(), "/a", nil, slow)
			first <- entry
		}()
		time.Sleep(2 * stall) // a slow caller is not the agent's fault
		if entry, err := client.WriteFile(t.Context(), "/b", nil, strings.NewReader("b")); err != nil || entry.Name != "mux" || string(<-kept) != "b" {
			t.Errorf("the second upload gave %+v, %v", entry, err)
		}
		_, _ = feed.Write([]byte("a"))
		_ = feed.Close()
		if entry := <-first; entry.Name != "bypass" || string(<-kept) != "a" {
			t.Errorf("the first upload gave %+v", entry)
		}
	})
}

func TestCancelledUploadReturnsAtOnceAndCommitsNothing(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		client, agent := connectWithBypass(t)
		kept := make(chan []byte, 1)
		go agent.ServeBypass(func(request Request, stream *Stream) {
			time.Sleep(stall / 2)
			store("bypass", kept)(request, stream)
		})
		for patience, content := range map[time.Duration]string{0: "", time.Second: "content"} {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			began := time.Now()
			_, err := client.WriteFile(ctx, "/f", nil, strings.NewReader(content))
			if cancel(); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != patience {
				t.Errorf("the upload gave %v after %v, want its deadline after %v", err, time.Since(began), patience)
			}
			if time.Sleep(2 * stall); len(kept) > 0 {
				t.Fatalf("%q was kept", <-kept)
			}
		}
		if entry, err := client.WriteFile(t.Context(), "/f", nil, strings.NewReader("next")); err != nil || entry.Name != "bypass" || string(<-kept) != "next" {
			t.Errorf("the next upload gave %+v, %v", entry, err)
		}
	})
}

func TestAgentThatMisbehavesOnTheBypassLosesItsLink(t *testing.T) {
	for name, c := range map[string]struct {
		agent func(*Stream)
		fault error
	}{
		"reads nothing":          {func(*Stream) {}, ErrUnresponsive},
		"reads only the request": {func(s *Stream) { _, _, _ = s.Next() }, ErrUnresponsive},
		"never answers":          {func(s *Stream) { _, _ = io.Copy(io.Discard, s.Conn) }, ErrUnresponsive},
		"answers and reads no more": {func(s *Stream) {
			_ = errors.Join(s.Receive(KindRequest, nil), s.SendJSON(KindReply, api.Entry{}))
		}, ErrUnresponsive},
		"answers with data": {func(s *Stream) {
			_ = errors.Join(s.Receive(KindRequest, nil), s.Send(KindData, []byte("x")))
			_, _ = io.Copy(io.Discard, s.Conn)
		}, ErrProtocol},
		"hangs up": {func(s *Stream) { _ = errors.Join(s.Receive(KindRequest, nil), s.Conn.Close()) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			linktest.InBubble(t, func(t *testing.T) {
				client, agent := connectWithBypass(t)
				go c.agent(newStream(agent.transport.bypass, maxDaemonFrame, func(error) {}))
				_, err := client.WriteFile(t.Context(), "/f", nil, strings.NewReader("content"))
				if err == nil || !errors.Is(client.Fault(), c.fault) {
					t.Errorf("error = %v and fault = %v, want the fault %v", err, client.Fault(), c.fault)
				}
				<-client.Done()
			})
		})
	}
}
