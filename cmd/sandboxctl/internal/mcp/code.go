package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/cells"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/exit"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/hints"
)

type commandInput struct {
	Command        string  `json:"command" jsonschema:"The script. It starts in the working directory."`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"End it after this long. 120 by default."`
}

func (s *sandbox) runCommand(ctx context.Context, id string, in commandInput) (*mcp.CallToolResult, error) {
	result, err := s.client.Exec(ctx, id, api.Command{
		Shell: in.Command, TimeoutSeconds: cmp.Or(in.TimeoutSeconds, defaultTimeoutSeconds),
		MergeStderr: true, MaxOutputBytes: maxTextBytes, Keep: api.KeepEnds,
	})
	if err != nil {
		return nil, err
	}
	var notes []string
	if result.StdoutTruncated {
		notes = append(notes, fmt.Sprintf("the output was %d bytes, and only its start and its end are shown", result.StdoutBytes))
	}
	notes = append(notes, s.ending(ctx, id, result, in.Command, result.Stdout)...)
	reply := notedReply(result.Stdout, notes)
	reply.IsError = exit.StatusOf(result) != 0
	s.offer.review(ctx, id, strings.Contains(in.Command, "install"))
	return reply, nil
}

// ending says how a command ended, with any advice that its text and its output call for.
func (s *sandbox) ending(ctx context.Context, id string, result api.Result, command, output string) (notes []string) {
	if result.ExitCode != nil {
		notes = append(notes, fmt.Sprintf("exit code %d", *result.ExitCode))
	}
	explained := s.adviser(id).Explain(ctx, exit.Like(result), command, output)
	if end, ok := errors.AsType[exit.Error](explained); ok {
		notes = append(notes, end.Reasons...)
	}
	return notes
}

// notedReply gives text, and then our own notes on it in brackets.
func notedReply(text string, notes []string) *mcp.CallToolResult {
	if len(notes) == 0 {
		return textReply("%s", text)
	}
	return textReply("%s[%s]", asLines(text), display.Clip(strings.Join(notes, "; "), maxTextBytes))
}

// asLines ends text with a newline, unless there is no text.
func asLines(text string) string {
	if text == "" || strings.HasSuffix(text, "\n") {
		return text
	}
	return text + "\n"
}

type cellInput struct {
	Code           string  `json:"code" jsonschema:"The Python."`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" jsonschema:"Interrupt it after this long. 120 by default."`
}

func (s *sandbox) runCell(ctx context.Context, id string, in cellInput) (*mcp.CallToolResult, error) {
	limits := api.Cell{TimeoutSeconds: cmp.Or(in.TimeoutSeconds, defaultTimeoutSeconds), MaxOutputBytes: maxTextBytes}
	result, err := s.client.Cell(ctx, id, cells.WithDefaults(limits, in.Code))
	if err != nil {
		return nil, err
	}
	var advice []string
	if cellFailed(result) {
		advice = s.adviser(id).Advice(ctx, exit.CheckFailed, "", hints.CellTexts(result.CellResult)...)
	}
	return cellReply(result, advice), nil
}

func (s *sandbox) adviser(id string) hints.Adviser {
	way := hints.RestartMCP
	if s.attached != "" {
		way = hints.AttachMCP
	}
	return hints.Adviser{Client: s.client, SandboxID: id, Way: way}
}

func cellFailed(result api.KernelResult) bool { return result.ExitCode == nil || *result.ExitCode != 0 }

// cellReply gives a cell's text with any advice, and then its images.
func cellReply(result api.KernelResult, advice []string) *mcp.CallToolResult {
	var printed strings.Builder
	var images []mcp.Content
	var imageBytes, leftOut int
	for _, output := range news(result) {
		image := imageIn(output)
		switch {
		case image == nil:
			_ = cells.PrintOutput(&printed, &printed, output)
		case len(images) == maxImages || imageBytes+len(image.Data) > maxImageBytes:
			leftOut++
		default:
			images = append(images, image)
			imageBytes += len(image.Data)
		}
	}
	text := asLines(keepEnds(printed.String()))
	if result.Error != nil {
		text += asLines(keepEnds(*result.Error))
	}
	if leftOut > 0 {
		text += fmt.Sprintf("[images left out: %d; a reply holds %d, of %s in all]\n", leftOut, maxImages, display.Size(maxImageBytes))
	}
	if len(result.DeniedEgress) > 0 {
		text += "[the sandbox's network refused " + keepEnds(strings.Join(result.DeniedEgress, ", ")) + "]\n"
	}
	for _, line := range advice {
		text += "[" + line + "]\n"
	}
	if result.KernelRestarted {
		text += "[Python was restarted, and the variables of earlier cells are gone]\n"
	}
	reply := textReply("%s", cmp.Or(text, "[no text output]"))
	reply.Content = append(reply.Content, images...)
	reply.IsError = cellFailed(result)
	return reply
}

// news is what a cell changed in the displays of earlier cells, unless it also shows that itself, and then its outputs.
func news(result api.KernelResult) []api.CellOutput {
	var outputs []api.CellOutput
	for _, update := range result.DisplayUpdates {
		if result.Displays[update.DisplayID] == nil {
			outputs = append(outputs, update)
		}
	}
	return append(outputs, result.Outputs...)
}

func imageIn(output api.CellOutput) *mcp.ImageContent {
	for _, mediaType := range []string{"image/png", "image/jpeg"} {
		var data []byte
		err := json.Unmarshal(output.Data[mediaType], &data)
		if err == nil && len(data) > 0 {
			return &mcp.ImageContent{MIMEType: mediaType, Data: data}
		}
	}
	return nil
}

// keepEnds drops the middle of a text that is too long for the model, and says so.
func keepEnds(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	const half = maxTextBytes / 2
	kept := fmt.Sprintf("%s\n[%d bytes left out]\n%s", text[:half], len(text)-2*half, text[len(text)-half:])
	return strings.ToValidUTF8(kept, "")
}
