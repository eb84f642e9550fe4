//go:build integration

package manual_test

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

var (
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// allPages returns each Markdown file of the repository, without its fenced blocks.
func allPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	rig.Check(t, fs.WalkDir(os.DirFS(checkout), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case path.Ext(name) == ".md":
			pages[name] = fence.ReplaceAllString(readPage(t, name), "")
		}
		return nil
	}))
	return pages
}

// anchorsOf names a page's headings as GitHub does.
func anchorsOf(page string) map[string]bool {
	anchors := map[string]bool{}
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		words := notInAnchor.ReplaceAllString(strings.ToLower(match[1]), "")
		first := strings.ReplaceAll(words, " ", "-")
		anchor := first
		for repeat := 1; anchors[anchor]; repeat++ {
			anchor = fmt.Sprintf("%s-%d", first, repeat)
		}
		anchors[anchor] = true
	}
	return anchors
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := allPages(t)
	checked := 0
	for name, page := range pages {
		for _, match := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(page, ""), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			checked++
			file, anchor, hasAnchor := strings.Cut(match[1], "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := fs.Stat(os.DirFS(checkout), target); err != nil {
				t.Errorf("%s links to %s: %v", name, match[1], err)
			} else if hasAnchor && !anchorsOf(pages[target])[anchor] {
				t.Errorf("%s links to %s, but that page has no such heading", name, match[1])
			}
		}
	}
	if checked == 0 {
		t.Error("no link was found")
	}
}

func TestTheREADMELeadsToEveryPage(t *testing.T) {
	pages := allPages(t)
	for name := range pages {
		if path.Dir(name) == "docs" && !strings.Contains(pages["README.md"], "]("+name+")") {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}
