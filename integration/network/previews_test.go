//go:build integration

package network_test

import (
	"bufio"
	_ "embed"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

//go:embed testdata/server.py
var server string

// site is a sandbox of ann's that serves on port 8000.
type site struct {
	t   *testing.T
	d   *rig.Daemon
	ann *rig.Caller
	box rig.Box
}

func newSite(t *testing.T) site {
	t.Parallel()
	d := rig.Start(t, rig.Options{Listen: true})
	ann := d.WithKey("ann")
	box := ann.Box(api.Spec{})
	_, err := ann.StartProcess(t.Context(), box.ID, api.ProcessSpec{Command: api.Command{Argv: []string{"python3", "-c", server}}})
	rig.Check(t, err)
	box.Out("until [ -e /tmp/listening ]; do sleep 0.02; done")
	return site{t, d, ann, box}
}

func (s site) preview(spec api.PreviewSpec) api.Preview {
	s.t.Helper()
	preview, err := s.ann.CreatePreview(s.t.Context(), s.box.ID, spec)
	rig.Check(s.t, err)
	return preview
}

// open sends a visitor's request. header holds names and values in turn.
func (s site) open(method, url, body string, header ...string) *http.Response {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, url, strings.NewReader(body))
	rig.Check(s.t, err)
	for i := 0; i < len(header); i += 2 {
		request.Header.Add(header[i], header[i+1])
	}
	reply, err := s.d.Listener.Visitor().Do(request)
	rig.Check(s.t, err)
	s.t.Cleanup(func() { _ = reply.Body.Close() })
	return reply
}

func (s site) want(status int, method, url, body string, header ...string) string {
	s.t.Helper()
	reply := s.open(method, url, body, header...) //nolint:bodyclose // The test's cleanup closes it.
	text, err := io.ReadAll(reply.Body)
	rig.Check(s.t, err)
	if reply.StatusCode != status {
		s.t.Errorf("%s %s = %d %.300s, want %d", method, url, reply.StatusCode, text, status)
	}
	return string(text)
}

// upgrade returns an upgraded connection that has been seen to carry bytes both ways.
func (s site) upgrade(url string) io.ReadCloser {
	s.t.Helper()
	reply := s.open("GET", url, "", "Connection", "Upgrade", "Upgrade", "websocket") //nolint:bodyclose // Likewise.
	stream, upgraded := reply.Body.(io.ReadWriteCloser)
	if !upgraded {
		s.t.Fatalf("the upgrade got %s", reply.Status)
	}
	_, err := io.WriteString(stream, "ping\n")
	rig.Check(s.t, err)
	if line, err := bufio.NewReader(stream).ReadString('\n'); line != "ping\n" {
		s.t.Fatalf("the echo is %q, %v", line, err)
	}
	return stream
}

func TestAPreviewLeadsToItsPortAndNeverToTheAPIOrAKey(t *testing.T) {
	s := newSite(t)
	preview := s.preview(api.PreviewSpec{Port: 8000})
	host, key := strings.TrimPrefix(preview.URL, "https://"), rig.KeyOf("ann")

	body := strings.Repeat("x", 3<<20)
	seen := s.want(200, "POST", preview.URL+"/a%2Fb?c=d;e", body, "Authorization", "Bearer the-apps-own", "X-Forwarded-Host", "forged")
	rig.WantText(t, seen, "POST /a%2Fb?c=d;e ", "Host: localhost:8000", "Authorization: Bearer the-apps-own", "X-Forwarded-Host: "+host+"\n", body)

	seen = s.want(200, "GET", preview.URL+"/v1/sandboxes", "", "Authorization", "Bearer "+key, "X-Api-Key", rig.KeyOf("admin"), api.TenantHeader, "t")
	if !strings.HasPrefix(seen, "GET /v1/sandboxes") || strings.Contains(seen, "e2b_") || strings.Contains(seen, api.TenantHeader) {
		t.Errorf("with a key, the reply is %q", seen)
	}
	moved := s.open("GET", preview.URL+"/moved", "") //nolint:bodyclose // The test's cleanup closes it.
	if moved.Header.Get("Location") != preview.URL+"/new?a=b" || moved.Header.Get("Referrer-Policy") != "same-origin" {
		t.Errorf("a redirect has %v", moved.Header)
	}

	s.want(502, "GET", preview.URL+"/garbage", "")
	s.want(502, "GET", s.preview(api.PreviewSpec{Port: 9}).URL, "")
	name, rest, _ := strings.Cut(host, ".")
	s.want(404, "GET", "https://pv-"+strings.Repeat("a", 26)+"."+rest+"/v1/info", "", "Authorization", "Bearer "+key)
	s.want(401, "GET", s.d.Listener.URL+"/v1/info", "", "Authorization", "Bearer "+name)

	_, err := s.ann.Pause(t.Context(), s.box.ID)
	rig.Check(t, err)
	s.want(502, "GET", preview.URL, "")
	_, err = s.ann.Resume(t.Context(), s.box.ID)
	rig.Check(t, err)
	s.want(200, "GET", preview.URL, "")

	_, events := s.d.Raw("GET", "/v1/events", "")
	rig.WantText(t, events, preview.ID)
	for _, secret := range []string{name, key, "sandbox-output"} {
		if strings.Contains(events+s.d.Log(), secret) {
			t.Errorf("the events or the log hold %s", secret)
		}
	}
}

func TestAPreviewAndItsConnectionsEnd(t *testing.T) {
	for name, end := range map[string]func(site, api.Preview){
		"revoked":          func(s site, preview api.Preview) { rig.Output(s.t, s.ann.Ctl("preview", "rm", s.box.ID, preview.ID)) },
		"with its sandbox": func(s site, _ api.Preview) { s.box.Delete() },
		"with its key": func(s site, _ api.Preview) {
			s.d.Listener.Keys = []string{"admin"}
			s.d.Reload(rig.NoPool)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			url := rig.Output(t, s.ann.Ctl("preview", "create", s.box.ID, "8000", "--ttl", "10m"))
			previews, err := s.ann.Previews(t.Context(), s.box.ID)
			rig.Check(t, err)
			rig.WantText(t, rig.Output(t, s.ann.Ctl("preview", "ls", s.box.ID)), url, previews[0].ID)
			upgraded, unread := s.upgrade(url), s.open("GET", url+"/endless", "").Body

			end(s, previews[0])

			wantEnd(t, "an upgrade", upgraded)
			wantEnd(t, "a download", unread)
			s.want(404, "GET", url, "")
			if strings.Contains(s.d.Log(), "level=error") {
				t.Error("a visitor's end was logged as an error")
			}
		})
	}
}
