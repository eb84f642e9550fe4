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
	maxLineBytes    = 2000     // of a numbered line
	maxMatchBytes   = 500      // of a line that a search found
	maxSourceBytes  = 32 << 20 // of a file to edit or to search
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
	return serve(ctx, newSandbox(c, spec), version)
}

// ServeIn is Serve for a sandbox that exists, which it leaves running.
func ServeIn(ctx context.Context, c *client.Client, id, version string) error {
	box, err := attach(ctx, c, id)
	if err != nil {
		return err
	}
	return serve(ctx, box, version)
}

func serve(ctx context.Context, box *sandbox, version string) error {
	lasting := "last until this session ends"
	if box.attached != "" {
		lasting = "and processes outlast this session"
	} else if box.spec.Persist != "" {
		lasting = "are kept from one session to the next"
	}
	machine := box.describeMachine(ctx) + networkAdvice(box.spec.Network)
	server := mcp.NewServer(&mcp.Implementation{Name: "sandboxd", Version: version}, &mcp.ServerOptions{
		Instructions: "All tools work in one Linux sandbox, whose files " + lasting + ". " + machine,
	})
	addCodeTools(server, box, machine)
	addFileTools(server, box)
	addProcessTools(server, box)
	err := server.Run(ctx, &mcp.StdioTransport{MaxLineLength: maxMessageBytes})
	return exit.Then(err, box.close(ctx))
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
	mcp.AddTool(server, tool, func(ctx context.Context, request *mcp.CallToolRequest, in In) (reply *mcp.CallToolResult, _ any, _ error) {
		stop := reportProgress(ctx, request)
		defer stop()
		note, err := box.use(ctx, func(id string) (err error) {
			box.offer.review(ctx, id, false)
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
