//go:build integration

package node_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// scriptedModel is the model.js of the page's agent. It runs one command, and answers with what that gave.
const scriptedModel = `
import { AIMessage } from "@langchain/core/messages";
import { fakeModel } from "@langchain/core/testing";
export const model = fakeModel()
  .respondWithTools([{ name: "execute", args: { command: "python3 -c 'print(2 ** 20)'" } }])
  .respond((messages) => new AIMessage(messages.at(-1).text.split("\n")[0]));
`

// Each example is a whole program, and its "// =>" comments are what it prints.
func TestDocumentedExamplesRunOnTheInstalledTarball(t *testing.T) {
	prepare(t)
	page, err := os.ReadFile("../../docs/node.md")
	rig.Check(t, err)
	examples := regexp.MustCompile("(?s)```js\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	if len(examples) == 0 {
		t.Fatal("the page has no example")
	}
	d := rig.Start(t, rig.Options{Config: config})
	for i, example := range examples {
		t.Run(fmt.Sprint(i+1), func(t *testing.T) {
			var want []string
			for _, comment := range regexp.MustCompile(`// => (.*)`).FindAllStringSubmatch(example[1], -1) {
				want = append(want, comment[1])
			}
			command := node(t, d.Variables, "--input-type=module", "--eval", example[1])
			if strings.Contains(example[1], "deepagents") {
				command.Dir = appWithAgent(t)
			}
			if got := rig.Output(t, command); got != strings.Join(want, "\n") {
				t.Errorf("%s\nprinted %q, want %q", example[1], got, want)
			}
		})
	}
}

// appWithAgent is a copy of the app that also has deepagents and a model.
func appWithAgent(t *testing.T) string {
	dir := rig.Dir(t)
	rig.Check(t, os.CopyFS(dir, os.DirFS(app)))
	for _, name := range []string{"deepagents", "@langchain"} {
		installed, err := filepath.Abs(filepath.Join(source, "node_modules", name))
		rig.Check(t, err)
		rig.Check(t, os.Symlink(installed, filepath.Join(dir, "node_modules", name)))
	}
	rig.Check(t, os.WriteFile(filepath.Join(dir, "model.js"), []byte(scriptedModel), 0o644))
	return dir
}
