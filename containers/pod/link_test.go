package pod

import (
	"context"
	"io"
	"net"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newKey(t *testing.T) Key {
	key, err := NewKey()
	check(t, err)
	return key
}

// startAgent returns a way to reach an agent that echoes on its one link.
func startAgent(t *testing.T, pin, token string) (dial func() (net.Conn, error)) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go func() {
		if conn, err := Accept(t.Context(), listener, pin, token); err == nil {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}
	}()
	return func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }
}

func open(ctx context.Context, dial func() (net.Conn, error), key Key, token string) (net.Conn, error) {
	conn, err := dial()
	if err != nil {
		return nil, err
	}
	return key.Open(ctx, conn, token)
}

func TestAnAgentTakesOneLinkAndOnlyFromItsDaemon(t *testing.T) {
	key := newKey(t)
	dial := startAgent(t, key.Pin(), "token")
	silent, err := dial()
	check(t, err)
	defer silent.Close()

	if _, err := open(t.Context(), dial, newKey(t), "token"); err == nil {
		t.Error("another key got a link")
	}
	copied := newKey(t)
	copied.certificate.Certificate = key.certificate.Certificate
	if _, err := open(t.Context(), dial, copied, "token"); err == nil {
		t.Error("the daemon's certificate got a link without its key")
	}
	conn, err := open(t.Context(), dial, key, "token")
	check(t, err)
	defer conn.Close()

	_, err = io.WriteString(conn, "hello")
	check(t, err)
	echo := make([]byte, 5)
	if _, err := io.ReadFull(conn, echo); err != nil || string(echo) != "hello" {
		t.Errorf("the link gave %q, %v", echo, err)
	}
	if _, err := open(t.Context(), dial, key, "token"); err == nil {
		t.Error("there is a second link")
	}
}

func TestADaemonTakesNoOtherPodsAgent(t *testing.T) {
	key := newKey(t)

	if _, err := open(t.Context(), startAgent(t, key.Pin(), "other"), key, "token"); err == nil {
		t.Error("an agent with another token got a link")
	}
}

func TestAnAgentGivesUpOnADaemonThatNeverComes(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	ctx, giveUp := context.WithCancel(t.Context())
	giveUp()

	if _, err := Accept(ctx, listener, "pin", "token"); err == nil {
		t.Error("it has a link")
	}
}
