//go:build integration

package cells_test

import (
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// inEachKindOfKernel runs a test in Jupyter's shell, and in the one for an image that has only IPython.
func inEachKindOfKernel(t *testing.T, spec api.Spec, test func(*testing.T, kernel)) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	const shellName = "print(type(get_ipython()).__name__)"
	t.Run("ipykernel", func(t *testing.T) {
		k := newKernel(t, d, spec)
		test(t, k)
		k.want(shellName, "ZMQInteractiveShell")
	})
	t.Run("IPython alone", func(t *testing.T) {
		spec.Env = map[string]string{"PYTHONPATH": "/tmp/hidden"}
		k := newKernel(t, d, spec)
		k.Out("mkdir /tmp/hidden; echo raise ModuleNotFoundError >/tmp/hidden/ipykernel.py")
		test(t, k)
		k.want(shellName, "InteractiveShell")
	})
}

// awaitFile waits without a cell, so that the kernel is idle meanwhile.
func (k kernel) awaitFile(name string) {
	k.t.Helper()
	rig.Eventually(k.t, name+" exists", func() bool { return k.Out("find "+name+" || true") != "" })
}

// runNotebook returns the cells as they are saved, and what was said on stderr.
func (k kernel) runNotebook(sources ...string) ([]savedCell, string) {
	k.t.Helper()
	saved, stderr := ctl(k.t, k.d, 0, notebookOf(sources...), "notebook", "run", "--in", k.ID, "-", "-o", "-")
	return k.validCells(saved), stderr
}

func TestTheEventLoopRunsBetweenCells(t *testing.T) {
	inEachKindOfKernel(t, api.Spec{}, func(t *testing.T, k kernel) {
		k.want(`import asyncio, sys
count = 0
async def counter(name):
    global count
    for _ in range(5):
        await asyncio.sleep(0.01)
        count += 1
    open(name, "w").close()
async def leave(): sys.exit(1)
tasks = [asyncio.ensure_future(work) for work in (leave(), counter("first"))]
asyncio.get_event_loop().call_soon(asyncio.get_event_loop().stop);`)
		k.awaitFile("first")
		k.want("print(count)", "5")

		// Jupyter refuses these, which any script may hold.
		k.want("loop = asyncio.get_event_loop(); print(loop.run_until_complete(asyncio.sleep(0, 1))); loop.close()", "1")
		k.want("print(asyncio.run(asyncio.sleep(0, 2)))\nwith asyncio.Runner() as runner: print(runner.run(asyncio.sleep(0, 3)))", "2", "3")
		k.want("own = asyncio.new_event_loop(); print(own.run_until_complete(asyncio.sleep(0, 4))); asyncio.set_event_loop(own)", "4")
		k.want("print(own.run_until_complete(asyncio.gather(asyncio.sleep(0, 5)))); own.close()", "[5]")

		k.want("await asyncio.sleep(0); task = asyncio.create_task(counter('second'))")
		k.awaitFile("second")
		k.want("print(count)", "10")
	})
}

func TestAPlainCellCanStartATask(t *testing.T) {
	inEachKindOfKernel(t, api.Spec{}, testPlainCellsTask)
}

func testPlainCellsTask(t *testing.T, k kernel) {
	k.want(`import asyncio
count = 0
async def counter():
    global count
    while True:
        count += await asyncio.sleep(0.01, 1)
        if count == 3: open("counted", "w").close()
asyncio.run(asyncio.sleep(0))
task = asyncio.create_task(counter())
print(count)`, "0")
	k.awaitFile("counted")
	k.want("print(count >= 3)", "True")

	for _, content := range []string{"while True: pass", "asyncio.run(asyncio.sleep(999))"} {
		result, err := k.during(content, func() error { return k.d.InterruptKernel(t.Context(), k.ID) })
		rig.Check(t, err)
		wantFailure(t, result.CellResult, api.OutcomeCancelled)
		k.want("await asyncio.sleep(0); print(task.done(), asyncio.get_running_loop() is task.get_loop())", "False True")
	}
}

func TestATaskThatNeverYieldsCostsTheKernelAndNoMore(t *testing.T) {
	t.Parallel()
	k := newKernel(t, rig.Start(t, rig.Options{}), api.Spec{})
	k.want(`import asyncio, time
async def hog():
    open("hogging", "w").close()
    time.sleep(999)
task = asyncio.create_task(hog())`)
	k.awaitFile("hogging")
	wantLost(t, k.cell(api.Cell{Content: "1", TimeoutSeconds: 0.1}), api.OutcomeTimedOut)
	k.want("print('task' in dir())", "False")
}

func TestALaterCellUpdatesADisplay(t *testing.T) {
	inEachKindOfKernel(t, api.Spec{}, func(t *testing.T, k kernel) {
		cells, _ := k.runNotebook(`h = display("a", display_id=True)`, `h.update("b")`)
		if outputs := cells[0].Outputs; len(outputs) != 1 || strings.Join(outputs[0].Data.Plain, "") != "'b'" || len(cells[1].Outputs) > 0 {
			t.Errorf("cells = %s, want 'b' in the first alone", describe(cells))
		}

		shown := k.want(`import os, threading, time
print("first")
h = display(0, display_id="progress")
h.update(1)
def work():
    while not os.path.exists("go"): time.sleep(0.01)
    h.update(2); h.update(3); print("between cells")
    open("updated", "w").close()
threading.Thread(target=work).start()`, "first")
		if describe(shown.Displays) != `{"progress":[1]}` || len(shown.DisplayUpdates) > 0 {
			t.Errorf("result = %s, want the display's place and no update of an earlier one", describe(shown))
		}
		k.Out("touch go")
		k.awaitFile("updated")
		const want = `[{"output_type":"update_display_data","data":{"text/plain":"3"},"metadata":{},"display_id":"progress"}]`
		if next := k.want(""); describe(next.DisplayUpdates) != want || len(next.Outputs) > 0 {
			t.Errorf("result = %s, want the updates %s", describe(next), want)
		}
	})
}

func TestANotebookSaysWhenAnOutputIsStale(t *testing.T) {
	t.Parallel()
	k := newKernel(t, rig.Start(t, rig.Options{}), api.Spec{})
	cells, stderr := k.runNotebook(`h = display("a", display_id=True)`, `h.update({"text/plain": "x" * (17 << 20)}, raw=True)`,
		`display({"text/plain": "0%", "application/vnd.jupyter.widget-view+json": {"model_id": "1"}}, raw=True)`)
	rig.WantText(t, stderr, "outputs were truncated", "cell 3 shows a widget")
	rig.WantText(t, describe(cells[1]), "outputs were truncated")
}

func TestEveryMatplotlibMagicForABrowserGivesFigures(t *testing.T) {
	inEachKindOfKernel(t, api.Spec{}, func(t *testing.T, k kernel) {
		var sources []string
		for _, backend := range []string{"notebook", "widget", "inline", "nbAgg", "ipympl"} {
			sources = append(sources, "%matplotlib "+backend+"\nimport matplotlib.pyplot as plt\nplt.figure(figsize=(2, 1)).gca().plot([1, 2]);")
		}
		cells, _ := k.runNotebook(sources...)
		for i, cell := range cells {
			if len(cell.Outputs) != 1 {
				t.Fatalf("%s gave %s, want one figure", sources[i], describe(cell))
			}
			wantPNG(t, cell.Outputs[0].Data.PNG)
		}
	})
}
