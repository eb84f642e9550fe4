package e2b

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/daemon/internal/gate/gatetest"
	"github.com/sandboxd/sandboxd/daemon/internal/policy"
	"github.com/sandboxd/sandboxd/daemon/internal/service"
)

func TestBadInputIsRefusedByName(t *testing.T) {
	f := start(t, settings+gatetest.Keys("ann"))
	box := f.create("ann")
	at := "/sandboxes/" + box.SandboxID
	headers := box.header()
	headers["X-API-Key"] = gatetest.KeyOf("ann")
	const begin = "POST /process.Process/Start"
	for _, test := range []struct {
		target, body string
		status       int
		words        string
	}{
		{"POST /v2/sandboxes", `{"timeout": -1}`, 400, "timeout: must"},
		{"POST /v2/sandboxes", `{"timeout": 9223372036854775807}`, 400, "timeout: must"},
		{"POST /v2/sandboxes", `{"timeout": 1e99}`, 400, "out of range"},
		{"POST /v2/sandboxes", `{"timeout": 100000}`, 403, "max_ttl"},
		{"POST /v2/sandboxes", `{"envVars": {"A=secret": ""}}`, 400, "env: a name"},
		{"POST /v2/sandboxes", `{"autoResume": {"enabled": true}}`, 400, "needs autoPause"},
		{"POST /v2/sandboxes", `{"network": {"allowOut": ["a.test"]}}`, 403, "permits no network"},
		{"POST /v2/sandboxes", `{"network": {"rules": {"a.test": []}}}`, 501, "network.rules"},
		{"POST /v2/sandboxes", `{"templateID": "` + pausedName(box.SandboxID) + `"}`, 400, "no template"},
		{"POST /v2/sandboxes", `{`, 400, "not valid JSON"},
		{"POST /v2/sandboxes", strings.Repeat("[", 100_000), 400, "not valid JSON"},
		{"GET /v2/sandboxes?limit=0", "", 400, "limit"},
		{"GET /v2/sandboxes?limit=1001", "", 400, "limit"},
		{"GET /v2/sandboxes?state=gone", "", 400, "state"},
		{"GET /v2/sandboxes?metadata=a%3D%25zz", "", 400, "metadata"},
		{"POST " + at + "/timeout", `{}`, 400, "required"},
		{"POST " + at + "/connect", `{"timeout": -5}`, 400, "timeout: must"},
		{"POST " + at + "/fork", `{"count": 0}`, 400, "count"},
		{"POST " + at + "/fork", `{"count": 4000000000}`, 400, "count"},
		{"POST " + at + "/snapshots", `{"name": "../x"}`, 400, "name"},
		{"POST " + at + "/snapshots", `{"memory": true}`, 501, "only files"},
		{"PUT " + at + "/network", `{"allowPublicTraffic": false}`, 501, "cannot be changed"},
		{"PUT " + at + "/network", `{"allowPublicTraffic": true}`, 204, ""},
		{"GET " + at + "/metrics?start=x", "", 400, "Unix seconds"},
		{"GET " + at + "/logs", "", 501, "not supported"},
		{begin, "", 200, "no message"},
		{begin, `{"process": {}}`, 200, "frames"},
		{begin, "\x00\xff\xff\xff\xff", 200, "too large"},
		{begin, framed(`{}`)[:6], 200, "cut short"},
		{begin, framed(`{}`) + framed(`{}`), 200, "one message"},
		{begin, framed(`{}`), 200, "must name a program"},
		{begin, framed(`{"process": {"cmd": "true"}, "pty": {"size": {"cols": 65536}}}`), 200, "pty.size"},
		{"POST /filesystem.Filesystem/ListDir", `{"depth": -1}`, 400, "depth"},
		{"POST /filesystem.Filesystem/Move", `{"source": "a"}`, 400, "must not be empty"},
		{"POST /files", "text", 400, "path: give one"},
		{"POST /execute", `{"env_vars": {"": ""}}`, 400, "env: a name"},
	} {
		f.want(test.status, test.words, test.target, headers, test.body)
	}

	headers["Connect-Timeout-Ms"] = "99999999999999999"
	f.want(http.StatusOK, "Connect-Timeout-Ms", begin, headers, framed(`{"process": {"cmd": "true"}}`))
	headers["Content-Type"] = "multipart/form-data; boundary=b"
	f.want(http.StatusBadRequest, "damaged", "POST /files", headers, "--b\r\nX: "+strings.Repeat("x", 2*maxPartHeadBytes)+"\r\n\r\n\r\n--b--")
	f.want(http.StatusBadRequest, "cut short", "POST /files?path=.profile", headers, "--b\r\nContent-Disposition: form-data; name=file\r\n\r\nhalf")
	f.want(http.StatusBadRequest, "cut short", "POST /files", headers, "--b\r\nContent-Disposition: form-data")
	f.want(http.StatusOK, "/home/user/a/b", "POST /files", headers, "--b\r\nContent-Disposition: form-data; name=file; filename=\"a/b\"\r\n\r\nwhole\r\n--b--")
	f.want(http.StatusOK, loginScript, "GET /files?path=.profile", headers, "")
}

