package main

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

// safe makes text that others chose fit for one line of a terminal. Controls,
// direction marks and bytes that are not UTF-8 come out as Go escapes.
func safe(text string) string {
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

// say writes one safe line.
func say(w io.Writer, format string, args ...any) error {
	_, err := fmt.Fprintln(w, safe(fmt.Sprintf(format, args...)))
	return err
}

// warn writes one safe line in sandboxctl's own name.
func warn(stderr io.Writer, format string, args ...any) {
	_ = say(stderr, "sandboxctl: "+format, args...)
}

// warnSkipped names what a copy left out.
func warnSkipped(stderr io.Writer, names []string) {
	for _, name := range names {
		warn(stderr, "skipped %s: only files, directories and links are copied", name)
	}
}

// clip shortens text to at most limit characters, and shows that it did.
func clip(text string, limit int) string {
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return fmt.Sprintf("%.*s…", limit-1, text)
}

func sizeText(bytes int64) string { return units.BytesSize(float64(bytes)) }

// spanText gives a length of time in its two largest units.
func spanText(span time.Duration) string {
	switch seconds := int64(max(span, 0) / time.Second); {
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

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
