"""Gives a TLS connection the manners of a plain socket.

Python's own cannot end one direction alone, cannot be read and written by two threads at once, and
holds bytes that `select` does not see. So one thread carries the bytes between it and a pair of sockets.
"""

import contextlib
import select
import socket
import ssl
import threading

_PIECE_BYTES = 256 << 10
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class _Direction:
    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source = source
        self.sink = sink
        self.unsent = b""
        self.ended = False

    def step(self) -> bool:
        """Move what can be moved without a wait, and say whether that was anything."""
        if self.ended:
            return False
        try:
            self.unsent = self.unsent or self.source.recv(_PIECE_BYTES)
            if self.unsent:
                self.unsent = self.unsent[self.sink.send(self.unsent) :]
                return True
        except _WOULD_BLOCK:
            return False
        self.ended = True
        # Of TCP alone. The method of a TLS socket would go on in the clear.
        socket.socket.shutdown(self.sink, socket.SHUT_WR)
        return True

    def waits_on(self, connection: socket.socket) -> int:
        if self.unsent:
            return select.POLLOUT if connection is self.sink else 0
        return select.POLLIN if connection is self.source and not self.ended else 0


def _carry(near: socket.socket, far: socket.socket) -> None:
    out, back = _Direction(near, far), _Direction(far, near)
    with near, far, contextlib.suppress(OSError):
        while not (out.ended and back.ended):
            if out.step() | back.step():
                continue
            poll = select.poll()
            for connection in (near, far):
                events = out.waits_on(connection) | back.waits_on(connection)
                # With no events, it still reports a hang-up: the user has closed the pair's other end.
                if events or (connection is near and out.ended):
                    poll.register(connection, events)
            ready = dict(poll.poll())
            if out.ended and ready.get(near.fileno(), 0) & select.POLLHUP:
                return


def unwrapped(secured: ssl.SSLSocket) -> socket.socket:
    """Take over a connection, and return a plain socket that stands for it."""
    given, near = socket.socketpair()
    near.setblocking(False)
    secured.setblocking(False)
    threading.Thread(target=_carry, args=(near, secured), name="sandboxd-tls", daemon=True).start()
    return given
