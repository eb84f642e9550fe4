//go:build integration

package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

const checkout = "../.."

var (
	fence       = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	fileCaption = regexp.MustCompile("as\\s+`([^`]+)`:\\s*$")
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, name))
	rig.Check(t, err)
	return string(text)
}

// block is a fenced block of a page.
type block struct {
	language, text string
	// file is set if the sentence before the block ends with "as `FILE`:".
	file string
}

func blocksOf(page string) (blocks []block) {
	prose := fence.Split(page, -1)
	for i, match := range fence.FindAllStringSubmatch(page, -1) {
		found := block{language: match[1], text: match[2]}
		if caption := fileCaption.FindStringSubmatch(prose[i]); caption != nil {
			found.file = caption[1]
		}
		blocks = append(blocks, found)
	}
	return blocks
}

// step is a line that follows a prompt, and the output that the page shows under it.
type step struct{ input, shown string }

func stepsOf(transcript, prompt string) (steps []step) {
	for _, part := range strings.Split("\n"+transcript, "\n"+prompt)[1:] {
		input, shown, _ := strings.Cut(part, "\n")
		steps = append(steps, step{input, strings.TrimSpace(shown)})
	}
	return steps
}

var blanks = regexp.MustCompile(`[ \t]+`)

// shows says whether output is all that the page shows. "…" stands for any text, and
// on a line of its own for any number of lines. The width of a column does not count.
func shows(shown, output string) bool {
	tidy := func(text string) string { return blanks.ReplaceAllString(strings.TrimSpace(text), " ") }
	var pattern strings.Builder
	for line := range strings.SplitSeq(tidy(shown), "\n") {
		if line == "…" {
			pattern.WriteString(`(.*\n)*`)
			continue
		}
		quoted := regexp.QuoteMeta(line)
		pattern.WriteString(strings.NewReplacer(" … ", " (.* )?", "…", ".*").Replace(quoted) + `\n`)
	}
	return regexp.MustCompile(`^` + pattern.String() + `$`).MatchString(tidy(output) + "\n")
}

func TestShownOutputMustBeWhole(t *testing.T) {
	for _, c := range []struct {
		shown, output string
		want          bool
	}{
		{"42", "42\n", true},
		{"42", "420\n", false},
		{"42", "42\nwarning\n", false},
		{"", "", true},
		{"", "warning\n", false},
		{"a.c", "abc\n", false},
		{"sb-…", "sb-1\n", true},
		{"sb-…", "sb-1\nwarning\n", false},
		{"…\ntrial … ok", "a\nb\ntrial    ok\n", true},
		{"…\ntrial … ok", "trial failed\nother ok\n", false},
	} {
		if got := shows(c.shown, c.output); got != c.want {
			t.Errorf("shows(%q, %q) = %t", c.shown, c.output, got)
		}
	}
}
