"""What both kinds of cell share. It runs on Python 3.8, and imports only what is loaded anyway.

frames.go describes the two directions of the channel.
"""

import os
import sys

TYPE_CHECKING = False  # importing typing would double the time that a start takes
if TYPE_CHECKING:
    from typing import BinaryIO, TextIO

FRAME_BYTES = 4000  # with its header below PIPE_BUF, so that a write is atomic
SLICE_CHARACTERS = 1 << 20
FIRST, LAST = 1, 2


class Channel:
    """Takes over standard input, and leaves an empty one there so that input() fails at once."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.marker, *self.imports = read_parts(sys.stdin.buffer)
        # The daemon sends no more until we are ready, so nothing is left in that buffer.
        self.requests = open(os.dup(0), "rb")  # noqa: SIM115
        empty, other_end = os.pipe()  # a filesystem policy may hide /dev/null
        os.dup2(empty, 0)
        os.close(empty)
        os.close(other_end)
        # Copies, since a cell may close or redirect 1 and 2.
        self.stdout, self.stderr = os.dup(1), os.dup(2)
        self.preloaded: set[str] = set()
        self.cell_variables: list[bytes] = []  # NAME=VALUE, for the latest cell alone
        self.python = find_python()
        sys.argv[:] = [""]
        write_in_slices(sys.stdout)
        write_in_slices(sys.stderr)

    def send(self, kind: bytes, payload: bytes = b"", fd: int = 0) -> None:
        for start in range(0, len(payload) or 1, FRAME_BYTES):
            piece = payload[start : start + FRAME_BYTES]
            flags = FIRST * (start == 0) | LAST * (start + FRAME_BYTES >= len(payload))
            frame = self.marker + kind + bytes([flags]) + len(piece).to_bytes(2, "big") + piece
            while True:
                try:
                    os.write(fd or self.stdout, frame)
                    break
                except BlockingIOError:  # a child such as node changed the pipe that we share
                    os.set_blocking(fd or self.stdout, True)

    def get_ready(self, here: "list[str]") -> None:
        """Imports the profile's modules. One that fails ends us, with its traceback on stderr."""
        if self.imports:
            import gc

            before = set(sys.modules)
            for name in self.imports:
                __import__(name.decode())
            self.preloaded = set(sys.modules) - before
            gc.freeze()
        sys.path[:0] = here
        self.send(b"R")

    def next_cell(self) -> str:
        """Waits for a cell. The first one for a pooled interpreter brings the sandbox's own settings."""
        content, *rest = read_parts(self.requests)
        self.cell_variables = [part[1:] for part in rest if part.startswith(b"\0")]
        settings = [part for part in rest if not part.startswith(b"\0")]
        if settings:
            started_in = os.getcwdb()
            os.chdir(settings[0])
            for variable in settings[1:]:
                name, _, value = variable.partition(b"=")
                os.environb[name] = value
            if self.outdated(moved=os.getcwdb() != started_in):
                os._exit(0)  # the daemon starts another
            sys.path_importer_cache.clear()
        return content.decode()

    def outdated(self, moved: bool) -> bool:
        """Whether an interpreter that started now would load other files than we did."""
        if find_python() != self.python:
            return True
        search = [place for place in os.environ.get("PYTHONPATH", "").split(":") if place]
        if moved and not all(map(os.path.isabs, search)):
            return True
        search.append(sys.modules["site"].getusersitepackages())
        if any(os.access(place, os.W_OK) and os.path.isdir(place) and os.listdir(place) for place in search):
            return True
        nearby = {name.partition(".py")[0] for name in os.listdir()} if self.preloaded else set()
        return "matplotlibrc" in nearby or not self.preloaded.isdisjoint(nearby)


def find_python() -> str:
    programs = (os.path.abspath(os.path.join(place, "python3")) for place in os.environ.get("PATH", "").split(":"))
    return next((program for program in programs if os.access(program, os.X_OK)), "")


def read_parts(source: "BinaryIO") -> "list[bytes]":
    sizes = source.readline().split()
    if not sizes:
        os._exit(0)
    return [source.read(int(size)) for size in sizes]


def write_in_slices(stream: "TextIO") -> None:
    """Printing a string encodes a copy of it, which for a huge one would run out of memory."""
    whole = stream.write

    def write(text: str) -> int:
        if not isinstance(text, str) or len(text) <= SLICE_CHARACTERS:
            return whole(text)
        return sum(whole(text[at : at + SLICE_CHARACTERS]) for at in range(0, len(text), SLICE_CHARACTERS))

    vars(stream)["write"] = write
