package server

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/gate/gatetest"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
	"github.com/sandboxd/sandboxd/daemon/internal/telemetry"
)

const onNetwork = servicetest.NoPool + "listen: {domain: previews.test}\nkinds: {wait: {command: [sleep, '600']}}\n"

// network is a whole service behind a gate, on loopback and the real clock.
type network struct {
	*servicetest.Daemon
	t       *testing.T
	server  *Server
	address string
}

func startNetwork(t *testing.T) network {
	t.Parallel()
	d := servicetest.Start(t, servicetest.Options{Config: onNetwork + gatetest.Keys("ann", "bob", "admin")})
	server := New(d.Service, gate.New(d.Config, d.Budget), telemetry.New(d.Log), d.Log)
	return network{d, t, server, gatetest.Serve(t, server.gate, server)}
}

func (n network) check(err error) {
	n.t.Helper()
	if err != nil {
		n.t.Fatal(err)
	}
}

func (n network) keepKeys(names ...string) {
	n.check(n.Reload(onNetwork + gatetest.Keys(names...)))
	n.server.gate.Reloaded()
}

func as(name string) string { return "Authorization: Bearer " + gatetest.KeyOf(name) + "\r\n" }

// open sends a request on a connection of its own. rest is what follows the reply's head.
func (n network) open(line, headers, body string) (reply *http.Response, rest io.ReadWriter) {
	n.t.Helper()
	conn, err := net.Dial("tcp", n.address)
	n.check(err)
	n.t.Cleanup(func() { _ = conn.Close() })
	n.check(conn.SetDeadline(time.Now().Add(time.Minute)))
	if !strings.Contains(headers, "Host:") {
		headers += "Host: api.test\r\n"
	}
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\n%sContent-Length: %d\r\n\r\n%s", line, headers, len(body), body)
	n.check(err)
	input := bufio.NewReader(conn)
	reply, err = http.ReadResponse(input, nil)
	n.check(err)
	return reply, struct {
		io.Reader
		io.Writer
	}{input, conn}
}

func (n network) ask(line, headers, body string) (int, string) {
	n.t.Helper()
	reply, _ := n.open(line, headers, body)
	text, err := io.ReadAll(reply.Body)
	n.check(err)
	return reply.StatusCode, string(text)
}

// make sends ann's request, and returns the id in its reply.
func (n network) make(line, body string) string {
	n.t.Helper()
	status, text := n.ask(line, as("ann"), body)
	var made struct{ ID string }
	if json.Unmarshal([]byte(text), &made) != nil || status != http.StatusCreated {
		n.t.Fatalf("%s = %d %s", line, status, text)
	}
	return made.ID
}

