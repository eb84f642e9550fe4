package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sandboxd/sandboxd/api"
)

const (
	someID   = "sb-0123456789abcdef"
	somePath = "/v1/sandboxes/" + someID

	removed    = `{"status":"succeeded"}`
	saving     = `{"status":"pending","saved":"pending"}`
	saved      = `{"status":"succeeded","saved":"succeeded"}`
	notSaved   = `{"status":"succeeded","saved":"failed","reason":"no room"}`
	exitedWell = `{"result":{"outcome":"exited","exit_code":0}}`
)

func TestNoCommandHidesAFailedSave(t *testing.T) {
	tethered := step{"POST /v1/sandboxes?tether=true", `{"id":"` + someID + `","persist":"dev"}`}
	t.Chdir(t.TempDir())
	for name, content := range map[string]string{"cell.py": "1", "in.ipynb": `{"nbformat":4,"nbformat_minor":4,"metadata":{},"cells":[]}`} {
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	holdConversations(t,
		conversation{line: "cell --persist dev cell.py", status: 125, stderr: "no room", steps: []step{
			{"POST /v1/cells", `{"outcome":"exited","exit_code":0,"cleanup":` + notSaved + `}`},
		}},
		conversation{line: "notebook run in.ipynb -o out.ipynb --template base --persist dev", status: 125, stderr: "no room", steps: []step{
			{tethered.request + ` {"template":"base","persist":"dev"}`, tethered.reply},
			{"DELETE " + somePath, notSaved},
		}},
		conversation{line: "rm dev", stdout: "dev\n", steps: []step{
			{"GET /v1/sandboxes/dev", `{"id":"` + someID + `"}`},
			{"DELETE " + somePath, saving},
			{"GET " + somePath, `{"cleanup":` + saving + `}`},
			{"GET " + somePath, `{"cleanup":` + saved + `}`},
		}},
		conversation{line: "rm " + someID, status: 125, stderr: someID + ": the sandbox's files were not saved", steps: []step{
			{"DELETE " + somePath, saving},
			{"GET " + somePath, `{"cleanup":` + notSaved + `}`},
		}},
		conversation{line: "run --persist dev true", status: 125, stderr: "no room", steps: []step{
			{"POST /v1/run", `{"result":{"outcome":"exited","exit_code":0,"cleanup":` + notSaved + `}}`},
		}},
		conversation{line: "run --persist dev false", status: 1, steps: []step{
			{"POST /v1/run", `{"result":{"outcome":"exited","exit_code":1,"cleanup":` + saved + `}}`},
		}},
		conversation{line: "template build tools --persist dev true", status: 125, stderr: "no room", steps: []step{
			{"GET /v1/templates/tools", `{}`},
			tethered,
			{"POST " + somePath + "/exec", exitedWell},
			{"POST " + somePath + "/templates", `{"name":"tools"}`},
			{"DELETE " + somePath, notSaved},
		}},
	)
}

func TestABuildSavesOnlyASuccessAndAlwaysDeletes(t *testing.T) {
	unknown := step{"GET /v1/templates/tools", `{"code":"template_not_found"}`}
	made := step{`POST /v1/sandboxes?tether=true {"template":"base"}`, `{"id":"` + someID + `"}`}
	deleted := step{"DELETE " + somePath, removed}
	const line = "template build tools --template base -- make --json"
	const exec = "POST " + somePath + `/exec {"argv":["make","--json"]}`
	const save = "POST " + somePath + `/templates {"name":"tools"}`
	holdConversations(t,
		conversation{line: line, stdout: "hi\n", stderr: "saved the template tools (1KiB)", steps: []step{
			unknown, made, {exec, `{"stream":"stdout","base64":"aGkK"}` + exitedWell}, {save, `{"name":"tools","size_bytes":1024}`}, deleted,
		}},
		conversation{line: line, status: 2, stderr: "tools was not saved", steps: []step{
			unknown, made, {exec, `{"result":{"outcome":"exited","exit_code":2}}`}, deleted,
		}},
		conversation{line: line, status: 125, stderr: "too many", steps: []step{
			unknown, made, {exec, exitedWell}, {save, `{"code":"quota_exceeded","detail":"too many"}`}, deleted,
		}},
		conversation{line: line, status: 125, stderr: "bad name", steps: []step{
			{"GET /v1/templates/tools", `{"code":"invalid_request","detail":"bad name"}`},
		}},
	)
}

func TestACommandSendsOnlyWhatWasGiven(t *testing.T) {
	holdConversations(t,
		conversation{line: "fork box", stdout: "a\n", steps: []step{
			{`POST /v1/sandboxes/box/fork {"sandbox":{}}`, `{"sandboxes":[{"id":"a"}]}`},
		}},
		conversation{line: "fork box --count 2 --network none -l try=1", stdout: "a\nb\n", steps: []step{
			{`POST /v1/sandboxes/box/fork {"count":2,"sandbox":{"labels":{"try":"1"},"network":{"mode":"none"}}}`, `{"sandboxes":[{"id":"a"},{"id":"b"}]}`},
		}},
		conversation{line: "create --or-get --name dev --persist dev", stdout: "a\n", steps: []step{
			{`POST /v1/sandboxes?or_get=true {"name":"dev","persist":"dev"}`, `{"id":"a"}`},
		}},
		conversation{line: "pause a b", status: 125, stderr: "a: ended", steps: []step{
			{"POST /v1/sandboxes/a/pause", `{"code":"sandbox_gone","detail":"ended"}`},
			{"POST /v1/sandboxes/b/pause", `{}`},
		}},
		conversation{line: "resume a", steps: []step{{"POST /v1/sandboxes/a/resume", `{}`}}},
		conversation{line: "template rm --user ann tools", steps: []step{{"DELETE /v1/templates/tools?user=ann", ""}}},
		conversation{line: "mv --as ann box:a box:b/c", steps: []step{{`POST /v1/sandboxes/box/move?user=ann {"from":"a","to":"b/c"}`, `{}`}}},
		conversation{line: "mkdir -m 0700 box:keys", steps: []step{{`POST /v1/sandboxes/box/mkdir {"path":"keys","mode":"0700"}`, `{}`}}},
	)
}

func TestAWatchKeepsPathsInertAndSaysWhyItEnded(t *testing.T) {
	const changes = `{"type":"ready","path":"/w"}{"type":"created","path":"/w/\u001b\n"}{"error":{"code":"sandbox_gone","detail":"ended"}}`
	holdConversations(t, conversation{
		line:   "watch -r box:",
		steps:  []step{{"GET /v1/sandboxes/box/watch?path=.&recursive=true", changes}},
		status: 125, stdout: "ready         /w\ncreated       /w/\\x1b\\n\n", stderr: "ended",
	})
}

func TestTemplatesAreOfferedForCompletion(t *testing.T) {
	for _, line := range []string{"run|--template|", "notebook|run|--persist|", "template|rm|"} {
		socket := scripted(t, step{"GET /v1/templates", `{"templates":[{"name":"tools"}]}`})
		_, stdout, _ := invoke(t, socket, strings.Split("__complete|"+line, "|")...)
		if !strings.HasPrefix(stdout, "tools\n") {
			t.Errorf("%s offered %q", line, stdout)
		}
	}
}

func TestLsShowsAPauseUntilTheSandboxEnds(t *testing.T) {
	for want, sandbox := range map[string]api.Sandbox{
		" paused ":       {State: api.StateRunning, Paused: true},
		" gone:expired ": {State: api.StateGone, EndReason: api.EndExpired, Paused: true},
	} {
		var out strings.Builder
		if err := printSandboxes(&out, []api.Sandbox{sandbox}, time.Now()); err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("the table is %q (%v), want %q", &out, err, want)
		}
	}
}
