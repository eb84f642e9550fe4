package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
)

// printJSON writes a value as indented JSON.
func printJSON(w io.Writer, value any) error { return writeJSON(w, value, "  ") }

// printJSONLine writes a value as one line of JSON.
func printJSONLine(w io.Writer, value any) error { return writeJSON(w, value, "") }

// writeJSON also escapes what JSON may hold as it is but a terminal would obey, such as the C1 controls.
func writeJSON(w io.Writer, value any, indent string) error {
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	out := bufio.NewWriter(w)
	for _, r := range encoded.String() {
		if r == '\n' || unicode.IsGraphic(r) {
			_, _ = out.WriteRune(r) // Flush reports a failure
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(out, `\u%04x`, unit)
		}
	}
	return out.Flush()
}
