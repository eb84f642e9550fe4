//go:build integration

package manual_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// shop makes the repository that the page has in mind.
const shop = `
git init -q shop && cd shop
echo __pycache__ >.gitignore
printf 'def total(price, count):\n    return price + count\n' >cart.py
touch -d '1 hour ago' cart.py # Python keeps its bytecode through an edit of the same size in the same second
cat >test_cart.py <<'END'
import unittest

from cart import total


class Cart(unittest.TestCase):
    def test_total(self):
        self.assertEqual(total(2, 3), 6)
END
git add . && git -c user.name=a -c user.email=a@b.test commit -qm first
`

// connect starts the server of an MCP client's configuration.
func connect(r *reader, configuration string) *mcp.ClientSession {
	var config struct {
		McpServers map[string]struct {
			Command string
			Args    []string
		}
	}
	rig.Check(r.t, json.Unmarshal([]byte(configuration), &config))
	entry := config.McpServers["sandbox"]
	server := r.shell(`exec "$0" "$@"`)
	server.Args = append(server.Args, entry.Command)
	server.Args = append(server.Args, entry.Args...)
	server.Stderr = r.t.Output()
	agent := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	session, err := agent.Connect(r.t.Context(), &mcp.CommandTransport{Command: server, TerminateDuration: rig.Patience}, nil)
	rig.Check(r.t, err)
	r.t.Cleanup(func() { _ = session.Close() })
	return session
}

// converse makes the calls of a transcript, as the model would, and then leaves.
func converse(r *reader, session *mcp.ClientSession, transcript string) {
	for _, step := range stepsOf(transcript, "→ ") {
		tool, arguments, _ := strings.Cut(step.input, " ")
		result, err := session.CallTool(r.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
		rig.Check(r.t, err)
		var reply strings.Builder
		for _, content := range result.Content {
			reply.WriteString(content.(*mcp.TextContent).Text)
		}
		r.want(step, reply.String())
	}
	rig.Check(r.t, session.Close())
}

func TestTheCodingAgentGivesWhatItShows(t *testing.T) {
	t.Parallel()
	r := newReader(t)
	rig.Output(t, r.shell(shop))
	var session *mcp.ClientSession
	r.others = map[string]func(string){
		"json": func(configuration string) { session = connect(r, configuration) },
		"text": func(transcript string) { converse(r, session, transcript) },
	}

	r.follow("docs/agent.md")

	r.enter(step{"git -C shop status --short", "M cart.py"})
	r.enter(step{"cd shop && python3 -m unittest", "…\nOK"})
}
