package link

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/containers/link/linktest"
)

func TestACallThatNothingAnswersNamesTheFault(t *testing.T) {
	calls := map[string]func(context.Context, *Client) error{
		"due at once": func(ctx context.Context, client *Client) error {
			_, err := client.Usage(ctx)
			return err
		},
		"due in a minute": func(ctx context.Context, client *Client) error {
			_, err := client.Dial(ctx, 80)
			return err
		},
	}
	for name, call := range calls {
		for heartbeat, want := range map[time.Duration]error{0: ErrUnresponsive, Patience / 2: ErrSilent} {
			t.Run(fmt.Sprint(name, ", with a heartbeat of ", heartbeat), func(t *testing.T) {
				linktest.InBubble(t, func(t *testing.T) {
					client, _, cut := connectCuttable(t, Terms{Heartbeat: heartbeat})
					time.Sleep(time.Minute + time.Second)
					cut.Store(true)

					err := call(t.Context(), client)

					<-client.Done()
					if !errors.Is(err, ErrClosed) || !errors.Is(client.Fault(), want) {
						t.Errorf("error = %v and fault = %v, want the fault %v", err, client.Fault(), want)
					}
				})
			})
		}
	}
}

func TestALinkThatEitherSideClosesHasNoFault(t *testing.T) {
	for _, closer := range []string{"daemon", "agent"} {
		client, agent, _ := connectCuttable(t, Terms{})

		_ = map[string]*Session{"daemon": &client.Session, "agent": agent}[closer].Close()

		<-client.Done()
		<-agent.Done()
		if err := errors.Join(client.Fault(), agent.Fault()); err != nil {
			t.Errorf("closed by the %s, it has the fault %v", closer, err)
		}
	}
}
