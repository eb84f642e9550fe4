//go:build integration

package manual_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/client/places"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// reader does what a page says, block by block, on a daemon that has a new install's configuration.
type reader struct {
	t      *testing.T
	daemon *rig.Daemon
	dir    string // where commands start
	env    []string
	config string
	// others handles the languages that only one page has.
	others map[string]func(text string)
}

func newReader(t *testing.T) *reader {
	rig.NeedTool(t, "curl", "git")
	root, err := filepath.Abs(checkout)
	rig.Check(t, err)
	// The test's host may have less free space than the usual floor.
	config := strings.Replace(readPage(t, "scripts/package/config.yaml"), "\nquotas:\n", "\nquotas:\n  disk_floor: 16MiB\n", 1)
	d := rig.Start(t, rig.Options{Config: config})

	bin := t.TempDir()
	rig.Check(t, os.Symlink(root+"/scripts/python", bin+"/python3"))
	path := strings.Join([]string{bin, rig.Program("."), os.Getenv("PATH")}, ":")
	env := append(d.Ctl().Env, "PATH="+path, "PYTHONPATH="+root+"/client/python/src", "no_proxy=*")
	return &reader{t: t, daemon: d, dir: t.TempDir(), env: env, config: config}
}

// follow goes through a page. swaps has pairs of a text on the page and what stands for it here.
func (r *reader) follow(page string, swaps ...string) {
	swaps = append(swaps, places.SystemSocket, r.daemon.SocketPath)
	text := strings.NewReplacer(swaps...).Replace(readPage(r.t, page))
	for _, block := range blocksOf(text) {
		switch {
		case block.file != "":
			r.save(block.file, block.text)
		case block.language == "yaml":
			r.config += block.text
			r.daemon.Configure(r.config)
		case block.language == "console":
			for _, step := range stepsOf(block.text, "$ ") {
				r.enter(step)
			}
		case r.others[block.language] != nil:
			r.others[block.language](block.text)
		default:
			r.t.Fatalf("%s has a block that nothing runs:\n%s", page, block.text)
		}
	}
}

func (r *reader) save(name, content string) {
	file := filepath.Join(r.dir, name)
	rig.Check(r.t, os.MkdirAll(filepath.Dir(file), 0o755))
	rig.Check(r.t, os.WriteFile(file, []byte(content), 0o644))
}

func (r *reader) shell(script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(r.t.Context(), 5*rig.Patience)
	r.t.Cleanup(cancel)
	shell := exec.CommandContext(ctx, "bash", "-o", "pipefail", "-c", script)
	shell.Dir = r.dir
	shell.Env = r.env
	return shell
}

// patiently has a script repeat each removal for as long as a busy Docker leaves its cleanup pending.
func patiently(script string) string {
	const remove = `remove() {
	local said status
	for _ in {1..24}; do
		said=$(sandboxctl rm "$@" 2>&1) && status=0 || status=$?
		[[ $said == *"cleanup pending"* ]] || break
	done
	echo "$said"
	return $status
}
`
	return remove + strings.ReplaceAll(script, "sandboxctl rm ", "remove ")
}

// enter types one command, and ends the test unless it prints what the page shows.
func (r *reader) enter(s step) {
	if standIn, found := standIns[s.input]; found {
		r.want(s, standIn.do(r))
		return
	}
	switch {
	case strings.Contains(s.input, "sudo "):
		r.t.Fatalf("%q would change this host, and has no stand-in", s.input)
	case strings.HasSuffix(s.input, " &"):
		r.start(strings.TrimSuffix(s.input, " &"), s.shown)
	case strings.HasSuffix(s.shown, "^C"):
		process := r.start(s.input, strings.TrimSuffix(s.shown, "^C"))
		rig.Check(r.t, process.Kill()) // tests that a shell starts in the background pass on its ignoring of SIGINT
	case strings.HasPrefix(s.input, "sandboxctl ls"): // it may show an ending, which takes a moment
		rig.Eventually(r.t, s.input+" shows "+s.shown, func() bool { return shows(s.shown, rig.Output(r.t, r.shell(s.input))) })
	default:
		output, err := r.shell(patiently(s.input)).CombinedOutput()
		r.want(s, string(output))
		if showsFailure := strings.Contains(s.shown, "sandboxctl: "); showsFailure != (err != nil) {
			r.t.Fatalf("%s\nended with %v", s.input, err)
		}
	}
}

func (r *reader) want(s step, output string) {
	if !shows(s.shown, output) {
		r.t.Fatalf("%s\nprinted:\n%.6000s\nThe page shows:\n%s", s.input, output, s.shown)
	}
}

// start leaves a command running, once it has printed what the page shows.
func (r *reader) start(command, shown string) *os.Process {
	log, err := os.CreateTemp(r.t.TempDir(), "")
	rig.Check(r.t, err)
	defer log.Close()
	printed := func() string {
		output, _ := os.ReadFile(log.Name())
		return string(output)
	}
	r.t.Cleanup(func() {
		if r.t.Failed() {
			r.t.Logf("%s\nprinted: %.2000s", command, printed())
		}
	})
	shell := r.shell("exec " + command)
	shell.Stdout = log
	shell.Stderr = log
	rig.Background(r.t, shell)
	rig.Eventually(r.t, command+" shows "+shown, func() bool { return shows(shown, printed()) })
	return shell.Process
}
