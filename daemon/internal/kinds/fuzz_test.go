package kinds

import (
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
)

// With only rules for names, numbers and paths, no word that is accepted may lead out of the project, however a program splits it.
func FuzzInvoke(f *testing.F) {
	f.Add("tools.a", "--node|a|--out=b/c|-o|/project/x|-v|-7|d", false)
	f.Add("tools.a.b", "--any=x|--other|y|z", true)
	f.Fuzz(func(t *testing.T, module, joined string, undeclared bool) {
		kind := &Kind{
			Command: []string{"x", "{module}"}, Project: new(Project), Modules: &Modules{Package: "tools", Dir: "/project/tools"},
			Arguments: Arguments{
				Options:     map[string]ArgumentRule{"--node": named(RuleName), "--out": named(RulePath), "-o": named(RulePath), "-v": named(RuleFlag)},
				Positionals: []ArgumentRule{named(RuleInt), named(RulePath)}, UndeclaredArePaths: undeclared,
			},
		}
		args := strings.Split(joined, "|")

		invocation, err := kind.Invoke(module, args)

		if err != nil {
			if api.CodeOf(err) != api.CodeInvalidRequest {
				t.Fatalf("Invoke() = %v", err)
			}
			return
		}
		if !slices.Equal(invocation.Argv, append([]string{"x", module}, args...)) || !strings.HasPrefix(invocation.moduleFile, "/project/tools/") {
			t.Fatalf("invocation = %+v", invocation)
		}
		for _, word := range args {
			value := word
			if strings.HasPrefix(word, "-") {
				_, value, _ = strings.Cut(word, "=")
			}
			resolved := path.Clean(value)
			if !path.IsAbs(value) {
				resolved = path.Join(api.ProjectDir, value)
			}
			if !strings.HasPrefix(resolved+"/", api.ProjectDir+"/") || strings.HasPrefix(value, "~") || strings.ContainsAny(word, "\x00\n") {
				t.Fatalf("%q was accepted in %q", word, args)
			}
			looked := slices.ContainsFunc(invocation.paths, func(given argument) bool { return given.value == value })
			if strings.Contains(word, "/") && !looked {
				t.Fatalf("the links in %q would never be looked at, in %q", word, args)
			}
		}
	})
}
