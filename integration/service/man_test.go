//go:build integration

package service_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

// oneLine undoes the wrapping and the indentation of a text.
func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// render returns a page as a terminal shows it. It fails the test if groff has any warning.
func render(t *testing.T, file string) string {
	t.Helper()
	var warnings strings.Builder
	groff := exec.Command("sh", "-c", `zcat "$0" | groff -man -ww -Tutf8 -P-cbou -rLL=2000n`, file)
	groff.Stderr = &warnings
	page, err := groff.Output()
	if err != nil || warnings.Len() > 0 {
		t.Fatalf("groff on %s: %v\n%s", file, err, &warnings)
	}
	return oneLine(string(page))
}

// wantHelpIn checks that a page has each indented line of a command's help, and of its subcommands'.
func wantHelpIn(t *testing.T, page, program string, words ...string) {
	t.Helper()
	help := rig.Output(t, exec.Command(program, append(words, "--help")...))
	heading := ""
	for line := range strings.Lines(help) {
		if !strings.HasPrefix(line, "  ") {
			heading = strings.TrimSpace(line)
			continue
		}
		// The page leaves out the flag --help of subcommands, and the paths of whoever made it.
		text, _, _ := strings.Cut(oneLine(line), ` (default "/`)
		if !strings.HasPrefix(text, "-h,") && !strings.Contains(page, strings.ReplaceAll(text, "…", "...")) {
			t.Errorf("the page of %s %v lacks %q", program, words, text)
		}
		first, _, _ := strings.Cut(text, " ")
		if heading == "Available Commands:" && first != "help" && first != "completion" {
			wantHelpIn(t, page, program, append(words, first)...)
		}
	}
}

// wantManual checks the pages that are installed under a prefix against their sources.
func wantManual(t *testing.T, prefix string) {
	t.Helper()
	for program, section := range map[string]string{"sandboxd": "8", "sandboxctl": "1", "sandboxd-build-image": "8"} {
		page := render(t, prefix+"/share/man/man"+section+"/"+program+"."+section+".gz")
		rig.WantText(t, page, "NAME "+program+" ")
		wantHelpIn(t, page, prefix+"/bin/"+program)
	}

	page := render(t, prefix+"/share/man/man5/sandboxd-config.5.gz")
	rig.WantText(t, page, "limits.memory Kind: size, from 32 MiB Default: 1GiB Memory")
	source, err := os.ReadFile(checkout + "/docs/configuration.md")
	rig.Check(t, err)
	for _, code := range regexp.MustCompile("`([^`\n]+)`").FindAllStringSubmatch(string(source), -1) {
		if !strings.Contains(page, strings.ReplaceAll(oneLine(code[1]), "…", "...")) {
			t.Errorf("sandboxd-config(5) lacks %s", code[0])
		}
	}
	if markup := regexp.MustCompile("`|\\]\\(|\\|-").FindString(page); markup != "" {
		t.Errorf("sandboxd-config(5) shows Markdown's %q", markup)
	}
}
