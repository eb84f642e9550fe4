//go:build integration

package promises_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func TestEveryCommandAndFlagStillExists(t *testing.T) {
	const file = "commands.txt"
	today := func(t *testing.T) []string {
		return slices.Concat(commandLines(t, "sandboxd"), commandLines(t, "sandboxctl"))
	}
	eachRelease(t,
		func(t *testing.T, r release) { r.writeLines(t, file, today(t)) },
		func(t *testing.T, r release) { r.wantLines(t, file, today(t)) })
}

var (
	commandsInHelp = regexp.MustCompile(`Available Commands:\n((?:  .*\n)+)`)
	flagInHelp     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  `)
)

// commandLines lists a command, each way to write each of its flags, and the same for the commands under it.
func commandLines(t *testing.T, words ...string) []string {
	help := rig.Output(t, exec.Command(rig.Program(words[0]), slices.Concat(words[1:], []string{"--help"})...))
	command := strings.Join(words, " ")
	lines := []string{command}
	for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
		short := match[1]
		long := match[2]
		if match[3] != "" {
			long += " VALUE"
		}
		lines = append(lines, command+" "+long)
		if short != "" {
			lines = append(lines, command+" "+short+" for "+long)
		}
	}
	for _, match := range commandsInHelp.FindAllStringSubmatch(help, 1) {
		for row := range strings.Lines(match[1]) {
			name := strings.Fields(row)[0]
			lines = append(lines, commandLines(t, slices.Concat(words, []string{name})...)...)
		}
	}
	return lines
}
