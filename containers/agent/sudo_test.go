package agent

import (
	"fmt"
	"strings"
	"testing"
)

func TestSudoReadsTheCommandLinesOfScripts(t *testing.T) {
	for line, want := range map[string]sudoRequest{
		"ls -u -i":                       {user: "root", command: []string{"ls", "-u", "-i"}},
		"-nHu ann -g crew -D /tmp -- id": {user: "ann", group: "crew", dir: "/tmp", command: []string{"id"}},
		"-E A=1 B== env C=3":             {user: "root", keeps: true, variables: []string{"A=1", "B=="}, command: []string{"env", "C=3"}},
		"/opt/a=b/tool":                  {user: "root", command: []string{"/opt/a=b/tool"}},
		"-EH id":                         {user: "root", command: []string{"id"}},
		"--preserve-env=PATH id":         {user: "root", command: []string{"id"}},
		"--preserve-env=PATH,HOME id":    {user: "root", keeps: true, command: []string{"id"}},
		"-Ei --user=ann":                 {user: "ann", login: true},
		"-S -p password: -s":             {user: "root", shell: true},
		"-v":                             {user: "root", asks: true},
		"-l rm file":                     {user: "root", asks: true},
	} {
		got, err := parseSudo(strings.Fields(line))
		if err != nil || fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("sudo %s gave %+v, %v; want %+v", line, got, err, want)
		}
	}
	for _, line := range []string{"-u", "-e file", "--chroot /tmp id"} {
		if got, err := parseSudo(strings.Fields(line)); err == nil {
			t.Errorf("sudo %s gave %+v, want it refused", line, got)
		}
	}
}
