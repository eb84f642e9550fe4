//go:build integration

package rules_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestAKeyGoesToItsHostAndNowhereElse(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "pool: 0")
	box, url := w.Box(api.Spec{Network: online()}), w.url("api.test")
	w.mux.Handle("/to-ruled", http.RedirectHandler(w.url("full.test")+"/landed", http.StatusFound))
	w.mux.Handle("/to-plain", http.RedirectHandler(fmt.Sprintf("http://api.test:%d/landed", w.plainPort), http.StatusFound))
	w.mux.HandleFunc("/echo", func(reply http.ResponseWriter, r *http.Request) {
		reply.Header().Set("X-Seen", r.Header.Get("Authorization"))
	})

	for way, start := range ways {
		box.Want(start+"curl -sS -H 'Authorization: placeholder' -H 'Connection: Authorization' "+url+"/"+way, "ok")
		w.wantAuthorization(t, "api.test/"+way, "Bearer "+key)
		box.Want(fmt.Sprintf("%scurl -sS http://api.test:%d/plain/%s", start, w.plainPort, way), "ok")
		w.wantAuthorization(t, "api.test/plain/"+way, "")
		w.wantRefused(t, box, start+"curl -H 'Host: tunnel.test' "+url, "catalogue", "Host header")
		w.wantRefused(t, box, start+"curl --request-target https://tunnel.test/ "+url, "catalogue", "Host header")
	}
	box.Want("curl -sS --location-trusted "+url+"/to-ruled "+url+"/to-plain", "okok")
	w.wantAuthorization(t, "full.test/landed", "")
	w.wantAuthorization(t, "api.test/landed", "")
	if head := box.Out("curl -sSi " + url + "/echo"); strings.Contains(head, key) || !strings.Contains(head, "200 OK") {
		t.Errorf("a host that sends the key back in a header gave %q", head)
	}
	rig.WantText(t, box.Out("curl -sS -w '%{http_code}' "+w.url("forged.test")), "502", "certificate")
	if w.header("forged.test/") != nil {
		t.Error("a request went to a host whose certificate is for other names")
	}

	// The search is done here, so that the key is in no command either.
	inside := box.Exec(api.Command{MaxOutputBytes: 16 << 20, Shell: `env; cat /proc/[0-9]*/{environ,cmdline} 2>/dev/null
		find /workspace /tmp /home /dev/shm /.sandboxd/link /run /etc/{hosts,passwd,group,resolv.conf} -type f -exec cat {} +`})
	rig.WantText(t, inside.Stdout, "SSL_CERT_FILE=", "BEGIN CERTIFICATE")
	shown := map[string]string{"the sandbox": inside.Stdout, "the log": w.Log(), "the engine": rig.Record(t, box.ContainerID)}
	for _, route := range []string{"/v1/events", "/v1/info", "/metrics", "/v1/sandboxes/" + box.ID, "/v1/sandboxes/" + box.ID + "/attestation"} {
		_, shown[route] = w.Raw("GET", route, "")
	}
	rig.WantText(t, shown["/v1/events"], `"credential_header":"Authorization"`, `"rule":"catalogue"`)
	rig.Check(t, filepath.WalkDir(w.StateDir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && !strings.HasPrefix(entry.Name(), "agent-") {
			content, _ := os.ReadFile(path)
			shown[path] = string(content)
		}
		return err
	}))
	for where, text := range shown {
		if strings.Contains(text, key) || strings.Contains(text, "PRIVATE KEY") || inside.StdoutTruncated {
			t.Errorf("%s shows a key", where)
		}
	}

	rig.Check(t, os.WriteFile(w.keyFile, []byte("the-next-key\n"), 0o600))
	if !w.Reload(w.config("pool: 0")) {
		t.Fatal("the reload was refused")
	}
	next := w.Box(api.Spec{Network: online()})
	next.Want("curl -sS "+url+"/next", "ok")
	w.wantAuthorization(t, "api.test/next", "Bearer the-next-key")
	if next.PolicyHash != box.PolicyHash {
		t.Error("the policy's hash depends on the key")
	}
	if root := `head -n 5 "$SSL_CERT_FILE"`; next.Out(root) == box.Out(root) {
		t.Error("two sandboxes have one authority")
	}
}
