package gate_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/config"
	"github.com/sandboxd/sandboxd/daemon/internal/fair"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/gate/gatetest"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
)

// door admits a request by its key, or at /visit/SANDBOX as a visitor to a sandbox of ann's.
type door struct{ *gate.Gate }

func (door) Takes(*http.Request) bool { return true }

func (d door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var err error
	if sandbox, visits := strings.CutPrefix(r.URL.Path, "/visit/"); visits {
		_, err = d.AdmitVisitor(r, policy.Key("ann").Owner(), sandbox)
	} else {
		_, err = d.Admit(r, gate.Bearer(r))
	}
	if err != nil {
		w.WriteHeader(api.CodeOf(err).Status())
	}
}

type fixture struct {
	*testing.T
	gate    *gate.Gate
	address string
}

// start gives strangers all the time that they like, so that the clock neither fails a test nor passes it.
func start(t *testing.T) fixture { return startWithPatience(t, time.Hour) }

func startWithPatience(t *testing.T, patience time.Duration) fixture {
	loaded, err := config.Parse("listen: {}\n" + gatetest.Keys("ann"))
	if err != nil {
		t.Fatal(err)
	}
	budget := fair.NewBudget(func() fair.Limits { return loaded.Quotas.Buffers })
	g := gate.New(func() *config.Config { return loaded }, budget)
	g.SetPatience(patience)
	t.Cleanup(func() { // after the server has closed
		if strangers, admitted := g.Connections(); strangers+admitted != 0 || budget.Held() != 0 {
			t.Errorf("%d and %d connections are left, and %d bytes", strangers, admitted, budget.Held())
		}
	})
	return fixture{t, g, gatetest.Serve(t, g, door{g})}
}

func (f fixture) dial(from string) net.Conn {
	f.Helper()
	conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}).Dial("tcp", f.address)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return conn
}

var withKey = "Authorization: Bearer " + gatetest.KeyOf("ann") + "\r\n"

// ask returns 0 for no reply.
func ask(conn net.Conn, path, headers string) int {
	_, _ = fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: a\r\n%s\r\n", path, headers)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

func (f fixture) wantClosed(conn net.Conn) {
	f.Helper()
	if _, err := io.Copy(io.Discard, conn); os.IsTimeout(err) {
		f.Error("the connection is still open")
	}
}

func TestAFloodOfStrangersPushesOutOnlyItsOwn(t *testing.T) {
	f := start(t)
	admitted, slow, first := f.dial("127.0.0.2"), f.dial("127.0.0.3"), f.dial("127.0.0.2")
	ask(admitted, "/", withKey)
	for range 1100 {
		f.dial("127.0.0.2")
	}
	// Connections are accepted in order, so this one's answer comes after all of the flood.
	for _, conn := range []net.Conn{f.dial("127.0.0.2"), slow, admitted} {
		if status := ask(conn, "/", withKey); status != http.StatusOK {
			t.Errorf("a caller from %s gets %d", conn.LocalAddr(), status)
		}
	}
	if strangers, _ := f.gate.Connections(); strangers > 1024 || ask(first, "/", withKey) != 0 {
		t.Errorf("%d strangers are held, or the flood's oldest is", strangers)
	}
}

func TestAStrangerThatSendsNoWholeRequestIsClosed(t *testing.T) {
	f := startWithPatience(t, 10*time.Millisecond)
	for _, sent := range []string{"", "GET / HTTP/1.1\r\n" + withKey} {
		conn := f.dial("127.0.0.1")
		_, _ = io.WriteString(conn, sent)
		f.wantClosed(conn)
	}
}

func TestARefusedRequestIsItsConnectionsLast(t *testing.T) {
	f := start(t)
	for headers, want := range map[string]int{
		"": 401, "Authorization: Bearer wrong\r\n": 401,
		withKey + strings.Repeat("A: b\r\n", 101): 413, withKey + "A: " + strings.Repeat("b", 30<<10) + "\r\n": 431,
	} {
		for _, usedBefore := range []bool{false, true} {
			conn := f.dial("127.0.0.1")
			if usedBefore {
				ask(conn, "/", withKey)
			}
			if status := ask(conn, "/", headers); status != want {
				t.Errorf("with %.40q the status is %d, want %d", headers, status, want)
			}
			f.wantClosed(conn)
		}
	}
}

func TestVisitorsCannotShutOutTheirHostOrItsOtherSandboxes(t *testing.T) {
	f := start(t)
	for range 256 {
		if status := ask(f.dial("127.0.0.1"), "/visit/busy", ""); status != http.StatusOK {
			t.Fatalf("a visitor gets %d", status)
		}
	}
	for path, want := range map[string]int{"/visit/busy": 429, "/visit/other": 200, "/": 200} {
		if status := ask(f.dial("127.0.0.1"), path, withKey); status != want {
			t.Errorf("%s = %d, want %d", path, status, want)
		}
	}
}
