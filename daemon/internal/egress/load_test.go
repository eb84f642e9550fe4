package egress

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/containers/link"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// fill takes every place, and returns one of the connections.
func (f *fixture) fill() (last *link.Stream) {
	f.set(api.NetworkOpen)
	for i := range MaxConnections {
		last = f.open(link.OpConnect, "a.test", 22)
		if !echoes(last) {
			f.t.Fatalf("connection %d does not work", i)
		}
	}
	f.taken()
	return last
}

// charge has the sandbox's connections counted against an owner who may hold limit.
func (f *fixture) charge(limit int64) *fair.Budget {
	budget := fair.NewBudget(func() fair.Limits { return fair.Limits{All: 1 << 40, User: limit} })
	f.daemon.ChargeTo(func() link.Account { return budget.Open(policy.Owner{}) })
	return budget
}

func TestConnectionPastTheCapWaitsForAPlace(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		last := f.fill()
		waiting := f.open(link.OpConnect, "b.test", 22)
		time.Sleep(loadPatience - time.Second)
		f.want()

		check(t, last.Close())

		if !echoes(waiting) {
			t.Error("the connection that waited does not work")
		}
		f.want("lookup b.test", "dial 1.2.3.4:22", "egress.allowed b.test:22 1.2.3.4")
	})
}

func TestPolicyAnswersAtOnceWhileAllPlacesAreTaken(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.fill()
		began := time.Now()
		waiting := f.open(link.OpConnect, "b.test", 22)
		f.want()

		f.set(api.NetworkAllowlist, "a.test:22")

		response, _ := f.ask("CONNECT", "c.test:22")
		if echoes(waiting) || response.StatusCode != http.StatusForbidden || time.Since(began) > 0 {
			t.Errorf("status = %s after %s, want both refused at once", response.Status, time.Since(began))
		}
	})
}

func TestRefusalForLoadNeverReadsAsADenial(t *testing.T) {
	for name, c := range map[string]struct {
		load   func(*fixture)
		reason string
	}{
		"no place":  {func(f *fixture) { f.fill() }, "the sandbox holds 128 connections"},
		"no memory": {func(f *fixture) { f.charge(512 << 10) }, "no memory left"},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, f *fixture) {
				f.set(api.NetworkOpen)
				c.load(f)
				stop := f.Watch()
				status := func(response *http.Response, stream *link.Stream) string {
					defer stream.Close()
					return fmt.Sprint(response.StatusCode)
				}
				direct := func(port uint16) string {
					stream := f.open(link.OpConnect, "b.test", port)
					defer stream.Close()
					said, _ := io.ReadAll(stream)
					return string(said)
				}
				for _, way := range []struct {
					try  func() string
					want string
				}{
					{func() string { return status(f.ask("CONNECT", "b.test:443")) }, "503"},
					{func() string { return status(f.ask("GET", "http://b.test/")) }, "503"},
					{func() string { return direct(80) }, "HTTP/1.1 503 "},
					{func() string { return direct(443) }, internalError},
				} {
					began := time.Now()
					if got := way.try(); !strings.HasPrefix(got, way.want) || time.Since(began) != loadPatience {
						t.Errorf("got %q after %s, want %q after %s", got, time.Since(began), way.want, loadPatience)
					}
					traces := f.taken()
					if len(traces) != 1 || !strings.HasPrefix(traces[0], "egress.allowed b.test") || !strings.Contains(traces[0], c.reason) {
						t.Errorf("the host saw %q, want one failure for %q", traces, c.reason)
					}
				}
				if denied := stop(); len(denied) > 0 {
					t.Errorf("denied = %q", denied)
				}
			})
		})
	}
}

func TestConnectionsCountAgainstTheOwnerAndWaitForMemory(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		budget := f.charge(2*connectionBytes + 256<<10)
		first, second := f.open(link.OpConnect, "a.test", 22), f.open(link.OpConnect, "a.test", 22)
		if !echoes(first) || !echoes(second) || budget.Held() < 2*connectionBytes {
			t.Fatalf("two connections hold %d bytes", budget.Held())
		}
		f.taken()
		third := f.open(link.OpConnect, "a.test", 22)
		f.want()

		check(t, first.Close())

		if !echoes(third) {
			t.Error("the connection that waited does not work")
		}
		check(t, second.Close())
		check(t, third.Close())
		f.lookUp("a.test")
		synctest.Wait()
		if held := budget.Held(); held != 0 {
			t.Errorf("%d bytes are held with no connection", held)
		}
	})
}

func TestLargeHeadsAreCountedWhileTheyAreHeld(t *testing.T) {
	simulate(t, func(t *testing.T, f *fixture) {
		f.set(api.NetworkOpen)
		budget := f.charge(1 << 30)
		const fields = 4000
		head := strings.Repeat("A: b\r\n", fields)
		finish := make(chan struct{})
		f.serve = func(conn Conn) {
			_, _ = http.ReadRequest(bufio.NewReader(conn))
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n"+head+"\r\n")
			<-finish
		}

		f.ask("GET", "http://a.test/", head)
		during := budget.Held()
		close(finish)
		synctest.Wait()

		if freed := during - budget.Held(); freed < 2*2*fields*fieldBytes {
			t.Errorf("the end of the request gave back %d bytes of %d, want both heads", freed, during)
		}
	})
}
