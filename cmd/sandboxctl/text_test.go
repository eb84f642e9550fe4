package main

import (
	"encoding/json"
	"flag"
	"os"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/cmd/sandboxctl/internal/display"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func inert(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) })
}

func TestNoTextBreaksATable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")) + rapid.String().Draw(t, "runes")
		var out strings.Builder
		sandbox := api.Sandbox{Name: text, Tenant: text, Image: text, Labels: map[string]string{text: text}}
		if err := printSandboxes(&out, []api.Sandbox{sandbox}, time.Now()); err != nil || !inert(out.String()) || strings.Count(out.String(), "\n") != 2 {
			t.Fatalf("the table is %q (%v)", &out, err)
		}
		out.Reset()
		template := api.Template{Name: text, Image: text, Profile: text, User: text, Tenant: text}
		if err := printTemplates(&out, []api.Template{template}, time.Now()); err != nil || !inert(out.String()) || strings.Count(out.String(), "\n") != 2 {
			t.Fatalf("the table of templates is %q (%v)", &out, err)
		}
	})
}

func TestJSONIsInertAndMeansTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + "\u009b\U000e0001"
		var out strings.Builder
		var back string
		if printJSON(&out, text) != nil || json.Unmarshal([]byte(out.String()), &back) != nil || back != text || !inert(out.String()) {
			t.Fatalf("%q was written as %q", text, &out)
		}
	})
}

func TestTimesAndProgressReadWell(t *testing.T) {
	for _, pair := range [][2]string{
		{display.Span(-time.Second), "0s"},
		{display.Span(65 * time.Second), "1m05s"},
		{display.Span(119 * time.Minute), "1h59m"},
		{display.Span(49 * time.Hour), "2d01h"},
		{display.Clip("日本語です", 3), "日本…"},
		{progressText(1<<20, 4<<20, 2*time.Second), "Copied 1MiB of 4MiB (25%) at 512KiB/s"},
		{progressText(1<<20, 0, time.Second), "Copied 1MiB at 1MiB/s"},
	} {
		if pair[0] != pair[1] {
			t.Errorf("got %q, want %q", pair[0], pair[1])
		}
	}
}
