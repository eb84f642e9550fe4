"""The caller's side of WebSocket framing (RFC 6455), with no extensions. Nothing here touches a socket."""

import os
import struct
from base64 import b64encode

TEXT, BINARY, CLOSE = 1, 2, 8

_CONTINUATION = 0
_FINAL = _MASKED = 0x80
_LONG_LENGTHS = {126: struct.Struct("!H"), 127: struct.Struct("!Q")}


def handshake_headers() -> dict[bytes, bytes]:
    return {b"Upgrade": b"websocket", b"Sec-WebSocket-Version": b"13", b"Sec-WebSocket-Key": b64encode(os.urandom(16))}


def frame(kind: int, payload: bytes) -> bytes:
    size = len(payload)
    if size < 126:
        head = struct.pack("!BB", _FINAL | kind, _MASKED | size)
    elif size < 1 << 16:
        head = struct.pack("!BBH", _FINAL | kind, _MASKED | 126, size)
    else:
        head = struct.pack("!BBQ", _FINAL | kind, _MASKED | 127, size)
    key = os.urandom(4)
    mask = (key * (size // 4 + 1))[:size]
    masked = int.from_bytes(payload) ^ int.from_bytes(mask)
    return head + key + masked.to_bytes(size)


class Messages:
    """Puts the daemon's messages together from pieces of any size."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._kind = BINARY
        self._begun = b""

    def add(self, piece: bytes) -> None:
        self._unread += piece

    def take(self) -> tuple[int, bytes] | None:
        """Return the next message's kind and payload, if all of it has come."""
        while taken := self._take_frame():
            first, payload = taken
            kind = first & 0x0F
            if kind >= CLOSE:  # a control frame may come between the parts of a message
                return kind, payload
            if kind != _CONTINUATION:
                self._kind, self._begun = kind, b""
            self._begun += payload
            if first & _FINAL:
                return self._kind, self._begun
        return None

    def _take_frame(self) -> tuple[int, bytes] | None:
        if len(self._unread) < 2:
            return None
        first, size = self._unread[:2]
        start = 2
        if length := _LONG_LENGTHS.get(size):
            start += length.size
            if len(self._unread) < start:
                return None
            (size,) = length.unpack_from(self._unread, 2)
        if len(self._unread) < start + size:
            return None
        payload = bytes(self._unread[start : start + size])
        del self._unread[: start + size]
        return first, payload
