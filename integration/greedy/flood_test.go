//go:build integration

package greedy_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const tenant = "greedy"

// floodPatience only guards against a hang. A flood's requests share the cores and so end
// together, and on a busy host the longest listings take minutes to give their first reply.
const floodPatience = 8 * rig.Patience

// flood is one request, sent many times at once by a caller who reads no reply past its status.
type flood struct {
	count  int
	header string
	body   string
	// owed is how much more of the body is promised, and never sent.
	owed int
	// waits says that a request which is let in has no reply for a long time.
	waits bool
	// answer is the status that at least one must get, so that the flood is known to reach what it aims at.
	answer int
}

// send returns once each request has been answered, or if they wait, sent. hangUp ends them all.
func (f flood) send(t *testing.T, dial func() (net.Conn, error), method, target string) (statuses map[int]int, hangUp func()) {
	head := fmt.Sprintf("%s %s HTTP/1.1\r\nHost: sandboxd\r\n%s: %s\r\nContent-Length: %d\r\n%s\r\n",
		method, target, api.TenantHeader, tenant, len(f.body)+f.owed, f.header)
	var conns []net.Conn
	var writers, readers sync.WaitGroup
	answers := make(chan int, f.count)
	for range f.count {
		conn, err := dial()
		rig.Check(t, err)
		conns = append(conns, conn)
		_ = conn.SetDeadline(time.Now().Add(floodPatience))
		writers.Go(func() { _, _ = io.Copy(conn, io.MultiReader(strings.NewReader(head), strings.NewReader(f.body))) })
		readers.Go(func() { answers <- readStatus(conn) })
	}
	statuses = map[int]int{}
	if f.waits {
		writers.Wait()
	} else {
		for range f.count {
			statuses[<-answers]++
		}
	}
	return statuses, func() {
		for _, conn := range conns {
			_ = conn.Close()
		}
		writers.Wait()
		readers.Wait()
	}
}

// readStatus returns 0 for a connection that was closed with no answer.
func readStatus(conn net.Conn) int {
	line := make([]byte, len("HTTP/1.1 200"))
	_, _ = io.ReadFull(conn, line)
	status, _ := strconv.Atoi(string(line[len("HTTP/1.1 "):]))
	return status
}

func asJSON(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// headers fills a head with that many lines.
func headers(lines int) string {
	var header strings.Builder
	for i := range lines {
		fmt.Fprintf(&header, "%04x:%s\r\n", i, strings.Repeat("x", 60<<10/lines-7))
	}
	return header.String()
}

// worstBodies are for any route that takes JSON.
var worstBodies = sync.OnceValue(func() []flood {
	var keys strings.Builder
	for i := range 240_000 {
		fmt.Fprintf(&keys, `"%x":"",`, i)
	}
	return []flood{
		{count: 16, body: `{"files":[` + strings.Repeat(`{"a":0},`, 240_000) + `{}]}`, answer: 400},
		{count: 4, body: `{"labels":{` + keys.String() + `"a":0}}`, answer: 400},
		{count: 4, body: `{"stdin":["` + strings.Repeat("x", api.MaxBodyBytes-20) + `"]}`, answer: 400},
	}
})
