"""What both kinds of cell share. It runs on Python 3.8, and imports only what is loaded anyway.

frames.go describes the two directions of the channel.
"""

import os
import sys

FRAME_BYTES = 4000  # with its header below PIPE_BUF, so that a write is atomic
SLICE_CHARACTERS = 1 << 20
FIRST, LAST = 1, 2


class Channel:
    """Takes over standard input, and leaves /dev/null there so that input() fails at once."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.marker, *self.imports = read_parts(sys.stdin.buffer)
        # The daemon sends no more until we are ready, so nothing is left in that buffer.
        self.requests = open(os.dup(0), "rb")  # noqa: SIM115
        null = os.open(os.devnull, os.O_RDONLY)
        os.dup2(null, 0)
        os.close(null)
        # Copies, since a cell may close or redirect 1 and 2.
        self.stdout, self.stderr = os.dup(1), os.dup(2)
        self.preloaded: "set[str]" = set()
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
        content, *settings = read_parts(self.requests)
        if settings:
            os.chdir(settings[0])
            for variable in settings[1:]:
                name, _, value = variable.partition(b"=")
                os.environb[name] = value
            if self.outdated():
                os._exit(0)
        return content.decode()

    def outdated(self) -> bool:
        """Whether files have come since our start that a new interpreter would load instead."""
        site = sys.modules["site"].getusersitepackages()
        if os.path.isdir(site) and os.listdir(site) or os.path.exists(os.path.expanduser("~/.local/bin/python3")):
            return True
        if not self.preloaded:
            return False
        places = [".", *os.environ.get("PYTHONPATH", "").split(":")]
        names = {name for place in places if os.path.isdir(place) for name in os.listdir(place)}
        modules = {name[:-3] if name.endswith(".py") else name for name in names}
        return "matplotlibrc" in names or not self.preloaded.isdisjoint(modules)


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


TYPE_CHECKING = False  # importing typing would double the time that a start takes
if TYPE_CHECKING:
    from typing import BinaryIO, TextIO
