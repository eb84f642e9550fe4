package kinds

import (
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

func named(rule string) ArgumentRule { return ArgumentRule{ArgumentRule: api.ArgumentRule{Rule: rule}} }

func TestArgumentsAreHeldToTheirRules(t *testing.T) {
	pattern, _ := PatternRule(`v\d|latest`)
	choice := named(RuleChoice)
	choice.Choices = []string{"csv", "pdf"}
	options := map[string]ArgumentRule{
		"--node": named(RuleName), "--nodes": named(RuleNames), "--root": named(RuleRoot), "--out": named(RulePath), "-o": named(RulePath),
		"--count": named(RuleInt), "-v": named(RuleFlag), "--dry-run": named(RuleFlag), "--format": choice, "--tag": pattern,
	}
	strict := &Kind{Command: []string{"x"}, Project: new(Project), Arguments: Arguments{Options: options, Positionals: []ArgumentRule{named(RuleInt), named(RulePath)}}}
	loose := &Kind{Command: []string{"x"}, Project: new(Project), Arguments: Arguments{Options: options, UndeclaredArePaths: true}}
	mixed := &Kind{Command: []string{"x"}, Project: new(Project), Arguments: Arguments{Positionals: []ArgumentRule{named(RuleName)}, UndeclaredArePaths: true}}
	homeless := &Kind{Command: []string{"x"}, Arguments: loose.Arguments}

	// The arguments, with | between, and how the refusal starts.
	for kind, cases := range map[*Kind]map[string]string{
		strict: {
			"--node|a.b_c-1|--nodes=a,b|--root|/project|--out=a/$(b); c|-o|/project/x|--count|-3|-v|--format|pdf|--tag=v1|-7|./~": "",
			"--node=" + strings.Repeat("a", 64): "", "--node=" + strings.Repeat("a", 65): "--node",
			"--node|a b": "--node", "--node|a\n": "--node", "--node|.a": "--node", "--node=-a": "--node", "--node=": "--node", "--node|é": "--node",
			"--node": "--node", "--node|--out=a": "--node", "--node|a|--node|a/b": "--node (args[2])", "--nodes|a,,b": "--nodes", "--nodes|a,": "--nodes",
			"--root|/project/a": "--root", "--root|/": "--root", "--count|1.5": "--count", "--count|1\n": "--count", "--format|CSV": "--format",
			"--tag|v12": "--tag", "--tag|v1\n": "--tag", "--tag|a-latest": "--tag", "--dry-run=1": "--dry-run", "--dry-run=": "--dry-run",
			"--out|/etc/x": "--out", "--out=../x": "--out", "--out|a/../b": "--out", "--out|~/x": "--out", "--out|@more": "--out", "--out=": "--out",
			"--out|/project2": "--out", "--out|a\x00": "--out", "-o/etc/x": "-o ", "-ox": "-o ", "-o=x": "-o ", "-vo|x": "-v ",
			"--ou|x": "--ou ", "--": "args[0]", "-": "args[0]", "a": "args[0]", "1|~/x": "args[1]", "1|a|b": "args[2]", "": "args[0]",
		},
		loose: {
			"a|--any|b/c|--other=d|-x|--switch": "", "--any|/etc/x": "--any", "--any=../x": "--any", "~/x": "args[0]", "-x/etc/x": "-x ", "-xlink": "-x ",
			"--nod|a b": "--nod ", "--dry_run=a": "--dry_run", "-node|a b": "-n ", "--|a": "args[0]", "--node|a b": "--node",
		},
		mixed:    {"--any=x|a|b/c|--last": "", "--any|a|b c": "--any", "b c": "args[0]"},
		homeless: {"--node|a": "", "--out|a": "--out", "--root|.": "--root", "a": "args[0]"},
	} {
		for joined, want := range cases {
			args := strings.Split(joined, "|")
			invocation, err := kind.Invoke("", args)
			if want == "" && (err != nil || !slices.Equal(invocation.Argv[1:], args)) {
				t.Errorf("%q: got %v, %v; want them unchanged", args, invocation, err)
			} else if want != "" && (err == nil || !strings.HasPrefix(err.Error(), want)) {
				t.Errorf("%q: error = %v, want one on %s", args, err, want)
			}
		}
	}
}

func TestNoRefusalQuotesAValue(t *testing.T) {
	kind := &Kind{Command: []string{"x"}, Arguments: Arguments{Options: map[string]ArgumentRule{"--count": named(RuleInt)}}}
	for _, arg := range []string{"hunter2", "--count=hunter2", "--other=hunter2", "-phunter2", "--a hunter2"} {
		if _, err := kind.Invoke("", []string{arg}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: error = %v", arg, err)
		}
	}
}

func TestPlaceholdersAreFilledInTheKindsCommandAlone(t *testing.T) {
	anything, _ := PatternRule(".*")
	kind := &Kind{
		Command: []string{"python3", "-m", "{module}", "--config={input}"},
		Modules: &Modules{Package: "tools", Dir: "/project/tools", Rules: map[string]Arguments{"tools.a": {Positionals: []ArgumentRule{anything}}}},
	}

	invocation, err := kind.Invoke("tools.a", []string{"{input}"})

	if want := []string{"python3", "-m", "tools.a", "--config=/tmp/input.json", "{input}"}; err != nil || !slices.Equal(invocation.Argv, want) {
		t.Errorf("got %v, %v; want %v", invocation, err, want)
	}
	if _, err := kind.Invoke("tools.b", []string{"x"}); err == nil {
		t.Error("one module's rules served another")
	}
}
