"""Runs cells in IPython, one after another, and reports how each ended."""

from __future__ import annotations

import asyncio
import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from typing import TYPE_CHECKING, Any

from sandboxd_channel import Channel
from sandboxd_loop import Loop
from sandboxd_outputs import Outputs, order_stderr
from sandboxd_shell import new_shell

if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import TextIO

ERROR_CHARACTERS = 16 << 10
# Matplotlib's backends that draw only in a live browser.
BROWSER_BACKENDS = ("notebook", "nbagg", "widget", "ipympl")


def shorten(text: str) -> str:
    half = ERROR_CHARACTERS // 2
    return text if len(text) <= ERROR_CHARACTERS else text[:half] + "\n[truncated]\n" + text[-half:]


def ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # subprocesses would inherit SIG_IGN


@contextlib.contextmanager
def descriptor_for(stream: TextIO | None) -> Iterator[int | None]:
    """Where a child writes in order to reach a stream, which under `%%capture` has no descriptor."""
    if stream is None:
        yield None
        return
    try:
        descriptor = stream.fileno()
        stream.flush()
    except (AttributeError, OSError, ValueError):
        pass
    else:
        yield descriptor
        return
    # A pipe would keep us waiting for a child in the background.
    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace", newline="") as spool:
        try:
            yield spool.fileno()
        finally:
            spool.seek(0)
            shutil.copyfileobj(spool, stream)


@contextlib.contextmanager
def variables(settings: list[bytes]) -> Iterator[None]:
    """Sets each NAME=VALUE for one cell."""
    before: dict[bytes, bytes | None] = {}
    for setting in settings:
        name, _, value = setting.partition(b"=")
        before[name] = os.environb.get(name)
        os.environb[name] = value
    yield
    for name, old in before.items():
        os.environb.pop(name, None)
        if old is not None:
            os.environb[name] = old


def usage() -> tuple[float, int]:
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(used.ru_utime + used.ru_stime for used in both), max(used.ru_maxrss for used in both) << 10


class Kernel:
    """Fits either kind of shell to cells that nobody attends. The shell keeps its class, which libraries look at."""

    def __init__(self, outputs: Outputs, loop: Loop) -> None:
        self.outputs = outputs
        self.loop = loop
        self.last_error = ""
        self.raised = False
        self.shell = new_shell(outputs)
        self.jupyter: Any = getattr(self.shell, "kernel", None)
        self.enable_backend = self.shell.enable_matplotlib
        self.shell.loop_runner = loop.run_cell
        vars(self.shell).update(
            showtraceback=self.report_exception,
            _showtraceback=self.show_traceback,
            show_usage_error=self.show_usage_error,
            system=self.system,
            enable_gui=self.enable_gui,
            enable_matplotlib=self.enable_matplotlib,
            ask_exit=self.ask_exit,
        )
        if self.jupyter:
            loop.make_way_for_other_loops()
        else:
            loop.adopt_tasks()

    def report_exception(self, *args: Any, **options: Any) -> None:
        """IPython's usual traceback parses the source of every frame, which can outlast an interrupt's time."""
        formatter = self.shell.InteractiveTB
        mode = formatter.mode
        if isinstance(sys.exc_info()[1], (KeyboardInterrupt, asyncio.CancelledError)) and mode != "Minimal":
            formatter.set_mode("Plain")
        try:
            type(self.shell).showtraceback(self.shell, *args, **options)
        finally:
            formatter.set_mode(mode)

    def show_traceback(self, etype: type[BaseException], evalue: BaseException | None, stb: list[str]) -> None:
        # %time, %run and the formatters catch an exception and show it. %tb shows an old one, with none in flight.
        self.raised = self.raised or sys.exc_info()[1] is not None
        stb = [entry for entry in stb if not entry.startswith("  File <sandboxd>")]  # the plain form hides no frame
        self.last_error = shorten(self.shell.InteractiveTB.stb2text(stb).strip()) or etype.__name__
        try:
            value = shorten(str(evalue))
        except Exception:
            value = ""
        self.outputs.show(type="error", ename=etype.__name__, evalue=value, traceback=self.last_error)

    def show_usage_error(self, exc: Exception) -> None:
        self.show_traceback(type(exc), exc, [f"UsageError: {exc}"])

    def system(self, cmd: str) -> None:
        """Runs `!cmd` on our own descriptors. IPython's way polls a terminal, and swallows an interrupt."""
        __tracebackhide__ = True
        command = self.shell.var_expand(cmd, depth=1)
        with descriptor_for(sys.stderr) as stderr, descriptor_for(sys.stdout) as stdout:
            status = subprocess.call(command, shell=True, executable=shutil.which("bash"), stdout=stdout, stderr=stderr)
        self.shell.user_ns["_exit_code"] = status

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib inline` asks for an event loop, and needs none."""

    def enable_matplotlib(self, gui: str | None = None) -> Any:
        __tracebackhide__ = True
        return self.enable_backend("inline" if str(gui).lower() in BROWSER_BACKENDS else gui)

    def ask_exit(self) -> None:
        raise SystemExit

    @contextlib.contextmanager
    def as_in_jupyter(self, content: str) -> Iterator[None]:
        """Gives a cell the request and the running loop that libraries expect of ipykernel."""
        request = self.jupyter.session.msg("execute_request", {"code": content, "silent": False, "allow_stdin": False})
        self.jupyter.set_parent([], request)
        with self.loop.pose():
            yield
        self.shell.payload_manager.clear_payload()

    def execute(self, content: str) -> str:
        """Returns the traceback, if the cell raised."""
        self.last_error, self.raised = "", False
        with self.as_in_jupyter(content) if self.jupyter else contextlib.nullcontext():
            try:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                self.outputs.begin_cell(self.shell.execution_count)
                result = self.shell.run_cell(content, store_history=True)
                ignore_interrupts()
            except KeyboardInterrupt:  # it came while IPython was at work, not the cell
                ignore_interrupts()
                return "KeyboardInterrupt"
        if result.success and not self.raised:
            return ""
        return self.last_error or shorten(repr(result.error_before_exec or result.error_in_exec))


def main(here: list[str]) -> None:
    channel = Channel()
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    outputs = Outputs(channel)
    loop = Loop(channel.requests.fileno())
    kernel = Kernel(outputs, loop)
    ignore_interrupts()
    channel.get_ready(here)
    order_stderr(channel)
    while True:
        loop.run_until_request()
        content = channel.next_cell()
        cpu_before, _ = usage()
        with variables(channel.cell_variables):
            error = kernel.execute(content)
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        if outputs.forked():
            os._exit(0)
        cpu, peak = usage()
        outputs.end_cell({"error": error, "usage": {"cpu_seconds": cpu - cpu_before, "peak_memory_bytes": peak}})
