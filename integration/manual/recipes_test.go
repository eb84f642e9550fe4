//go:build integration

package manual_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestTheWalkGivesWhatItShows(t *testing.T) {
	t.Parallel()
	newReader(t).follow("docs/start.md")
}

func TestTheUpgradeGivesWhatItShows(t *testing.T) {
	t.Parallel()
	newReader(t).follow("docs/upgrade.md")
}

func TestTheInterpreterGivesWhatItShows(t *testing.T) {
	t.Parallel()
	// While this holds a port on one loopback address, no other test is given it, and it is free on the next.
	held, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer held.Close()
	port := fmt.Sprint(held.Addr().(*net.TCPAddr).Port)
	r := newReader(t)
	// The page's backend is to start at once, and the first use of this Python may install its packages.
	rig.Output(t, r.shell("python3 -c 'import sandboxd'"))

	r.follow("docs/interpreter.md", "127.0.0.1", "127.0.0.2", "8000", port)

	status := func(token, chat, want string) {
		const curl = "curl -s -o /dev/null -w '%%{http_code}' -H 'Authorization: Bearer %s' 127.0.0.2:%s/%s -d pass"
		r.enter(step{fmt.Sprintf(curl, token, port, chat), want})
	}
	status("wrong", "sales", "401")
	status("ann-token", "not/a/name", "400")
	r.config = strings.Replace(r.config, "\nquotas:\n", "\nquotas:\n  sandboxes_per_tenant: 1\n", 1)
	reload(r)
	status("ann-token", "another", "429")
	status("ann-token", "sales", "200")
}
