package mcp

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyAnchorsAndTabsAreRewrittenForGrep(t *testing.T) {
	for pattern, want := range map[string][]string{
		`^a\tb$`:               {"^a\tb\r?$", "^\uFEFFa\tb\r?$"},
		`(a$|b)\1`:             {"(a\r?$|b)\\1"},
		`\^\$\\t\(?`:           {`\^\$\\t\(?`},
		`[^$][]^][[:upper:]$]`: {`[^$][]^][[:upper:]$]`},
		`\bé\w+\s[\\w/]`:       {`\bé\w+\s[\\w/]`},
		`a[`:                   {`a[`},
	} {
		if got, err := grepPatterns(pattern, false); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s gave %q, %v; want %q", pattern, got, err, want)
		}
	}
}

func TestWhatOnlyPerlReadsIsRefusedByName(t *testing.T) {
	for pattern, piece := range map[string]string{
		`x\d+`: `\d`, `a\nb`: `\n`, `\x41`: `\x`, `\p{L}`: `\p`, `(?i)a`: `(?`, `a[\w.]+`: `[\w.]`, `[^ \t]`: `[^ \t]`,
	} {
		if _, err := grepPatterns(pattern, false); err == nil || !strings.Contains(err.Error(), " "+piece+" ") {
			t.Errorf("%s gave %v, want an error that names %s", pattern, err, piece)
		}
		if got, err := grepPatterns(pattern, true); err != nil || !slices.Equal(got, []string{pattern}) {
			t.Errorf("the literal %s gave %q, %v", pattern, got, err)
		}
	}
}
