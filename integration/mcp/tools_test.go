//go:build integration

package mcp_test

import (
	"bytes"
	"encoding/json"
	"image/png"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/integration/rig"
)

func documentedArguments(t *testing.T) []string {
	page, err := os.ReadFile("../../docs/mcp.md")
	rig.Check(t, err)
	var config struct {
		McpServers map[string]struct{ Args []string }
	}
	rig.Check(t, json.Unmarshal(regexp.MustCompile(`\{"mcpServers".*`).Find(page), &config))
	return config.McpServers["sandbox"].Args
}

func TestOfficialClientListsAndCallsTools(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	s := connect(t, d, documentedArguments(t)...)
	want := "edit_file list_directory list_processes read_file read_process run_cell run_command search start_process stop_process write_file write_process"
	if names := strings.Join(s.tools(), " "); names != want {
		t.Errorf("tools = %s, want %s", names, want)
	}
	d.AwaitNoContainers()
	sandboxes(t, d, 0)

	s.works("list_directory", nil, "[no entries]")
	s.works("write_file", args{"path": "my dir/é.py", "content": "print('%d' % 42)"}, "/workspace/my dir/é.py")
	s.works("read_file", args{"path": "my dir/é.py"}, "print('%d' % 42)")
	s.works("run_command", args{"command": "python3 my*/*.py; ln -s x $'a\\nb'"}, "42\n[exit code 0]")
	s.works("list_directory", args{}, "my dir/\n", `a\nb -> x`)
	s.works("run_cell", args{"code": "x = 21; print('set')"}, "set")
	s.works("run_cell", args{"code": "bar = display(x * 2, display_id=True)"}, "42")
	s.works("run_cell", args{"code": "bar.update(x * 3)"}, "63")
	s.works("run_cell", args{"code": "x * 2"}, "42")
	plot := s.works("run_cell", args{"code": "import matplotlib.pyplot as p; p.plot([1, x]); p.savefig('plot.png')"})
	images := append(plot.images, s.works("read_file", args{"path": "plot.png"}).images...)
	if len(images) != 2 {
		t.Fatalf("got %d images, want the plot and its file", len(images))
	}
	for _, image := range images {
		if _, err := png.Decode(bytes.NewReader(image.Data)); err != nil || image.MIMEType != "image/png" {
			t.Errorf("an image is %s: %v", image.MIMEType, err)
		}
	}

	t.Run("failures reach the model", func(t *testing.T) {
		s := s.in(t)
		s.fails("run_command", args{"command": "echo no >&2; exit 3"}, "no\n[exit code 3]")
		s.fails("run_command", args{"command": "sleep 600", "timeout_seconds": 0.05}, "timed_out")
		s.fails("run_command", args{"command": "true", "timeout_seconds": -1}, "timeout_seconds")
		s.fails("run_command", args{"command": "true", "network": "open"}, "network")
		s.fails("run_cell", args{"code": "1 / 0"}, "ZeroDivisionError")
		s.fails("read_file", args{"path": "missing"}, "file_not_found")
		s.fails("read_file", args{"path": "/usr/bin/env"}, "not UTF-8")
		s.fails("read_file", args{"path": "plot.png", "offset": 1 << 29}, "past the file's")
		s.fails("read_file", args{"path": "plot.png", "offset": -1}, "offset")
		s.fails("write_file", args{"path": "/etc/x", "content": ""}, "permission_denied")
	})

	t.Run("output is bounded and says so", func(t *testing.T) {
		s := s.in(t)
		for _, r := range []reply{
			s.works("run_command", args{"command": "mkdir many; cd many; seq 5000 | xargs touch; seq 500000"}, "1\n2\n", "500000\n", "3388895 bytes"),
			s.works("list_directory", args{"path": "many"}, " more;"),
			s.works("run_cell", args{"code": "print('a' * 10**6)"}, "truncated"),
			s.works("run_cell", args{"code": "'é' * 10**6"}, "bytes left out"),
		} {
			if len(r.text) > 33<<10 {
				t.Errorf("a reply has %d bytes: %.100s", len(r.text), r.text)
			}
		}
		many := s.works("run_cell", args{"code": "from IPython.display import Image\nfor _ in range(11): display(Image('plot.png'))"}, "images left out: 3")
		if len(many.images) != 8 {
			t.Errorf("got %d images, want 8", len(many.images))
		}

		whole, read := strings.Repeat("€", 30000), ""
		s.works("write_file", args{"path": "long", "content": whole})
		for offset, more := 0, true; more; {
			var page, next string
			page, next, more = strings.Cut(s.works("read_file", args{"path": "long", "offset": offset}).text, "\n[there is more: read on with offset ")
			offset, _ = strconv.Atoi(strings.TrimSuffix(next, "]"))
			read += page
		}
		if read != whole {
			t.Errorf("the pages make %d bytes, and not the file's %d", len(read), len(whole))
		}
	})

	s.fails("run_cell", args{"code": "import os; os._exit(9)"}, "variables of earlier cells are gone")
	sandboxes(t, d, 1)
}
