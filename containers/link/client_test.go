package link

import (
	"context"
	"errors"
	"io"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link/linktest"
)

// connect returns the daemon's end of a link to an agent that behaves as handle says.
func connect(t *testing.T, handle func(*Session, *Stream)) *Client {
	client, agent, err := Pipe(false, 0)
	if err != nil {
		t.Fatal(err)
	}
	go client.Serve(func(Request, *Stream) {})
	go agent.Serve(func(_ Request, stream *Stream) {
		handle(agent, stream)
		<-agent.Done()
	})
	t.Cleanup(func() { _ = errors.Join(client.Close(), agent.Close()) })
	return client
}

func started(stream *Stream) { _ = stream.SendJSON(KindReply, Started{Number: 1}) }

func TestAgentThatMisbehavesLosesItsLink(t *testing.T) {
	run := func(command Exec, cancel bool) func(*Client) error {
		return func(client *Client) error {
			process, err := client.Start(command)
			if err != nil {
				return err
			}
			if cancel {
				process.Cancel()
			}
			_, err = process.Wait(func(api.Stream, []byte) {})
			return err
		}
	}
	download := func(client *Client) error {
		file, err := client.ReadFile(context.Background(), "/f", "", new(int64(10)))
		if err == nil {
			defer file.Close()
			_, err = io.ReadAll(file)
		}
		return err
	}
	for name, c := range map[string]struct {
		agent func(*Session, *Stream)
		call  func(*Client) error
		fault error
	}{
		"says nothing":      {func(*Session, *Stream) {}, run(Exec{}, false), ErrUnresponsive},
		"ignores a timeout": {func(_ *Session, s *Stream) { started(s) }, run(Exec{Timeout: time.Hour}, false), ErrUnresponsive},
		"ignores a cancel":  {func(_ *Session, s *Stream) { started(s) }, run(Exec{}, true), ErrUnresponsive},
		"writes on past a timeout": {func(_ *Session, s *Stream) {
			for started(s); s.Send(KindData, []byte("x")) == nil; {
				time.Sleep(time.Second)
			}
		}, run(Exec{Timeout: time.Minute}, false), ErrUnresponsive},
		"sends a huge frame": {func(_ *Session, s *Stream) { _ = s.Send(KindReply, make([]byte, maxAgentFrame+1)) }, run(Exec{}, false), ErrProtocol},
		"poses as the daemon": {func(_ *Session, s *Stream) {
			_ = s.SendJSON(KindError, api.Errorf(api.CodeDraining, "try again"))
		}, run(Exec{}, false), ErrProtocol},
		"opens streams without end": {func(agent *Session, _ *Stream) {
			for err := error(nil); err == nil; {
				_, err = agent.mux.OpenStream()
			}
		}, run(Exec{}, false), ErrProtocol},
		"offers more than max_bytes": {func(_ *Session, s *Stream) { _ = s.SendJSON(KindReply, 11) }, download, ErrProtocol},
		"sends more than it offered": {func(_ *Session, s *Stream) {
			_ = errors.Join(s.SendJSON(KindReply, 1), s.Send(KindData, []byte("ab")))
		}, download, ErrProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			linktest.InBubble(t, func(t *testing.T) {
				client := connect(t, c.agent)
				if err := c.call(client); err == nil || !errors.Is(client.Fault(), c.fault) {
					t.Errorf("error = %v and fault = %v, want the fault %v", err, client.Fault(), c.fault)
				}
				<-client.Done()
				time.Sleep(time.Hour) // the agent's own pauses
			})
		})
	}
}

func TestAnAgentIsNotBlamedForACrowdOfCommands(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		busy := make(chan struct{}, 1)
		client := connect(t, func(_ *Session, stream *Stream) {
			busy <- struct{}{}
			time.Sleep(Patience / 10)
			<-busy
			started(stream)
		})

		var callers sync.WaitGroup
		for range 30 {
			callers.Go(func() {
				if _, err := client.Start(Exec{}); err != nil {
					t.Errorf("Start() = %v", err)
				}
			})
		}
		callers.Wait()
	})
}

func TestQuietCommandAndSlowReaderAreNoFault(t *testing.T) {
	linktest.InBubble(t, func(t *testing.T) {
		client := connect(t, func(_ *Session, s *Stream) {
			started(s)
			time.Sleep(47 * time.Hour)
			_ = errors.Join(s.Send(KindData, []byte("a")), s.Send(KindData, []byte("b")), s.SendJSON(KindReply, Exit{Code: 7}))
		})
		process, err := client.Start(Exec{Timeout: 48 * time.Hour})
		if err != nil {
			t.Fatal(err)
		}
		if exit, err := process.Wait(func(api.Stream, []byte) { time.Sleep(2 * time.Hour) }); err != nil || exit.Code != 7 {
			t.Errorf("Wait() = %+v, %v, want exit code 7", exit, err)
		}
	})
}