func TestBodiesCountAgainstTheCallersBudget(t *testing.T) {
	f := start(t, settings+gatetest.Keys("ann"))
	box := f.create("ann")
	hog := f.Service.Account(policy.Key("ann").Owner())
	defer hog.Close()
	hog.Overdraw(f.Config().Quotas.Buffers.User)
	large := `{"padding": "` + strings.Repeat("x", 1<<20) + `"}`

	f.want(http.StatusTooManyRequests, "", "POST /v2/sandboxes", withKey("ann"), large)
	f.want(http.StatusTooManyRequests, "resource_exhausted", "POST /process.Process/SendInput", box.header(), large)
	f.want(http.StatusOK, "resource_exhausted", "POST /process.Process/StreamInput", box.header(), framed(large))
	f.want(http.StatusTooManyRequests, "", "POST /filesystem.Filesystem/CreateWatcher", box.header(), "")
	f.want(http.StatusNoContent, "", "DELETE /sandboxes/"+box.SandboxID, withKey("ann"), "")
}

func TestAPauseThatVersion1StoredIsResumed(t *testing.T) {
	const (
		id     = "0123456789abcdef0123456789abcdef01234567"
		name   = "e2b-paused-deb87fabd17715bb31ad4cf4ffb9494e"
		stored = `{"version":1,"paused":{"id":"` + id + `","template":"ready","base":"base","started_at":"2026-01-02T03:04:05Z",
			"metadata":{"a":"b"},"env":{"KEPT":"yes"},"egress":{"narrowed":true,"allow":null},"private":true,"auto_pause":true,
			"pause_files":false,"auto_resume":true,"timeout":300000000000,"end_at":"2026-01-02T03:09:05Z","limits":{"memory_bytes":1073741824,"cpus":1}}}`
	)
	f := start(t, settings+gatetest.Keys("ann"))
	ann := policy.Key("ann")
	source := f.Create(ann, api.Spec{})
	f.As(ann, func(call *service.Call) {
		sandbox, err := call.Sandbox(source.ID)
		f.check(err)
		_, err = sandbox.SaveNoted(t.Context(), name, []byte(stored))
		f.check(err)
	})

	f.want(http.StatusOK, `"state":"paused","cpuCount":1,"memoryMB":1024`, "GET /v2/sandboxes", withKey("ann"), "")
	resumed := f.open("POST /v2/sandboxes/"+id+"/connect", withKey("ann"), "")

	for _, words := range []string{
		`"templateID":"ready"`, `"startedAt":"2026-01-02T03:04:05Z"`, `"state":"running"`, `"metadata":{"a":"b"}`,
		`"allowPublicTraffic":false`, `"onTimeout":"pause","autoResume":true`,
	} {
		f.want(http.StatusOK, words, "GET /sandboxes/"+id, withKey("ann"), "")
	}
	f.want(http.StatusNoContent, "", "GET /health", resumed.header(), "")
}
