//go:build integration

package example_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const bobsNotebook = "22222222-2222-4222-8222-222222222222"

// serve starts the backend with the page's user and one more, and returns its address.
func serve(t *testing.T, program, socket string, flags ...string) string {
	users := strings.Replace(documented(t, "(?s)```json\n(.*?)```"), "[", `[{"name": "bob", "token": "b", "notebooks": ["`+bobsNotebook+`"]},`, 1)
	file := filepath.Join(rig.Dir(t), "users.json")
	rig.Check(t, os.WriteFile(file, []byte(users), 0o600))
	backend := exec.Command(program, append(flags, "-users", file, "-listen", "127.0.0.1:0")...)
	backend.Env = []string{"SANDBOXD_SOCKET=" + socket}
	log, err := backend.StderrPipe()
	rig.Check(t, err)
	rig.Background(t, backend)
	line, err := bufio.NewReader(log).ReadString('\n')
	rig.Check(t, err)
	_, address, found := strings.Cut(strings.TrimSpace(line), "serving on ")
	if !found {
		t.Fatalf("the backend said %q", line)
	}
	return address
}

func want(t *testing.T, url, token, body string, status int, words ...string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body))
	rig.Check(t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	rig.Check(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if rig.Check(t, err); response.StatusCode != status {
		t.Errorf("%.100s gave %d %s, want %d", body, response.StatusCode, reply, status)
	}
	rig.WantText(t, string(reply), words...)
}

func TestBackendRunsEachUsersCellsAsATenant(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: "quotas: {sandboxes_per_tenant: 3}\n" + rig.NoPool})
	program := build(t, "../../client/example")
	address := serve(t, program, d.SocketPath)
	route, ada, cell := documented(t, `:8000(/\S+)`), documented(t, `Bearer (\S+)'`), documented(t, `-d '(.*)'`)
	bobs := "/api/v1/notebooks/" + bobsNotebook + "/" + bobsNotebook + "/run"

	want(t, address+route, ada, cell, 200, `"result":["2"]`, `"error":null`)
	want(t, address+route, ada, `{"content": "1 / 0"}`, 200, `"result":[]`, "ZeroDivisionError")
	want(t, serve(t, program, d.SocketPath, "-timeout", "100ms")+route, ada, `{"content": "while True: pass"}`, 200, "timed out")
	want(t, address+route, "", cell, 401)
	want(t, address+route, "b", cell, 404, `"error"`)
	want(t, address+"/api/v1/notebooks/1/2/run", ada, cell, 400, "UUID")
	for _, body := range []string{"", "{}", `{"content": 1}`, `{"content": "` + strings.Repeat("#", 1<<20) + `"}`} {
		want(t, address+route, ada, body, 400, "content")
	}
	off := serve(t, program, d.SocketPath, "-cells=false")
	want(t, off+route, ada, cell, 501, "NOTEBOOK_RUN_NOT_IMPLEMENTED")
	want(t, off+bobs, ada, cell, 404)

	for tenant, count := range map[string]int{"ada": 3, "bob": 0} {
		sandboxes, err := d.WithTenant(tenant).List(t.Context(), client.ListOptions{All: true})
		if rig.Check(t, err); len(sandboxes) != count {
			t.Errorf("%s has had %d sandboxes, want %d", tenant, len(sandboxes), count)
		}
	}

	// One user's full quota is not another's.
	for range 3 {
		_, err := d.WithTenant("bob").Create(t.Context(), api.Spec{})
		rig.Check(t, err)
	}
	want(t, address+bobs, "b", cell, 429)
	want(t, address+route, ada, cell, 200)

	d.Stop()
	want(t, address+route, ada, cell, 500, `{"detail":"the cell could not be run"}`)
}
