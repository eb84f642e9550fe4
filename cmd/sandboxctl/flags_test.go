package main

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// invoke runs sandboxctl in this process.
func invoke(t *testing.T, socket string, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	root := newCommand()
	root.SetArgs(append([]string{"--socket", socket}, args...))
	root.SetOut(&out)
	root.SetErr(&errs)
	status = exit.Report(&errs, root.ExecuteContext(t.Context()))
	return status, out.String(), errs.String()
}

func TestSpecFlagsReadAsPeopleTypeThem(t *testing.T) {
	t.Setenv("PASSED", "secret")
	for want, spellings := range map[*api.Spec][]string{
		{}: {""},
		{Limits: api.Limits{MemoryBytes: 512 << 20}}: {"--memory=512m", "--memory=512MB", "--memory=512MiB", "--memory=512 MiB", "--memory=0.5g", "--memory=536870912"},
		{TTLSeconds: 43200}:                          {"--ttl=12h", "--ttl=11h60m", "--ttl=0.5d", "--ttl=43200", "--ttl=12 h"},
		{Network: api.Network{Mode: "allowlist", Allow: []string{"a.test", "b.test:22"}}}: {
			"--allow=a.test,b.test:22", "--allow=a.test|--allow=b.test:22|--network=allowlist",
		},
		{Limits: api.Limits{DiskBytes: 2 << 30, WorkspaceBytes: 8 << 20, TmpBytes: 1 << 20}, User: "root", Debug: true}: {
			"--disk=2g|--workspace-size=8m|--tmp-size=1MiB|--as=root|--debug",
		},
		{Env: map[string]string{"PASSED": "secret", "A": "b=c,d", "E": ""}}: {"-ePASSED|-eA=b=c,d|-eE="},
		{Labels: map[string]string{"j": `{"a":1,"b":2}`, "bare": ""}}:       {`--label=j={"a":1,"b":2}|--label=bare`},
	} {
		for _, spelling := range spellings {
			cmd := new(cobra.Command)
			flags := addSpecFlags(cmd)
			if err := cmd.ParseFlags(strings.Split(spelling, "|")); err != nil {
				t.Fatal(err)
			}
			got, err := flags.spec()
			if len(got.Env) == 0 {
				got.Env = nil
			}
			if len(got.Labels) == 0 {
				got.Labels = nil
			}
			if err != nil || !reflect.DeepEqual(got, *want) {
				t.Errorf("%s gave %+v (%v), want %+v", spelling, got, err, *want)
			}
		}
	}
}

func TestAMistakeIsNamedBeforeTheDaemonIsAsked(t *testing.T) {
	for line, want := range map[string]string{
		"rnu":                                  "did you mean",
		"snapshot|frobnicate":                  "unknown command",
		"ls|--frobnicate":                      "`sandboxctl ls --help`",
		"run":                                  "usage: sandboxctl run",
		"exec|box|--":                          "usage: sandboxctl exec",
		"exec|box|--frobnicate|true":           "unknown flag",
		"exec|box|--tenant=|true":              "--tenant is empty",
		"inspect|":                             "argument 1 is empty",
		"create|--snapshot=":                   "--snapshot is empty",
		"create|--allow=":                      "--allow is empty",
		"create|--allow=a.test|--network=none": "--allow goes only with",
		"create|--memory=0":                    "a size above zero",
		"create|--memory=99999999999t":         "a size above zero",
		"create|--memory=lots":                 "a size above zero",
		"create|--disk=0":                      "a size above zero",
		"create|--as=ann":                      "make it with --as root",
		"mcp|--as=ann":                         "make it with --as root",
		"cell|--in=box|--as=root|-":            "do not go with it",
		"exec|box|--as=|true":                  "--as is empty",
		"create|--cpus=NaN":                    "a number above zero",
		"create|--pids=0":                      "a whole number above zero",
		"create|--ttl=-1s":                     "a time above zero",
		"create|--ttl=5md":                     "a time above zero",
		"create|--env=NOT_SET_ANYWHERE":        "is not set here",
		"create|--env=A=secret\xff":            "not UTF-8",
		"run|--timeout=0|true":                 "a time above zero",
		"run|echo|secret\xff":                  "not UTF-8",
		"run|--collect=*|true":                 "--collect and --out",
		"run|--json|-t|true":                   "--json and --tty",
		"rm|box|--label=a":                     "either",
		"cp|a:x|b:y":                           "exactly one side",
		"forward|box|0":                        "not PORT or LOCAL:PORT",
		"forward|box|65536:80":                 "not PORT or LOCAL:PORT",
		"forward|box|0.0.0.0:80:80":            "always 127.0.0.1",
		"events|--type=":                       "--type is empty",
		"events|--type=sandbox":                `no event has the type "sandbox"; the types are [sandbox.created `,
		"create|--or-get":                      "--or-get needs --name",
		"create|--template=a|--image=b":        "do not go together",
		"template|build|a":                     "usage: sandboxctl template build",
		"template|build|a|--persist=|true":     "--persist is empty",
		"template|build|a|--persist=a|true":    "use --template",
		"fork|box|--count=0":                   "a whole number above zero",
		"fork|box|--debug=false":               "cannot turn --debug off",
		"mv|a:x|b:y":                           "the same sandbox",
		"mv|a:x|y":                             "not ID:PATH",
		"mkdir|a:secret\xff":                   "not UTF-8",
		"create|--idle=0":                      "a time above zero",
		"create|--workdir=~/src":               "/home/sandbox",
		"update|box":                           "name something to change",
		"update|box|--allow=":                  "--allow is empty",
		"update|box|--allow=a|--network=open":  "--allow goes only with",
		"claim|box|task":                       "needs --owner",
		"process|start|box":                    "usage: sandboxctl process start",
		"file|ls|box":                          "not ID:PATH",
		"file|rm|-r|box:":                      "name a path",
		"drain|--wait|--cancel":                "do not go together",
	} {
		status, stdout, stderr := invoke(t, filepath.Join(t.TempDir(), "absent"), strings.Split(line, "|")...)
		if status != exit.OwnError || stdout != "" || !strings.Contains(stderr, want) || strings.Contains(stderr, "secret") {
			t.Errorf("%q gave %d, %q and %q, want 125 and %q", line, status, stdout, stderr, want)
		}
	}
}

func TestHelpVersionAndCompletionNeedNoDaemon(t *testing.T) {
	for line, want := range map[string]string{
		"--version": "sandboxctl version", "exec|box|--help": "--interactive", "snapshot": "export",
		"completion|bash": "__start_sandboxctl", "completion|zsh": "#compdef sandboxctl", "completion|fish": "complete -c sandboxctl",
	} {
		if status, stdout, stderr := invoke(t, filepath.Join(t.TempDir(), "absent"), strings.Split(line, "|")...); status != 0 || !strings.Contains(stdout, want) {
			t.Errorf("%q gave %d, %.200q and %q, want %q", line, status, stdout, stderr, want)
		}
	}
}
