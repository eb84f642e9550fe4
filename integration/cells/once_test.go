//go:build integration

package cells_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/client"
	"github.com/sandboxd/sandboxd/integration/rig"
)

func code(content string) api.CellRun { return api.CellRun{Cell: api.Cell{Content: content}} }

func TestOneOffCellGivesItsLinesAndSharesNothing(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	const want = `{"result":["2"],"error":null,"stderr":"","truncated":false,"outcome":"exited","exit_code":0,"signal":null,"denied_egress":[]}` + "\n"
	if status, reply := d.Raw("POST", "/v1/cells", `{"content": "print(1+1)"}`); status != 200 || reply != want {
		t.Errorf("reply = %d %s, want %s", status, reply, want)
	}

	warned := once(t, d, code("\uFEFFimport warnings\r\nx = open('/tmp/f', 'w')\r\nprint('é\\n\\nb', end=''); warnings.warn('mind')"))
	wantLines(t, warned, "é", "", "b")
	rig.WantText(t, warned.Stderr, "UserWarning: mind")
	wantLines(t, once(t, d, code(`import os, glob, multiprocessing, sys
print("x" in dir(), os.listdir("/tmp"), __name__, repr(sys.stdin.read()))
print(any(b"needle" in open(path, "rb").read() for path in glob.glob("/proc/[0-9]*/cmdline")))
def double(n): return 2 * n
print(multiprocessing.Pool(1).map(double, [4]))
#`+strings.Repeat("x", 3<<20))), "False [] __main__ ''", "False", "[8]")
}

func TestOneOffCellNamesHowItEnded(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	const trace = "Traceback (most recent call last):\n  File \"<cell>\", line "
	for name, c := range map[string]struct {
		api.Cell
		outcome api.Outcome
		error   []string
	}{
		"exception": {api.Cell{Content: "def f():\n    raise KeyError('k')\nf()"}, api.OutcomeExited,
			[]string{trace + "4, in <module>\n    f()\n    ~^^\n  File \"<cell>\", line 3, in f\n    raise KeyError('k')\nKeyError: 'k'"}},
		"exception beside a token.py": {api.Cell{Content: "open('token.py', 'w').write('1/0')\nint('x')"}, api.OutcomeExited, []string{trace + "3", "ValueError"}},
		"no descriptors left": {api.Cell{Content: "import os, resource; resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))\nwhile True: os.dup(0)"}, api.OutcomeExited,
			[]string{trace + "3, in <module>\n    while True: os.dup(0)", "Too many open files"}},
		"no way to import": {api.Cell{Content: "import sys; sys.meta_path.clear()\nint('x')"}, api.OutcomeExited, []string{trace + "3, in <module>\nValueError: invalid"}},
		"huge exception":   {api.Cell{Content: "raise ValueError('x' * 10**7 + 'end')"}, api.OutcomeExited, []string{trace, "[truncated]", "xend"}},
		"input":            {api.Cell{Content: "input()"}, api.OutcomeExited, []string{"EOFError"}},
		"exit":             {api.Cell{Content: "import sys; sys.exit(3)"}, api.OutcomeExited, []string{"exited with status 3"}},
		"segfault":         {api.Cell{Content: "import ctypes; ctypes.string_at(0)"}, api.OutcomeSignaled, []string{"SIGSEGV"}},
		"endless loop":     {api.Cell{Content: "while True: pass", TimeoutSeconds: 4}, api.OutcomeTimedOut, []string{"timed out after 4 s"}},
		"busy child": {api.Cell{Content: "import os; os.system('while :; do :; done')", CPUSeconds: 0.2}, api.OutcomeCPUExceeded,
			[]string{"0.2 s of CPU time"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.Content = "print('before')\n" + c.Content
			result := once(t, d, api.CellRun{Cell: c.Cell})
			wantFailure(t, result, c.outcome, c.error...)
			if !slices.Equal(result.Result, []string{"before"}) || result.Stderr != "" || strings.Contains(*result.Error, "sandboxd") {
				t.Errorf("result = %s, want what was printed, and none of our frames", describe(result))
			}
		})
	}
	if result := once(t, d, code("x = 1\nx x")); !strings.HasPrefix(describe(result.Error), `"  File \"\u003ccell\u003e\", line 2\n    x x\n`) || *result.ExitCode != 1 {
		t.Errorf("a syntax error gave %s", describe(result))
	}
}

