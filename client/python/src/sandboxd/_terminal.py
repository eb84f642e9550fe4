"""A live connection to a background process, with a terminal or without."""

import asyncio
import contextlib
import json
import selectors
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from typing import Self

from ._frames import BINARY, CLOSE, TEXT, Messages, frame
from ._http import socket_errors
from ._wire import decode, encode, unless_lost
from .errors import ConnectionLostError, RequestError
from .models import Result

_PIECE_BYTES = 256 << 10


def _input(data: str | bytes) -> Iterator[bytes]:
    whole = data.encode() if isinstance(data, str) else data
    for start in range(0, len(whole), _PIECE_BYTES):
        yield frame(BINARY, whole[start : start + _PIECE_BYTES])


def _resize(rows: int, cols: int) -> bytes:
    # The daemon would answer a bad size by hanging up, which cancels a tethered process.
    if not all(type(size) is int and 0 < size < 1 << 16 for size in (rows, cols)):
        raise RequestError("rows and cols are whole numbers from 1 to 65535", "invalid_request")
    return frame(TEXT, encode({"type": "resize", "rows": rows, "cols": cols}))


def _end_of_input() -> bytes:
    return frame(TEXT, encode({"type": "eof"}))


class _Reading:
    #: How the process ended, once `read` has returned b"".
    result: Result | None = None

    def __init__(self) -> None:
        self._messages = Messages()

    def _receive(self, piece: bytes) -> None:
        if not piece:
            raise ConnectionLostError("the terminal's connection ended before its process did", "connection_lost")
        self._messages.add(piece)

    def _output(self) -> bytes | None:
        """The next output, b"" after the end, or None if more must be received first."""
        while self.result is None:
            message = self._messages.take()
            if message is None:
                return None
            kind, payload = message
            if kind == BINARY and payload:
                return payload
            if kind == CLOSE:
                self._receive(b"")
            if kind == TEXT and (text := json.loads(payload))["type"] == "exit":
                self.result = decode(Result, text["result"])
        unless_lost(self.result)
        return b""


class Terminal(_Reading):
    """Get one from `Sandbox.terminal`. One thread may read while others write."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__()
        self._connection = connection
        self._sending = threading.Lock()

    def read(self, timeout: float | None = None) -> bytes:
        """Wait for output, and return b"" once the process has ended.

        After `timeout` seconds of silence it raises `TimeoutError`, and can be called again.
        """
        while (output := self._output()) is None:
            if timeout is not None:
                self._await_readable(timeout)
            with socket_errors():
                self._receive(self._connection.recv(_PIECE_BYTES))
        return output

    def _await_readable(self, timeout: float) -> None:
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection, selectors.EVENT_READ)
            if not selector.select(timeout):
                raise TimeoutError(f"the process wrote nothing for {timeout} seconds")

    def write(self, data: str | bytes) -> None:
        """Send input. On a terminal, "\\x03" is Ctrl-C."""
        for piece in _input(data):
            self._send(piece)

    def resize(self, rows: int, cols: int) -> None:
        self._send(_resize(rows, cols))

    def end_input(self) -> None:
        """Close the process's input. On a terminal this is Ctrl-D."""
        self._send(_end_of_input())

    def _send(self, data: bytes) -> None:
        with self._sending, socket_errors():
            self._connection.sendall(data)

    def close(self) -> None:
        """Leave, which cancels the process only if it is tethered."""
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)  # wakes a thread that is reading
        self._connection.close()

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.read, b"")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncTerminal(_Reading):
    """`Terminal` for asyncio. A read that is cancelled, as by `asyncio.timeout`, loses nothing."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__()
        self._reader = reader
        self._writer = writer

    async def read(self) -> bytes:
        while (output := self._output()) is None:
            with socket_errors():
                self._receive(await self._reader.read(_PIECE_BYTES))
        return output

    async def write(self, data: str | bytes) -> None:
        for piece in _input(data):
            await self._send(piece)

    async def resize(self, rows: int, cols: int) -> None:
        await self._send(_resize(rows, cols))

    async def end_input(self) -> None:
        await self._send(_end_of_input())

    async def _send(self, data: bytes) -> None:
        with socket_errors():
            self._writer.write(data)
            await self._writer.drain()

    async def close(self) -> None:
        # A plain close would wait for a process that is not reading to take the rest of its input.
        if self._writer.transport.get_write_buffer_size():
            self._writer.transport.abort()
        self._writer.close()
        with contextlib.suppress(OSError):
            await self._writer.wait_closed()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while output := await self.read():
            yield output

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