func TestNoRouteGivesAnythingWithoutItsOwnersKey(t *testing.T) {
	n := startNetwork(t)
	sandbox := n.make("POST /v1/sandboxes", `{"labels": {"of": "anns-own"}}`)
	process := n.make("POST /v1/sandboxes/"+sandbox+"/processes", `{"argv": ["sleep", "600"]}`)
	job := n.make("POST /v1/jobs", `{"kind": "wait", "name": "anns-own"}`)
	n.make("POST /v1/sandboxes/"+sandbox+"/templates", `{"name": "anns-own"}`)
	n.make("POST /v1/sandboxes/"+sandbox+"/snapshots", `{"pointer": "local-snapshot://anns-own"}`)
	fill := strings.NewReplacer("sandboxes/{id}", "sandboxes/"+sandbox, "jobs/{id}", "jobs/"+job, "{process_id}", process,
		"{name}", "anns-own", "{port}", "80", "{preview_id}", "any")
	required := map[string]string{"path": "f", "pattern": "*", "pointer": "local-snapshot://anns-own"}

	for _, route := range append(n.server.routes(), route{method: "GET", path: "/no/such/route"}) {
		line := route.method + " " + fill.Replace(route.path) + "?"
		for _, p := range route.query {
			if p.required {
				line += p.name + "=" + required[p.name] + "&"
			}
		}
		for _, headers := range []string{
			"", as("nobody"), as("ann") + as("ann"), "Authorization: Bearer\r\n", "Authorization: Basic " + gatetest.KeyOf("ann") + "\r\n",
			"Authorization: Bearer " + strings.Split(gatetest.Keys("ann"), `"`)[1] + "\r\n", // its hash
		} {
			reply, rest := n.open(line, headers, "")
			text, err := io.ReadAll(rest)
			n.check(err)
			if reply.StatusCode != http.StatusUnauthorized || !strings.Contains(string(text), `"unauthenticated"`) || strings.Contains(string(text), "secret-of") {
				t.Errorf("%s with %q = %d %s", line, headers, reply.StatusCode, text)
			}
		}

		status, text := n.ask(line, as("bob"), "")
		namesAnns := strings.Contains(route.path, "{") || strings.Contains(line, "anns-own") && route.method != "PUT"
		switch {
		case namesAnns && route.id != "delete_snapshot" && status != http.StatusNotFound:
			t.Errorf("%s with another's key = %d %s", line, status, text)
		case status < 300 && route.id != "put_snapshot" && route.id != "list_snapshots" && (strings.Contains(text, "anns-own") || strings.Contains(text, sandbox)):
			t.Errorf("%s shows another's key %s", line, text)
		case route.id == "list_snapshots" && strings.Contains(text, "key:ann"):
			t.Errorf("%s shows another's key %s", line, text)
		}
	}

	for _, path := range []string{"sandboxes/" + sandbox + "/processes/" + process, "templates/anns-own", "snapshots/content?pointer=local-snapshot://anns-own"} {
		if status, text := n.ask("GET /v1/"+path, as("ann"), ""); status != http.StatusOK {
			t.Errorf("afterwards, %s = %d %s", path, status, text)
		}
	}
	_, events := n.ask("GET /v1/events", as("admin"), "")
	if !strings.Contains(events, `"code":"unauthenticated"`) || strings.Contains(events, "secret-of") {
		t.Errorf("an admin's events lack the refusals, or hold a key: %s", events)
	}
	if _, events := n.ask("GET /v1/events", as("bob"), ""); strings.Contains(events, "unauthenticated") {
		t.Errorf("a key that is no admin sees strangers' refusals: %s", events)
	}
	for _, entry := range n.Logged.AllEntries() {
		if line, _ := entry.String(); strings.Contains(line, "secret-of") {
			t.Errorf("the log holds a key: %s", line)
		}
	}
}

func TestARemovedKeysStreamsEndAndNoOthers(t *testing.T) {
	n := startNetwork(t)
	sandbox := "/v1/sandboxes/" + n.make("POST /v1/sandboxes", "")
	process := sandbox + "/processes/" + n.make("POST "+sandbox+"/processes", `{"argv": ["sleep", "600"]}`)
	const webSocket = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n"
	streams := map[string]io.Reader{}
	for line, headers := range map[string]string{
		"POST /v1/sandboxes?tether=true": "", "GET /v1/events?follow=true": "", "GET " + process + "/output": "",
		"GET " + process + "/terminal": webSocket, "GET /v1/info": "",
	} {
		reply, rest := n.open(line, as("ann")+headers, "")
		if reply.StatusCode >= 300 {
			t.Fatalf("%s = %s", line, reply.Status)
		}
		streams[line] = rest
	}
	bobs, _ := n.open("GET /v1/events?follow=true&type=sandbox.created", as("bob"), "")

	n.keepKeys("bob", "admin")

	for line, stream := range streams {
		if _, err := io.Copy(io.Discard, stream); os.IsTimeout(err) {
			t.Errorf("%s is still open", line)
		}
	}
	if status, _ := n.ask("GET /v1/info", as("ann"), ""); status != http.StatusUnauthorized {
		t.Errorf("the removed key gets %d", status)
	}
	admins, _ := n.open("GET /v1/events?follow=true&limit=1&type=sandbox.cleanup", as("admin"), "")
	if event, _ := io.ReadAll(admins.Body); !strings.Contains(string(event), string(api.EndUntethered)) {
		t.Errorf("the tethered sandbox ended with %s", event)
	}
	n.ask("POST /v1/sandboxes", as("bob"), "")
	if event, err := bufio.NewReader(bobs.Body).ReadString('\n'); !strings.Contains(event, `"key":"bob"`) {
		t.Errorf("another key's stream gave %q, %v", event, err)
	}
}