func TestOneOffCellIsHeldToItsMemoryAndOutputLimits(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	flood := once(t, d, api.CellRun{Cell: api.Cell{Content: "import sys; sys.stderr.write('e' * 10**5); print('A'*10**9)", TimeoutSeconds: 300, CPUSeconds: 300}})
	wantFailure(t, flood, api.OutcomeExited, "stdout was truncated", "1000000001 bytes", "stderr was truncated")
	if !flood.Truncated || !slices.Equal(flood.Result, []string{strings.Repeat("A", 64<<10)}) || len(flood.Stderr) != 16<<10 {
		t.Errorf("kept %d lines and %d bytes of stderr, truncated %v", len(flood.Result), len(flood.Stderr), flood.Truncated)
	}
	d.WantSmall()

	// Attestation has confirmed the limit, and the hog is finite.
	hog := code("kept = [b'x' * (16 << 20) for _ in range(16)]")
	hog.Sandbox.Limits.MemoryBytes = 64 << 20
	wantFailure(t, once(t, d, hog), api.OutcomeOOMKilled, "64MiB")
}

func TestMissingPythonIsAnErrorOfTheRequestAndAHangUpLeavesNothing(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	_, err := d.RunCell(t.Context(), api.CellRun{Sandbox: api.Spec{Env: map[string]string{"PATH": "/nowhere"}}})
	rig.WantError(t, err, api.CodeInvalidRequest, "no python3")
	broken := once(t, d, api.CellRun{Sandbox: api.Spec{Env: map[string]string{"PYTHONHOME": "/nowhere"}}})
	wantFailure(t, broken, api.OutcomeStartFailed, "as it started")
	rig.WantText(t, broken.Stderr, "encodings")

	ctx, hangUp := context.WithCancel(t.Context())
	go func() {
		_, _ = d.RunCell(ctx, api.CellRun{Cell: api.Cell{Content: "import time; open('f', 'w'); time.sleep(999)", TimeoutSeconds: 999}, Sandbox: api.Spec{Name: "left"}})
	}()
	rig.Eventually(t, "the cell runs", func() bool {
		_, err := d.Stat(ctx, "left", "f")
		return err == nil
	})
	hangUp()
	d.AwaitNoContainers()

	box := d.Box(api.Spec{})
	_, err = d.CellStream(t.Context(), box.ID, api.Cell{Content: "1"}, nil)
	rig.WantError(t, err, api.CodeInvalidRequest, "no IPython", dataImage)
	if live, err := d.List(t.Context(), client.ListOptions{}); err != nil || len(live) != 1 {
		t.Errorf("List() = %v, %v, want the sandbox to outlive the refusal", live, err)
	}
}

func TestOutputThatSwellsAsJSONLeavesTheDaemonSmall(t *testing.T) {
	t.Parallel()
	// One for each kind of cell, so that neither's garbage counts against the other.
	d, other := rig.Start(t, rig.Options{}), rig.Start(t, rig.Options{})
	const size, blanks = 4 << 20, 1 << 17
	cell := api.Cell{MaxOutputBytes: size, TimeoutSeconds: 300, Content: `import os
os.write(1, b"\n" * 2**17 + bytes(4 * 2**20 - 2**17)); os.write(2, bytes(4 * 2**20));`}
	streamed := 0
	inKernel, err := d.CellStream(t.Context(), newKernel(t, d, api.Spec{}).ID, cell, func(output api.CellOutput) error {
		streamed += len(output.Text)
		return nil
	})
	if rig.Check(t, err); streamed != 2*size {
		t.Errorf("streamed %d bytes, want %d", streamed, 2*size)
	}
	for _, result := range []api.CellResult{inKernel.CellResult, once(t, other, api.CellRun{Cell: cell})} {
		if result.Error != nil || len(result.Result) != blanks+1 || len(result.Result[blanks]) != size-blanks || len(result.Stderr) != size {
			t.Errorf("error %s, %d lines, %d bytes of stderr", describe(result.Error), len(result.Result), len(result.Stderr))
		}
	}
	d.WantSmall()
	other.WantSmall()
}
