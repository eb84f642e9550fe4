"""A request that turns its connection into something else: raw TCP, or a WebSocket.

httpx cannot hand such a connection over whole, so these go on a socket of their own.
"""

import asyncio
import http.client
import io
import socket
from collections.abc import Mapping
from typing import Any

from ._http import Endpoint, Sending, refusal, socket_errors, unreachable
from ._wire import Request


class _Unbuffered:
    """Has the head of a reply read a byte at a time, so that all which follows it stays in the socket."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def makefile(self, _: str) -> io.RawIOBase:
        return self._connection.makefile("rb", buffering=0)


def _dial(endpoint: Endpoint) -> socket.socket:
    for path in endpoint.sockets():
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(path)
        except OSError as error:
            connection.close()
            failure = unreachable(path, error)
        else:
            return connection
    raise failure


def _await_switch(connection: socket.socket) -> None:
    source: Any = _Unbuffered(connection)
    with http.client.HTTPResponse(source) as reply:
        reply.begin()
        if reply.status != http.HTTPStatus.SWITCHING_PROTOCOLS:
            unbuffered: Any = reply.fp
            reply.fp = io.BufferedReader(unbuffered)
            raise refusal(reply.status, reply.read())


def upgrade(endpoint: Endpoint, request: Request, headers: Mapping[bytes, bytes]) -> socket.socket:
    """Return the connection, which has no timeout, once the daemon has agreed."""
    head = Sending(endpoint, request).upgrade_head(headers)
    connection = _dial(endpoint)
    try:
        with socket_errors():
            connection.settimeout(endpoint.timeout)
            connection.sendall(head)
            _await_switch(connection)
            connection.settimeout(None)
    except BaseException:
        connection.close()
        raise
    return connection


async def async_upgrade(
    endpoint: Endpoint, request: Request, headers: Mapping[bytes, bytes]
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    connection = await asyncio.to_thread(upgrade, endpoint, request, headers)
    return await asyncio.open_unix_connection(sock=connection)
