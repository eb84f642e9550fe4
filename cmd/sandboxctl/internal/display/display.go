// Package display makes text, sizes and times fit for a terminal.
package display

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/docker/go-units"
	"golang.org/x/term"
)

// Safe makes text that others chose fit for one line of a terminal. Controls,
// direction marks and bytes that are not UTF-8 come out as Go escapes.
func Safe(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			out.WriteString(text[:size])
		} else {
			out.WriteString(strings.Trim(strconv.Quote(text[:size]), `"`))
		}
		text = text[size:]
	}
	return out.String()
}

// Say writes one safe line.
func Say(w io.Writer, format string, args ...any) error {
	_, err := fmt.Fprintln(w, Safe(fmt.Sprintf(format, args...)))
	return err
}

// Warn writes one safe line in sandboxctl's own name.
func Warn(stderr io.Writer, format string, args ...any) {
	_ = Say(stderr, "sandboxctl: "+format, args...)
}

// Clip shortens text to at most limit characters, and shows that it did.
func Clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return fmt.Sprintf("%.*s…", limit-1, text)
}

// Size gives a size in binary units, such as 1.5MiB.
func Size(bytes int64) string { return units.BytesSize(float64(bytes)) }

// Span gives a length of time in its two largest units.
func Span(span time.Duration) string {
	seconds := int64(max(span, 0) / time.Second)
	switch {
	case seconds < 60:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%dm%02ds", seconds/60, seconds%60)
	case seconds < 86400:
		return fmt.Sprintf("%dh%02dm", seconds/3600, seconds/60%60)
	default:
		return fmt.Sprintf("%dd%02dh", seconds/86400, seconds/3600%24)
	}
}

// IsTerminal says whether a reader or a writer is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
