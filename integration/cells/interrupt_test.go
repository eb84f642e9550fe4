//go:build integration

package cells_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/sandboxd/sandboxd/api"
	"github.com/sandboxd/sandboxd/integration/rig"
)

// during runs a cell that would last for ever, and calls act once it has printed its first line.
func (k kernel) during(content string, act func() error) (api.KernelResult, error) {
	acted := false
	return k.d.CellStream(k.t.Context(), k.ID, api.Cell{Content: "print('begun')\n" + content, Kernel: k.name, TimeoutSeconds: 999, CPUSeconds: 999}, func(output api.CellOutput) error {
		if acted || !strings.HasSuffix(output.Text, "\n") {
			return nil
		}
		acted = true
		return act()
	})
}

func wantLost(t *testing.T, result api.KernelResult, outcome api.Outcome, words ...string) {
	t.Helper()
	if wantFailure(t, result.CellResult, outcome, append(words, "variables are lost")...); !result.KernelRestarted {
		t.Errorf("result = %s, want kernel_restarted", describe(result))
	}
}

func TestAnInterruptKeepsTheVariables(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	k := newKernel(t, d, api.Spec{})
	k.want("import asyncio, signal, time; n = 5; signal.signal(signal.SIGINT, signal.SIG_IGN);")

	for _, content := range []string{"while True: pass", "!sleep 999\nn = 0", "gate = asyncio.Event(); await gate.wait(); n = 0"} {
		result, err := k.during(content, func() error { return d.InterruptKernel(t.Context(), k.ID) })
		rig.Check(t, err)
		wantFailure(t, result.CellResult, api.OutcomeCancelled)
		k.want("print(n)", "5")
	}
	k.want("if 'gate' in dir(): gate.set()\nawait asyncio.sleep(0.01); print(n)", "5")

	timedOut := k.cell(api.Cell{Content: "print('so far')\nwhile True: pass", TimeoutSeconds: 4})
	if wantFailure(t, timedOut.CellResult, api.OutcomeTimedOut, "timed out after 4 s"); !slices.Equal(timedOut.Result, []string{"so far"}) {
		t.Errorf("result = %q, want what was printed", timedOut.Result)
	}
	// This one is over before the kernel has read the cell.
	wantFailure(t, k.cell(api.Cell{Content: "time.sleep(999)", TimeoutSeconds: 1e-6}).CellResult, api.OutcomeTimedOut)
	wantFailure(t, k.cell(api.Cell{Content: "while True: pass", CPUSeconds: 0.2}).CellResult, api.OutcomeCPUExceeded)
	wantLines(t, k.cell(api.Cell{Content: "time.sleep(0.2); print('earlier cells do not count')", CPUSeconds: 0.2}).CellResult, "earlier cells do not count")

	hangUp := errors.New("hang up")
	if _, err := k.during("time.sleep(999)", func() error { return hangUp }); !errors.Is(err, hangUp) {
		t.Fatal(err)
	}
	k.want("print(n)", "5")
	rig.Check(t, d.InterruptKernel(t.Context(), k.ID)) // with nothing to interrupt
	k.want("print(n)", "5")
}

func TestAnInterruptThatIsSwallowedBeforeItsCellIsSentAgain(t *testing.T) {
	t.Parallel()
	k := newKernel(t, rig.Start(t, rig.Options{}), api.Spec{})
	// The task holds up the next cell until its timeout has passed, and the hook then takes the first signal.
	k.want(`import asyncio, signal, time; n = 5
def swallow():
    get_ipython().events.unregister('pre_execute', swallow)
    signal.sigwait({signal.SIGINT})
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
async def dawdle(): time.sleep(0.3)
task = asyncio.create_task(dawdle())
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
get_ipython().events.register('pre_execute', swallow)`)

	result := k.cell(api.Cell{Content: "time.sleep(999)", TimeoutSeconds: 1e-6})

	wantFailure(t, result.CellResult, api.OutcomeTimedOut)
	k.want("print(n)", "5")
}

func TestAnInterruptsTracebackIsShortAndOthersStayFull(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	k := newKernel(t, d, api.Spec{})
	const arrow = "--> " // only the full form has one
	k.want("import asyncio\nasync def wait(): print('waits'); await asyncio.sleep(999)")

	// Each is one statement, since an interrupt that lands between two has no frame in the cell.
	for _, wait := range []string{"!echo waits; sleep 999", "await wait()"} {
		result, err := d.CellStream(t.Context(), k.ID, api.Cell{Content: wait}, func(output api.CellOutput) error {
			if !strings.HasSuffix(output.Text, "\n") {
				return nil
			}
			return d.InterruptKernel(t.Context(), k.ID)
		})
		rig.Check(t, err)

		short := strings.Join(result.Outputs[len(result.Outputs)-1].Traceback, "\n")
		if rig.WantText(t, short, "Cell In["); strings.Contains(short, arrow) || strings.Contains(short, "<sandboxd>:") {
			t.Errorf("%s gave\n%s\nwant the short form, and none of our frames", wait, short)
		}
	}
	wantFailure(t, k.run("1/0").CellResult, api.OutcomeExited, arrow, "ZeroDivisionError")
}

func TestAKernelThatDiesIsReplacedAndTheReplySaysSo(t *testing.T) {
	t.Parallel()
	d := rig.Start(t, rig.Options{})
	k := newKernel(t, d, api.Spec{Limits: api.Limits{MemoryBytes: 192 << 20}})
	const fresh = "print('n' in dir()); n = 5"

	wantLost(t, k.run("n = 5; import os; os._exit(1)"), api.OutcomeExited, "status 1")
	k.want(fresh, "False")
	wantLost(t, k.cell(api.Cell{Content: "sum(range(10**13))", TimeoutSeconds: 4}), api.OutcomeTimedOut, "timed out")
	k.want(fresh, "False")
	// Attestation has confirmed the limit, and the hog is finite.
	wantLost(t, k.run("kept = [b'x' * (16 << 20) for _ in range(32)]"), api.OutcomeOOMKilled, "192MiB")

	pid := k.run("n = 5; import os; print(os.getpid())").Result[0]
	k.Out("kill -9 " + pid + "; while kill -0 " + pid + "; do sleep 0.01; done")
	after := k.run(fresh)
	if wantLines(t, after.CellResult, "False"); !after.KernelRestarted {
		t.Error("the cell after a death between cells does not say that variables were lost")
	}

	k.want("import subprocess, time; child = subprocess.Popen(['sleep', '999'], start_new_session=True); open('file', 'w').close()")
	result, err := k.during("time.sleep(999)", func() error { return d.RestartKernel(t.Context(), k.ID) })
	rig.Check(t, err)
	wantLost(t, result, api.OutcomeCancelled)
	k.Want("ls; grep -lx sleep /proc/[0-9]*/comm || true", "file")
	k.want(fresh, "False")

	result, err = k.during("import time; time.sleep(999)", func() error {
		_, err := d.Delete(t.Context(), k.ID)
		return err
	})
	rig.Check(t, err)
	wantFailure(t, result.CellResult, api.OutcomeSandboxLost, "was deleted")
}
