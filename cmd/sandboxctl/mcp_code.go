package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
)

type mcpCommandInput struct {
	Command        string  `json:"command" jsonschema:"The script. It starts in the working directory."`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"End it after this long. 120 by default."`
}

func (s *mcpSandbox) runCommand(ctx context.Context, id string, in mcpCommandInput) (*mcp.CallToolResult, error) {
	result, err := s.client.Exec(ctx, id, api.Command{
		Shell: in.Command, TimeoutSeconds: cmp.Or(in.TimeoutSeconds, mcpTimeoutSeconds),
		MergeStderr: true, MaxOutputBytes: mcpTextBytes, Keep: api.KeepEnds,
	})
	if err != nil {
		return nil, err
	}
	var notes []string
	if result.StdoutTruncated {
		notes = append(notes, fmt.Sprintf("the output was %d bytes, and only its start and its end are shown", result.StdoutBytes))
	}
	if result.ExitCode != nil {
		notes = append(notes, fmt.Sprintf("exit code %d", *result.ExitCode))
	}
	if exit, ok := errors.AsType[exitError](exitLike(result)); ok {
		notes = append(notes, exit.reasons...)
	}
	reply := textReply("%s[%s]", asLines(result.Stdout), clip(strings.Join(notes, "; "), mcpTextBytes))
	reply.IsError = statusOf(result) != 0
	return reply, nil
}

// asLines ends text with a newline, unless there is no text.
func asLines(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

type mcpCellInput struct {
	Code           string  `json:"code" jsonschema:"The Python."`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"Interrupt it after this long. 120 by default."`
}

func (s *mcpSandbox) runCell(ctx context.Context, id string, in mcpCellInput) (*mcp.CallToolResult, error) {
	limits := api.Cell{TimeoutSeconds: cmp.Or(in.TimeoutSeconds, mcpTimeoutSeconds), MaxOutputBytes: mcpTextBytes}
	result, err := s.client.Cell(ctx, id, withDefaults(limits, in.Code))
	if err != nil {
		return nil, err
	}
	return cellReply(result), nil
}

// cellReply gives a cell's text, and then its images.
func cellReply(result api.KernelResult) *mcp.CallToolResult {
	var printed strings.Builder
	var images []mcp.Content
	var imageBytes, leftOut int
	for _, output := range result.Outputs {
		switch image := imageIn(output); {
		case image == nil:
			_ = printOutput(&printed, &printed, output)
		case len(images) == mcpImages || imageBytes+len(image.Data) > mcpImageBytes:
			leftOut++
		default:
			images, imageBytes = append(images, image), imageBytes+len(image.Data)
		}
	}
	text := asLines(keepEnds(printed.String()))
	if result.Error != nil {
		text += asLines(keepEnds(*result.Error))
	}
	if leftOut > 0 {
		text += fmt.Sprintf("[images left out: %d; a reply holds %d, of %s in all]\n", leftOut, mcpImages, sizeText(mcpImageBytes))
	}
	if len(result.DeniedEgress) > 0 {
		text += "[the sandbox's network refused " + keepEnds(strings.Join(result.DeniedEgress, ", ")) + "]\n"
	}
	if result.KernelRestarted {
		text += "[Python was restarted, and the variables of earlier cells are gone]\n"
	}
	reply := textReply("%s", cmp.Or(text, "[no text output]"))
	reply.Content = append(reply.Content, images...)
	reply.IsError = result.ExitCode == nil || *result.ExitCode != 0
	return reply
}

func imageIn(output api.CellOutput) *mcp.ImageContent {
	for _, mediaType := range []string{"image/png", "image/jpeg"} {
		var data []byte
		if json.Unmarshal(output.Data[mediaType], &data) == nil && len(data) > 0 {
			return &mcp.ImageContent{MIMEType: mediaType, Data: data}
		}
	}
	return nil
}

// keepEnds drops the middle of a text that is too long for the model, and says so.
func keepEnds(text string) string {
	if len(text) <= mcpTextBytes {
		return text
	}
	const half = mcpTextBytes / 2
	kept := fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:half], len(text)-2*half, text[len(text)-half:])
	return strings.ToValidUTF8(kept, "")
}
