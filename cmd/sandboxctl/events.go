package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

// summaryWidth bounds what a line shows of an event's data.
const summaryWidth = 160

func eventsCommand(g *globals) *cobra.Command {
	cmd := &cobra.Command{Use: "events [flags] [ID]", Short: "Print the event log, or one sandbox's part of it", Args: operands(0, 1), ValidArgsFunction: g.completeSandboxes(1)}
	var options client.EventOptions
	cmd.Flags().Uint64Var(&options.Since, "since", 0, "only the events after the number `SEQ`")
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "wait for more, until Ctrl-C")
	types := cmd.Flags().StringSlice("type", nil, "only the events of the `TYPE`, such as request.refused (repeatable)")
	asJSON := cmd.Flags().Bool("json", false, "print each event whole, as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("type") && len(*types) == 0 || slices.Contains(*types, "") {
			return misuse(cmd, "--type is empty")
		}
		for _, name := range *types {
			eventType := api.EventType(strings.TrimSpace(name))
			if !slices.Contains(api.EventTypes(), eventType) {
				return misuse(cmd, "no event has the type %q; the types are %s", name, api.EventTypes())
			}
			options.Types = append(options.Types, eventType)
		}
		c := g.client()
		if len(args) > 0 {
			sandbox, err := c.Get(cmd.Context(), args[0]) // events know ids, not names
			if err != nil {
				return err
			}
			options.SandboxID = sandbox.ID
		}
		for event, err := range c.Events(cmd.Context(), options) {
			if err == nil && *asJSON {
				err = printJSONLine(cmd.OutOrStdout(), event)
			} else if err == nil {
				err = display.Say(cmd.OutOrStdout(), "%s", eventLine(event))
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func eventLine(event api.Event) string {
	when := event.Time.Local().Format(time.RFC3339)
	summary := display.Clip(summarise(event), summaryWidth)
	line := fmt.Sprintf("%-6d %s  %-19s  %-19s  %s", event.Seq, when, event.Type, event.SandboxID, summary)
	return strings.TrimRight(line, " ")
}

// summarise gives the fields of an event's data that a reader looks for first, as KEY=VALUE.
func summarise(event api.Event) string {
	var data map[string]any
	decoder := json.NewDecoder(strings.NewReader(string(event.Data)))
	decoder.UseNumber()
	_ = decoder.Decode(&data) // some types have none
	keys := mainFields(event.Type)
	if keys == nil {
		keys = slices.Sorted(maps.Keys(data))
	}
	var pairs []string
	for _, key := range keys {
		if value := valueText(data[key]); value != "" {
			pairs = append(pairs, key+"="+value)
		}
	}
	return strings.Join(pairs, " ")
}

// mainFields returns nil for a type of which all is shown.
func mainFields(eventType api.EventType) []string {
	switch eventType {
	case api.EventSandboxCreated:
		return []string{"name", "profile", "image", "warm"}
	case api.EventSandboxAttestation:
		return []string{"passed"}
	case api.EventSandboxCleanup:
		return []string{"end_reason", "end_detail", "status", "saved", "reason"}
	case api.EventTemplateSaved:
		return []string{"name", "size_bytes"}
	case api.EventCommandEnded:
		return []string{"outcome", "exit_code", "signal", "limits_hit"}
	case api.EventEgressAllowed, api.EventEgressDenied:
		return []string{"host", "port", "count", "address", "reason"}
	case api.EventRequestRefused:
		return []string{"code", "count", "route", "detail"}
	}
	return nil
}

// valueText is empty for a value that is empty, or an object.
func valueText(value any) string {
	switch value := value.(type) {
	case string:
		if strings.ContainsAny(value, ` "=`) {
			return strconv.Quote(value)
		}
		return value
	case json.Number, bool:
		return fmt.Sprint(value)
	case []any:
		var items []string
		for _, item := range value {
			items = append(items, valueText(item))
		}
		return strings.Join(items, ",")
	}
	return ""
}
