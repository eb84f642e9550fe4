//go:build integration

package cli_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

const templatesConfig = `{quotas: {disk_floor: 16MiB}, profiles: {default: {pool: 0}}}`

func TestOnlyABuildThatSucceedsBecomesATemplate(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: templatesConfig})
	c := d.Caller

	built := ctl(t, c, "template", "build", "tools", "--", "sh", "-c", "echo first | tee note").wants(0, "saved the template tools")
	rig.WantText(t, built.stdout, "first\n")
	ctl(t, c, "template", "build", "tools", "--", "sh", "-c", "echo second >note; exit 3").wants(3, "tools was not saved")
	d.AwaitNoContainers()

	ctl(t, c, "run", "--template", "tools", "--", "cat", "note").prints("first\n")
	rig.WantText(t, ctl(t, c, "template", "ls").wants(0).stdout, "\ntools ", "sandboxd/base")
	ctl(t, c, "template", "rm", "tools").prints("")
	ctl(t, c, "run", "--template", "tools", "--", "true").wants(125, "template_not_found")
}

func TestEachCommandContinuesFromAPersistedSandbox(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: templatesConfig})
	c := d.Caller

	id := ctl(t, c, "create", "--name", "dev", "--persist", "dev", "--or-get").wants(0).stdout
	ctl(t, c, "create", "--name", "dev", "--persist", "dev", "--or-get").prints(id)
	ctl(t, c, "exec", "dev", "sh", "-c", "echo create >log").prints("")
	remove(t, c, "dev")

	ctl(t, c, "run", "--persist", "dev", "--", "sh", "-c", "echo run >>log").prints("")
	ctl(t, c, "run", "--persist", "dev", "--copy", hostTree(t, map[string]string{"more": "copy\n"}), "--", "sh", "-c", "cat more >>log").prints("")
	cell := d.Ctl("cell", "--persist", "dev", "-")
	cell.Stdin = strings.NewReader(`with open("log", "a") as log: print("cell", file=log)`)
	finish(t, cell).wants(0)

	ctl(t, c, "run", "--template", "dev", "--", "cat", "log").prints("create\nrun\ncopy\ncell\n")
	ctl(t, c, "template", "rm", "dev").prints("")
}

func TestAForkHasTheFilesAndAPauseRefusesWork(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{Config: templatesConfig})
	c := d.Caller
	box := d.Box(api.Spec{Name: "box"})
	box.Out("echo shared >note")

	forks := strings.Fields(ctl(t, c, "fork", "box", "--count", "2", "--env", "WHO=fork").wants(0).stdout)
	if len(forks) != 2 {
		t.Fatalf("fork printed %q, want two ids", forks)
	}
	for _, id := range forks {
		ctl(t, c, "exec", id, "sh", "-c", `echo "$WHO" | cat note -`).prints("shared\nfork\n")
		remove(t, c, id)
	}

	ctl(t, c, "pause", "box").prints("")
	if table := ctl(t, c, "ls").wants(0).stdout; !regexp.MustCompile(` box +paused `).MatchString(table) {
		t.Errorf("ls does not show the pause:\n%s", table)
	}
	ctl(t, c, "exec", "box", "true").wants(125, "conflict")
	ctl(t, c, "resume", "box").prints("")
	box.Want("cat note", "shared")
}

func TestAWatchSeesMkdirAndMv(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	box := d.Box(api.Spec{Name: "box"})
	watch := start(t, d.Ctl("watch", "box:"))
	rig.WantText(t, watch.line(), "ready")

	ctl(t, d.Caller, "mkdir", "--mode", "0700", "box:old").prints("")
	ctl(t, d.Caller, "mv", "box:old", "box:new").prints("")

	box.Want("stat -c %a new", "700")
	rig.WantText(t, watch.line(), "created", "/workspace/old")
	for !strings.HasSuffix(watch.line(), "/workspace/new") {
		continue
	}
}
