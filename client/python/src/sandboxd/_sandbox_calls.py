"""The calls on one sandbox.

In a root sandbox, `user` gives a file call the rights of any user of the image: a name or a uid, and optionally :GROUP.
"""

import os
from collections.abc import Iterator
from typing import Any, Unpack

from . import _ending, _wire
from ._drivers import call, streamed
from ._wire import Feed, Request, Steps, command_body, decode, fetch, fetch_all, segment, text_or_base64, unless_lost
from .errors import ConnectionLostError, FileError
from .models import (
    Attestation,
    CellResult,
    Change,
    Cleanup,
    Entry,
    Kernel,
    Output,
    Preview,
    Process,
    Result,
    SandboxInfo,
    Snapshot,
    Template,
    Unpacked,
)
from .options import Command, CommandOptions, Content, KernelOptions, Patch, Path, ProcessOptions

# Each page reads the directory again, so ask for the largest.
_PAGE = 100_000
_PAST_ANY_OUTPUT = 2**63 - 1


def _octal(mode: int | None) -> str | None:
    return None if mode is None else f"{mode:04o}"


class SandboxCalls:
    _id: str | None = None

    @property
    def id(self) -> str:
        if self._id is None:
            raise RuntimeError("the sandbox has not been made yet: use it in a `with` statement, or call open()")
        return self._id

    def _at(self, route: str = "") -> str:
        return f"/v1/sandboxes/{segment(self.id)}{route}"

    def _process_at(self, process_id: str, route: str = "") -> str:
        return self._at(f"/processes/{segment(process_id)}{route}")

    def _reading(self, path: Path, max_bytes: int | None, beneath: str | None, user: str | None) -> Request:
        query = {"path": os.fspath(path), "max_bytes": max_bytes, "beneath": beneath, "user": user}
        return Request("GET", self._at("/files"), query)

    @call
    def info(self) -> Steps[SandboxInfo]:
        """Read its state, also after it has ended."""
        return fetch(SandboxInfo, Request("GET", self._at()))

    @call
    def update(self, **patch: Unpack[Patch]) -> Steps[SandboxInfo]:
        """Replace its labels, its lifetime from now, or its network."""
        return fetch(SandboxInfo, Request("PATCH", self._at(), body=patch))

    @call
    def destroy(self) -> Steps[Cleanup]:
        """End it, whoever made it, and return what is confirmed within a few seconds. It can be repeated.

        With `persist` it waits for the save, however long, and raises `SaveFailedError` if that fails.
        """
        return _ending.destroy(self.id)

    @call
    def pause(self) -> Steps[SandboxInfo]:
        """Freeze its processes until `resume`. Its lifetime runs on, and work on it is a conflict."""
        return fetch(SandboxInfo, Request("POST", self._at("/pause"), patient=True))

    @call
    def resume(self) -> Steps[SandboxInfo]:
        return fetch(SandboxInfo, Request("POST", self._at("/resume"), patient=True))

    @call
    def save_template(self, name: str) -> Steps[Template]:
        """Save its whole filesystem, replacing the template that had the name. The sandbox runs on."""
        return fetch(Template, Request("POST", self._at("/templates"), body={"name": name}, patient=True))

    @call
    def attestation(self) -> Steps[Attestation]:
        return fetch(Attestation, Request("GET", self._at("/attestation")))

    @call
    def claim(self, owner: str, claimant: str) -> Steps[SandboxInfo]:
        return fetch(SandboxInfo, Request("POST", self._at("/claim"), body={"owner": owner, "claimant": claimant}))

    @call
    def release(self, claimant: str) -> Steps[SandboxInfo]:
        return fetch(SandboxInfo, Request("POST", self._at("/release"), body={"claimant": claimant}))

    @call
    def exec(self, command: Command, **options: Unpack[CommandOptions]) -> Steps[Result]:
        """Run a shell script, or a list of a program and its arguments."""
        request = Request("POST", self._at("/exec"), body=command_body(command, options), patient=True)
        return unless_lost((yield from fetch(Result, request)))

    @streamed
    def stream(self, command: Command, **options: Unpack[CommandOptions]) -> Feed[Output | Result]:
        """As `exec`, yielding all of the output and then the result. Closing the iterator cancels the command."""
        return _wire.output(Request("POST", self._at("/exec"), body=command_body(command, options)))

    @call
    def start(self, command: Command, **options: Unpack[ProcessOptions]) -> Steps[Process]:
        """Start a command in the background. Unless it brings `stdin`, its input stays open."""
        return fetch(Process, Request("POST", self._at("/processes"), body=command_body(command, options)))

    @call
    def processes(self) -> Steps[list[Process]]:
        return fetch_all(Process, "processes", self._at("/processes"), {})

    @call
    def process(self, process_id: str) -> Steps[Process]:
        return fetch(Process, Request("GET", self._process_at(process_id)))

    @streamed
    def output(self, process_id: str, *, offset: int = 0, follow: bool = True) -> Feed[Output | Result]:
        """Yield a process's output, and its result once it has one. With `follow`, wait for both."""
        request = Request("GET", self._process_at(process_id, "/output"), {"offset": offset, "follow": follow})
        return _wire.output(request, needs_result=follow)

    @call
    def wait(self, process_id: str) -> Steps[Result]:
        """Wait for a process to end, and return its result with the kept output."""
        query = {"offset": _PAST_ANY_OUTPUT, "follow": True}
        ending = _wire.output(Request("GET", self._process_at(process_id, "/output"), query))
        list(ending.parse((yield ending.request)))  # raises what went wrong meanwhile
        process = yield from fetch(Process, Request("GET", self._process_at(process_id)))
        if process.result is None:
            raise ConnectionLostError("the output ended before the process did", "connection_lost")
        return process.result

    @call
    def write_stdin(self, process_id: str, data: Content = "", *, close: bool = False) -> Steps[None]:
        """Write to a process's input, and with `close` end it. This waits while the process is not reading.

        A binary file or a pipe is passed on as it is read, and may be of any size.
        """
        path = self._process_at(process_id, "/stdin")
        if hasattr(data, "read"):
            yield Request("PUT", path, {"close": close}, upload=data, patient=True)
        else:
            yield Request("POST", path, body=text_or_base64("stdin", data) | {"close": close}, patient=True)

    @call
    def signal(self, process_id: str, name: str) -> Steps[None]:
        """Send a signal, named like "SIGTERM", to a process's group."""
        yield Request("POST", self._process_at(process_id, "/signal"), body={"signal": name})

    @call
    def cancel(self, process_id: str) -> Steps[Process]:
        """End all that a process started, and wait for that."""
        return fetch(Process, Request("DELETE", self._process_at(process_id)))

    @call
    def read_file(
        self, path: Path, *, max_bytes: int | None = None, beneath: str | None = None, user: str | None = None
    ) -> Steps[bytes]:
        """Read a regular file. One larger than `max_bytes`, or really outside `beneath`, is refused unread."""
        try:
            return (yield self._reading(path, max_bytes, beneath, user))
        except ConnectionLostError as error:
            # Once the first bytes are sent, hanging up is the daemon's only way to report a fault of the file.
            if error.code == "timed_out" or (yield from fetch(SandboxInfo, Request("GET", self._at()))).end_reason:
                raise
            raise FileError(f"{os.fspath(path)!r} changed while it was being read", "conflict") from error

    @streamed
    def stream_file(
        self, path: Path, *, max_bytes: int | None = None, beneath: str | None = None, user: str | None = None
    ) -> Feed[bytes]:
        """As `read_file`, in pieces."""
        return _wire.raw(self._reading(path, max_bytes, beneath, user))

    @call
    def write_file(
        self, path: Path, content: Content, *, mode: int | None = None, user: str | None = None
    ) -> Steps[Entry]:
        """Replace a file atomically, and make its parents."""
        query = {"path": os.fspath(path), "mode": _octal(mode), "user": user}
        return fetch(Entry, Request("PUT", self._at("/files"), query, upload=content))

    @call
    def remove(self, path: Path, *, recursive: bool = False, user: str | None = None) -> Steps[None]:
        yield Request("DELETE", self._at("/files"), {"path": os.fspath(path), "recursive": recursive, "user": user})

    @call
    def move(self, source: Path, target: Path, *, user: str | None = None) -> Steps[Entry]:
        """Give a path another name, and make that one's parents. A file that is there is replaced."""
        body = {"from": source, "to": target}
        return fetch(Entry, Request("POST", self._at("/move"), {"user": user}, body=body, patient=True))

    @call
    def mkdir(self, path: Path, *, mode: int | None = None, user: str | None = None) -> Steps[Entry]:
        """Make sure that a directory and its parents exist."""
        body = {"path": path, "mode": _octal(mode)}
        return fetch(Entry, Request("POST", self._at("/mkdir"), {"user": user}, body=body))

    @streamed
    def watch(self, path: Path = ".", *, recursive: bool = False, user: str | None = None) -> Feed[Change]:
        """Yield a change of the type "ready", and from then on each one in a directory, until that goes."""
        request = Request("GET", self._at("/watch"), {"path": os.fspath(path), "recursive": recursive, "user": user})
        return _wire.lines(request, lambda line: iter([decode(Change, line)]))

    @call
    def stat(self, path: Path, *, user: str | None = None) -> Steps[Entry]:
        return fetch(Entry, Request("GET", self._at("/stat"), {"path": os.fspath(path), "user": user}))

    @call
    def list_dir(self, path: Path = ".", *, user: str | None = None) -> Steps[list[Entry]]:
        return fetch_all(Entry, "entries", self._at("/list"), {"path": os.fspath(path), "limit": _PAGE, "user": user})

    @call
    def glob(self, pattern: str, *, user: str | None = None) -> Steps[list[Entry]]:
        return fetch_all(Entry, "entries", self._at("/glob"), {"pattern": pattern, "limit": _PAGE, "user": user})

    @streamed
    def read_archive(self, path: Path = ".", *, user: str | None = None) -> Feed[bytes]:
        """Yield a directory's contents as tar. The sandbox chooses what is in it, so unpack it with care."""
        return _wire.raw(Request("GET", self._at("/archive"), {"path": os.fspath(path), "user": user}, patient=True))

    @call
    def write_archive(self, path: Path, archive: Content, *, user: str | None = None) -> Steps[Unpacked]:
        """Unpack a tar, plain or gzipped, into a directory, which is made if need be."""
        query = {"path": os.fspath(path), "user": user}
        return fetch(Unpacked, Request("PUT", self._at("/archive"), query, upload=archive, patient=True))

    @call
    def snapshot(self, pointer: str, *, path: Path | None = None, user: str | None = None) -> Steps[Snapshot]:
        """Save a directory, by default the working one, replacing what the pointer held."""
        body = {"pointer": pointer, "path": path}
        return fetch(Snapshot, Request("POST", self._at("/snapshots"), {"user": user}, body=body, patient=True))

    @call
    def cell(self, content: str, **options: Unpack[KernelOptions]) -> Steps[CellResult]:
        """Run Python in one of the sandbox's kernels, which keeps its variables between cells."""
        request = Request("POST", self._at("/cells"), body={"content": content, **options}, patient=True)
        return unless_lost((yield from fetch(CellResult, request)))

    @streamed
    def stream_cell(self, content: str, **options: Unpack[KernelOptions]) -> Feed[dict[str, Any] | CellResult]:
        """As `cell`, yielding each output in Jupyter's shape and then the result."""

        def read(line: Any) -> Iterator[dict[str, Any] | CellResult]:
            if line.get("result"):
                yield unless_lost(decode(CellResult, line["result"]))
            elif line.get("output"):
                yield line["output"]

        request = Request("POST", self._at("/cells"), body={"content": content, **options})
        return _wire.lines(request, read, needs_result=True)

    @call
    def interrupt_kernel(self, kernel: str | None = None) -> Steps[None]:
        """Interrupt the cell that a kernel is running, and wait for its end."""
        yield Request("POST", self._at("/kernel/interrupt"), {"kernel": kernel})

    @call
    def restart_kernel(self, kernel: str | None = None) -> Steps[None]:
        yield Request("POST", self._at("/kernel/restart"), {"kernel": kernel})

    @call
    def kernels(self) -> Steps[list[Kernel]]:
        return fetch_all(Kernel, "kernels", self._at("/kernels"), {})

    @call
    def delete_kernel(self, kernel: str) -> Steps[None]:
        """End a kernel with all that it started, and free its place. Files stay."""
        yield Request("DELETE", self._at(f"/kernels/{segment(kernel)}"))

    @call
    def create_preview(self, port: int, *, ttl_seconds: float | None = None) -> Steps[Preview]:
        """Make a secret URL by which a browser reaches a port. It lasts an hour by default."""
        return fetch(Preview, Request("POST", self._at("/previews"), body={"port": port, "ttl_seconds": ttl_seconds}))

    @call
    def previews(self) -> Steps[list[Preview]]:
        return fetch_all(Preview, "previews", self._at("/previews"), {})

    @call
    def delete_preview(self, preview_id: str) -> Steps[None]:
        """Revoke a preview, and end the connections that came through it."""
        yield Request("DELETE", self._at(f"/previews/{segment(preview_id)}"))
