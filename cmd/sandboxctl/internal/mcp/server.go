// Package mcp serves one sandbox to a model, over the Model Context Protocol.
package mcp

import (
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
)

// The bounds on what a tool gives the model, whose context it fills.
const (
	maxTextBytes    = 32 << 10 // of each stream, page of a file, or listing
	maxImages       = 8
	maxImageBytes   = 4 << 20 // of all of a reply's images
	maxFileBytes    = 1 << 30
	maxMessageBytes = api.MaxBodyBytes
)

// defaultTimeoutSeconds bounds a command or a cell for which the model names no time.
const defaultTimeoutSeconds = 120

// Serve speaks to one client on standard input and output, until it leaves or ctx ends.
// The sandbox is made from spec at the first call of a tool, and ends before Serve returns.
// With persist, Serve waits for the last save, and fails if that does.
func Serve(ctx context.Context, c *client.Client, spec api.Spec, version string) error {
	box := newSandbox(c, spec)
	server := newServer(box, describeMachine(ctx, c, spec), version)
	err := server.Run(ctx, &mcp.StdioTransport{MaxLineLength: maxMessageBytes})
	return exit.Then(err, box.close(ctx))
}

func newServer(box *sandbox, machine, version string) *mcp.Server {
	lasting := "last until this session ends"
	if box.spec.Persist != "" {
		lasting = "are kept from one session to the next"
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "sandboxd", Version: version}, &mcp.ServerOptions{
		Instructions: "All tools work in one Linux sandbox, whose files " + lasting + ". " +
			machine + networkAdvice(box.spec.Network),
	})
	online := box.spec.Network.Mode != "" && box.spec.Network.Mode != api.NetworkNone
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	addTool(server, box, box.runCommand, &mcp.Tool{
		Name: "run_command", Annotations: &mcp.ToolAnnotations{OpenWorldHint: &online},
		Description: "Run a shell script in the sandbox, and get its output and exit code. Each call has a new shell, " +
			"but files and background processes stay. Long output loses its middle. " + machine + networkAdvice(box.spec.Network),
	})
	addTool(server, box, box.runCell, &mcp.Tool{
		Name: "run_cell", Annotations: &mcp.ToolAnnotations{OpenWorldHint: &online},
		Description: "Run Python in the sandbox, as a notebook cell. Variables stay between calls. " +
			"You get what it prints, the value of its last expression, and its plots as images.",
	})
	addTool(server, box, box.readFile, &mcp.Tool{
		Name: "read_file", Annotations: reads,
		Description: "Read a text file or an image in the sandbox. Long text comes a page at a time.",
	})
	addTool(server, box, box.writeFile, &mcp.Tool{
		Name: "write_file", Annotations: &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
		Description: "Write a text file in the sandbox, replacing any that is there, and make its parent directories.",
	})
	addTool(server, box, box.listDirectory, &mcp.Tool{
		Name: "list_directory", Annotations: reads,
		Description: "List one directory in the sandbox, dotfiles included. The names of directories end in a slash.",
	})
	return server
}

func networkAdvice(network api.Network) string {
	switch {
	case network.Mode == api.NetworkOpen:
		return "The sandbox can reach the public internet."
	case len(network.Allow) > 0:
		return "The sandbox can reach only " + strings.Join(network.Allow, ", ") + "."
	case network.Mode == api.NetworkAllowlist:
		return "The sandbox can reach only the hosts that its operator has listed."
	default:
		return "The sandbox has no network."
	}
}

// addTool serves work, which is given the id of a live sandbox. Its errors go to the model.
func addTool[In any](server *mcp.Server, box *sandbox, work func(context.Context, string, In) (*mcp.CallToolResult, error), tool *mcp.Tool) {
	mcp.AddTool(server, tool, func(ctx context.Context, _ *mcp.CallToolRequest, in In) (reply *mcp.CallToolResult, _ any, _ error) {
		note, err := box.use(ctx, func(id string) (err error) {
			reply, err = work(ctx, id, in)
			return err
		})
		if err != nil {
			reply = textReply("%v", err)
			reply.IsError = true
		}
		if note != "" {
			reply.Content = append([]mcp.Content{&mcp.TextContent{Text: note}}, reply.Content...)
		}
		return reply, nil, nil
	})
}

func textReply(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}
