package e2b

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/gate"
	"github.com/sandboxd/sandboxd/daemon/internal/gate/gatetest"
	"github.com/sandboxd/sandboxd/daemon/internal/proxy"
	"github.com/sandboxd/sandboxd/daemon/internal/server"
	"github.com/sandboxd/sandboxd/daemon/internal/service/servicetest"
	"github.com/sandboxd/sandboxd/daemon/internal/telemetry"
)

const settings = servicetest.NoPool + "listen: {domain: sbx.test}\ne2b: {templates: {base: default}}\n"

// fixture is the transport on loopback, over the fake engine.
type fixture struct {
	*servicetest.Daemon
	t         *testing.T
	transport *Transport
	address   string
}

func start(t *testing.T, config string) fixture {
	d := servicetest.Start(t, servicetest.Options{Config: config})
	door := gate.New(d.Config, d.Budget)
	own := server.New(d.Service, door, telemetry.New(d.Log), d.Log)
	transport := New(Options{Service: d.Service, Server: own, Gate: door, Ports: proxy.Proxy{Service: d.Service, Gate: door}, Config: d.Config})
	return fixture{d, t, transport, gatetest.Serve(t, door, transport, own)}
}

func (f fixture) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

type header map[string]string

func withKey(name string) header { return header{"X-API-Key": gatetest.KeyOf(name)} }

func (s session) header() header {
	return header{"E2b-Sandbox-Id": s.SandboxID, accessHeader: s.EnvdAccessToken, trafficHeader: s.TrafficAccessToken}
}

// send takes "METHOD /path".
func (f fixture) send(target string, headers header, body string) (status int, reply string) {
	f.t.Helper()
	method, path, _ := strings.Cut(target, " ")
	request, err := http.NewRequestWithContext(f.t.Context(), method, "http://"+f.address+path, strings.NewReader(body))
	f.check(err)
	for name, value := range headers {
		request.Header.Set(name, value)
	}
	request.Host = headers["Host"]
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	f.check(err)
	defer response.Body.Close()
	content, err := io.ReadAll(response.Body)
	f.check(err)
	return response.StatusCode, string(content)
}

func (f fixture) want(status int, words, target string, headers header, body string) string {
	f.t.Helper()
	got, reply := f.send(target, headers, body)
	if got != status || !strings.Contains(reply, words) {
		f.t.Errorf("%s %.100q = %d %.300q, want %d and %q", target, body, got, reply, status, words)
	}
	return reply
}

func (f fixture) open(target string, key header, body string) (made session) {
	f.t.Helper()
	status, reply := f.send(target, key, body)
	if status >= http.StatusMultipleChoices {
		f.t.Fatalf("%s = %d %s", target, status, reply)
	}
	f.check(json.Unmarshal([]byte(reply), &made))
	return made
}

func (f fixture) create(key string) session { return f.open("POST /v2/sandboxes", withKey(key), "") }

func framed(message string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message)))) + message
}

// recorded is all that the daemon has put in its events and its log.
func (f fixture) recorded() string {
	var all strings.Builder
	f.check(f.Events.Flush())
	f.check(f.Events.Read(context.Background(), 0, false, func(batch []api.Event) error { return json.NewEncoder(&all).Encode(batch) }))
	for _, entry := range f.Logged.AllEntries() {
		line, err := entry.String()
		f.check(err)
		all.WriteString(line)
	}
	return all.String()
}
