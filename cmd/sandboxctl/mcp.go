package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
)

// The bounds on what a tool gives the model, whose context it fills.
const (
	mcpTextBytes   = 32 << 10 // of each stream, page of a file, or listing
	mcpImages      = 8
	mcpImageBytes  = 4 << 20 // of all of a reply's images
	mcpFileBytes   = 1 << 30
	mcpMessageSize = api.MaxBodyBytes
)

// mcpTimeoutSeconds bounds a command or a cell for which the model names no time.
const mcpTimeoutSeconds = 120

func mcpCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{
		Use: "mcp [flags]", Short: "Serve one sandbox to an MCP client, on standard input and output", Args: operands(0, 0),
		Example: `  sandboxctl mcp --image sandboxd/data --ttl 8h`,
	}
	flags := addSpecFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		spec, err := flags.spec()
		if err != nil {
			return err
		}
		box := newMCPSandbox(g.client(), spec)
		defer box.close()
		return newMCPServer(box).Run(cmd.Context(), &mcp.StdioTransport{MaxLineLength: mcpMessageSize})
	}
	return cmd
}

func newMCPServer(box *mcpSandbox) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "sandboxd", Version: ownVersion()}, &mcp.ServerOptions{
		Instructions: "All tools work in one Linux sandbox, whose files last until this session ends. " +
			"You are not root, and can write in the working directory, /tmp and your home. " + networkAdvice(box.spec.Network),
	})
	online := box.spec.Network.Mode != "" && box.spec.Network.Mode != api.NetworkNone
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	addTool(server, box, box.runCommand, &mcp.Tool{
		Name: "run_command", Annotations: &mcp.ToolAnnotations{OpenWorldHint: &online},
		Description: "Run a shell script in the sandbox, and get its output and exit code. Each call has a new shell, " +
			"but files and background processes stay. Long output loses its middle. " + networkAdvice(box.spec.Network),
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
func addTool[In any](server *mcp.Server, box *mcpSandbox, work func(context.Context, string, In) (*mcp.CallToolResult, error), tool *mcp.Tool) {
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
