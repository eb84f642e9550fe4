"""Runs cells in IPython, one after another, and sends what they display."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import resource
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import threading
from typing import TYPE_CHECKING, Any

from sandboxd_channel import Channel

if TYPE_CHECKING:
    from collections.abc import Coroutine, Iterator
    from typing import TextIO

STATUS_NO_IPYTHON = 78
ERROR_CHARACTERS = 16 << 10
STDERR_CHARACTERS = 600  # fits one frame however it is encoded, so forked children can send it too


def make_user_site() -> None:
    """Python leaves it off the path unless it exists, and `%pip install` puts packages there."""
    place = site.getusersitepackages()
    if site.ENABLE_USER_SITE and place not in sys.path:
        with contextlib.suppress(OSError):
            os.makedirs(place, exist_ok=True)
        system = site.getsitepackages()
        sys.path.insert(next((i for i, entry in enumerate(sys.path) if entry in system), len(sys.path)), place)


make_user_site()
try:
    import asyncio

    from IPython.core.displayhook import DisplayHook
    from IPython.core.displaypub import DisplayPublisher
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.paths import get_ipython_dir
    from traitlets.config import Config
except ModuleNotFoundError:
    sys.exit(STATUS_NO_IPYTHON)


def shorten(text: str) -> str:
    half = ERROR_CHARACTERS // 2
    return text if len(text) <= ERROR_CHARACTERS else text[:half] + "\n[truncated]\n" + text[-half:]


def encode(message: dict[str, Any]) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        return value.tolist() if hasattr(value, "tolist") else str(value)

    try:
        text = json.dumps(message, default=plain, ensure_ascii=False, allow_nan=False)
    except ValueError:  # JSON has no NaN
        tolerant = json.loads(json.dumps(message, default=plain), parse_constant=lambda _: None)
        text = json.dumps(tolerant, ensure_ascii=False)
    return text.encode(errors="replace")


def ignore_interrupts() -> None:
    signal.signal(signal.SIGINT, lambda *_: None)  # subprocesses would inherit SIG_IGN


def storable(data: dict[str, Any]) -> dict[str, Any]:
    """A notebook holds text under every media type but the JSON ones."""
    return {
        media: value if isinstance(value, (str, bytes)) or media.endswith(("/json", "+json")) else str(value)
        for media, value in data.items()
    }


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


class Hook(DisplayHook):  # type: ignore[misc]
    def write_output_prompt(self) -> None:
        pass

    def write_format_data(self, format_dict: dict[str, Any], md_dict: dict[str, Any] | None = None) -> None:
        self.shell.show(type="execute_result", data=storable(format_dict), metadata=md_dict or {})

    def finish_displayhook(self) -> None:
        self._is_active = False


class Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: dict[str, Any], metadata: dict[str, Any] | None = None, *_: object, **options: Any) -> None:
        self.shell.show(
            type="update_display_data" if options.get("update") else "display_data",
            data=storable(data),
            metadata=metadata or {},
            display_id=str((options.get("transient") or {}).get("display_id", "")),
        )

    def clear_output(self, wait: bool = False) -> None:
        self.shell.show(type="clear_output", wait=bool(wait))


class Shell(InteractiveShell):  # type: ignore[misc]
    channel: Channel
    sending = threading.RLock()
    last_error = ""
    raised = False

    def show(self, **output: Any) -> None:
        if os.getpid() != self.channel.pid:  # a forked child's frames could mix with ours
            print(output.get("traceback") or output.get("data", {}).get("text/plain", ""))
            return
        message = encode(output)
        with self.sending:
            self.channel.send(b"O", message)

    def _showtraceback(self, etype: type[BaseException], evalue: BaseException | None, stb: list[str]) -> None:
        # %time, %run and the formatters catch an exception and show it. %tb shows an old one, with none in flight.
        self.raised = self.raised or sys.exc_info()[1] is not None
        self.last_error = shorten(self.InteractiveTB.stb2text(stb).strip()) or etype.__name__
        try:
            value = shorten(str(evalue))
        except Exception:
            value = ""
        self.show(type="error", ename=etype.__name__, evalue=value, traceback=self.last_error)

    def show_usage_error(self, exc: Exception) -> None:
        self._showtraceback(type(exc), exc, [f"UsageError: {exc}"])

    def system(self, cmd: str) -> None:
        """Runs `!cmd` on our own descriptors. IPython's way polls a terminal, and swallows an interrupt."""
        __tracebackhide__ = True
        command = self.var_expand(cmd, depth=1)
        with descriptor_for(sys.stderr) as stderr, descriptor_for(sys.stdout) as stdout:
            status = subprocess.call(command, shell=True, executable=shutil.which("bash"), stdout=stdout, stderr=stderr)
        self.user_ns["_exit_code"] = status

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib inline` asks for an event loop, and needs none."""

    def ask_exit(self) -> None:
        raise SystemExit

    def execute(self, content: str) -> str:
        """Returns the traceback, if the cell raised."""
        self.last_error, self.raised = "", False
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.channel.send(b"B", str(self.execution_count).encode())
            result = self.run_cell(content, store_history=True)
            ignore_interrupts()
        except KeyboardInterrupt:  # it came while IPython was at work, not the cell
            ignore_interrupts()
            return "KeyboardInterrupt"
        if result.success and not self.raised:
            return ""
        return self.last_error or shorten(repr(result.error_before_exec or result.error_in_exec))


class AwaitRunner:
    """Runs cells with a top-level await on one loop. An interrupted one must not wake up in a later cell."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)

    def __call__(self, cell: Coroutine[Any, Any, object]) -> object:
        if self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        task = self.loop.create_task(cell)
        try:
            return self.loop.run_until_complete(task)
        except KeyboardInterrupt:
            task.cancel()
        return self.loop.run_until_complete(task)


def order_stderr(channel: Channel) -> None:
    """Sends sys.stderr down the pipe of stdout, so that the two keep their order."""

    def write(text: str) -> int:
        for at in range(0, len(text), STDERR_CHARACTERS):
            channel.send(b"2", str.encode(text[at : at + STDERR_CHARACTERS], errors="backslashreplace"))
        return len(text)

    vars(sys.stderr)["write"] = write


def usage() -> tuple[float, int]:
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    return sum(used.ru_utime + used.ru_stime for used in both), max(used.ru_maxrss for used in both) << 10


def ipython_dir() -> str:
    """IPython asks `os.access` whether it may write to the home, and that knows nothing of Landlock."""
    try:
        return str(get_ipython_dir())
    except PermissionError:
        return tempfile.mkdtemp(prefix=".ipython-")


def main(here: list[str]) -> None:
    channel = Shell.channel = Channel()
    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "NoColor"
    config.InteractiveShell.display_page = True
    shell = Shell.instance(
        config=config, ipython_dir=ipython_dir(), displayhook_class=Hook, display_pub_class=Publisher
    )
    shell.loop_runner = AwaitRunner()
    ignore_interrupts()
    channel.get_ready(here)
    order_stderr(channel)
    while True:
        content = channel.next_cell()
        cpu_before, _ = usage()
        error = shell.execute(content)
        with contextlib.suppress(Exception):
            sys.stdout.flush()
        if os.getpid() != channel.pid:
            os._exit(0)
        cpu, peak = usage()
        report = encode({"error": error, "usage": {"cpu_seconds": cpu - cpu_before, "peak_memory_bytes": peak}})
        channel.send(b"F", fd=channel.stderr)
        with shell.sending:
            channel.send(b"D", report)
