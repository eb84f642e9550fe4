//go:build integration

package cells_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"image/png"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
	"github.com/sandboxd/sandboxd/integration/rig/web"
)

func wantPNG(t *testing.T, content []byte) {
	t.Helper()
	if picture, err := png.Decode(bytes.NewReader(content)); err != nil || picture.Bounds().Dx() < 100 {
		t.Errorf("%.20q is not a plot: %v", content, err)
	}
}

func TestKernelIsIPythonWithJupytersOutputs(t *testing.T) {
	inEachKindOfKernel(t, api.Spec{Limits: api.Limits{CPUs: 1, Pids: 32}}, testOutputs)
}

func testOutputs(t *testing.T, shared kernel) {
	d := shared.d

	t.Run("outputs keep their order", func(t *testing.T) {
		result := shared.in(t).want("import sys; n = 5; print('a'); print('b', file=sys.stderr); display(1); print('c'); n", "a", "c")
		const want = `[{"output_type":"stream","name":"stdout","text":"a\n"},{"output_type":"stream","name":"stderr","text":"b\n"},` +
			`{"output_type":"display_data","data":{"text/plain":"1"},"metadata":{}},{"output_type":"stream","name":"stdout","text":"c\n"},` +
			`{"output_type":"execute_result","data":{"text/plain":"5"},"metadata":{},"execution_count":1}]`
		if got := describe(result.Outputs); got != want || result.Stderr != "b\n" {
			t.Errorf("outputs = %s\nwant %s", got, want)
		}
	})
	t.Run("magics, commands and await", func(t *testing.T) {
		k := shared.in(t)
		k.want("import asyncio\nawait asyncio.sleep(0)\n!echo {n} $n; cat\nlines = !echo x\n%env A=b\nprint(lines)", "5 5", "env: A=b", "['x']")
		k.want("%%bash\necho $A", "b")
		if hidden := k.want("%%capture got\nprint('a')\n!echo é; echo c >&2\nprint('d')"); len(hidden.Outputs) > 0 {
			t.Errorf("%%%%capture let %s through", describe(hidden.Outputs))
		}
		k.want("%%capture --no-stdout\n!echo shown", "shown")
		k.want("print(repr(got.stdout), repr(got.stderr))", `'a\né\nd\n' 'c\n'`)
	})
	t.Run("errors", func(t *testing.T) {
		for content, name := range map[string]string{
			"1/0": "ZeroDivisionError", "x x": "SyntaxError", "input()": "EOFError", "%nothing": "UsageError", "sys.exit(3)": "SystemExit", "exit()": "SystemExit",
			// IPython catches these itself.
			"%%time\n1/0": "ZeroDivisionError", "%%capture\n1/0": "ZeroDivisionError",
			"open('/tmp/bad.py', 'w').write('[][0]')\n%run /tmp/bad.py": "IndexError",
			"class Bad:\n def __repr__(self): raise KeyError\nBad()":    "KeyError",
		} {
			result := shared.in(t).run(content)
			wantFailure(t, result.CellResult, api.OutcomeExited, name)
			if first := result.Outputs[0]; first.OutputType != api.OutputError || *first.EName != name || *result.ExitCode != 1 || result.KernelRestarted {
				t.Errorf("%s gave %s", content, describe(result))
			}
		}
		shared.in(t).want("%tb")
	})
	t.Run("no output harms the channel", func(t *testing.T) {
		k := shared.in(t)
		// PyDLL holds the GIL while it writes more than a pipe takes.
		noisy := k.cell(api.Cell{MaxOutputBytes: 8 << 20, Content: `import ctypes, os, subprocess
ctypes.PyDLL(None).printf(b"c" * 200_000 + b"\n")
noise = subprocess.Popen("head -c 1000000 /dev/urandom; echo; echo child >&2", shell=True)
for _ in range(20): display({"text/html": "x" * 50_000}, raw=True)
noise.wait();`})
		shown := slices.DeleteFunc(noisy.Outputs, func(o api.CellOutput) bool { return len(o.Data["text/html"]) != 50_002 })
		if noisy.Error != nil || len(noisy.Result[0]) != 200_000 || noisy.Stderr != "child\n" || len(shown) != 20 {
			t.Errorf("error %v, stderr %q, %d displays", describe(noisy.Error), noisy.Stderr, len(shown))
		}
		k.want("saved = os.dup(1); os.close(1)")
		k.want("os.dup2(saved, 1)\nif os.fork(): os.wait(); print(n)", "5")
	})
	t.Run("limits on output", func(t *testing.T) {
		result := shared.in(t).run("display({'text/plain': 'x' * (17 << 20)}, raw=True); print('A' * 10**7); 7")
		wantFailure(t, result.CellResult, api.OutcomeExited, "stdout was truncated", "outputs were truncated")
		if len(result.Outputs) != 2 || len(result.Outputs[0].Text) != 64<<10 || !result.Truncated || *result.ExitCode != 0 {
			t.Errorf("result has %d outputs, truncated %v", len(result.Outputs), result.Truncated)
		}
	})
	t.Run("BLAS keeps to the limits", func(t *testing.T) {
		if result := shared.in(t).want("import numpy as np, scipy.linalg; print((np.ones((300,300))@np.ones((300,300)))[0,0])", "300.0"); result.Stderr != "" {
			t.Errorf("stderr = %q", result.Stderr)
		}
	})
	t.Run("matplotlib", func(t *testing.T) {
		k := shared.in(t)
		result := k.want(`import matplotlib.pyplot as p; p.bar(["a"],[3]); p.savefig("c.png")`)
		if len(result.Outputs) != 1 {
			t.Fatalf("result = %s, want one figure and no warning", describe(result))
		}
		var inline []byte
		rig.Check(t, json.Unmarshal(result.Outputs[0].Data["image/png"], &inline))
		wantPNG(t, inline)
		saved := k.Shell("cat c.png")
		wantPNG(t, saved.RawStdout())
		k.Want("ls -A", "c.png")
	})
	t.Run("pip", func(t *testing.T) {
		k := shared.in(t)
		name, wheel := web.Wheel(t, "greeting", "word = 'hello'")
		_, err := d.WriteFile(t.Context(), k.ID, "/tmp/"+name, "", bytes.NewReader(wheel))
		rig.Check(t, err)
		wantFailure(t, k.run("import greeting").CellResult, api.OutcomeExited, "ModuleNotFoundError")
		rig.WantText(t, strings.Join(k.run("%pip install --no-index /tmp/"+name).Result, "\n"), "Successfully installed")
		k.want("import greeting; print(greeting.word)", "hello")
	})
	t.Run("cells run one at a time", func(t *testing.T) {
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				result, err := d.Cell(t.Context(), shared.ID, api.Cell{Content: fmt.Sprintf("mine = %d; await asyncio.sleep(0.01); print(mine)", i)})
				if err != nil || !slices.Equal(result.Result, []string{fmt.Sprint(i)}) {
					t.Errorf("cell %d = %s, %v", i, describe(result), err)
				}
			})
		}
		callers.Wait()
	})
	t.Run("a reader that stalls holds up no other", func(t *testing.T) {
		streamed := 0
		result, err := d.CellStream(t.Context(), shared.ID, api.Cell{Content: "print('x' * 8_000_000)", MaxOutputBytes: 8 << 20}, func(output api.CellOutput) error {
			if streamed == 0 {
				shared.in(t).want("print(n)", "5")
			}
			streamed += len(output.Text)
			return nil
		})
		if rig.Check(t, err); streamed != 8_000_001 || len(result.Result[0]) != 8_000_000 {
			t.Errorf("streamed %d bytes, and the result has %d", streamed, len(result.Result[0]))
		}
	})
	t.Run("only so many cells may wait", func(t *testing.T) {
		const waiting = 64
		ended := make(chan error, waiting)
		_, err := shared.in(t).during("await asyncio.sleep(999)", func() error {
			for range waiting {
				go func() {
					_, err := d.Cell(t.Context(), shared.ID, api.Cell{})
					ended <- err
				}()
			}
			rig.WantError(t, <-ended, api.CodeQuotaExceeded)
			return d.InterruptKernel(t.Context(), shared.ID)
		})
		rig.Check(t, err)
		for range waiting - 1 {
			rig.Check(t, <-ended)
		}
	})
}

func TestKernelKeepsNoSandboxFromIdleExpiry(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	k := newKernel(t, d, api.Spec{IdleSeconds: 2})
	k.want("import time; time.sleep(2.5); print('a cell is activity')", "a cell is activity")
	k.AwaitGone(api.EndIdle)
	_, err := d.Cell(t.Context(), k.ID, api.Cell{})
	rig.WantError(t, err, api.CodeSandboxGone)
}
