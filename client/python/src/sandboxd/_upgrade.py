"""A request that turns its connection into something else: raw TCP, or a WebSocket.

httpx cannot hand such a connection over whole, so these go on a socket of their own.
"""

import asyncio
import http.client
import io
import socket
from collections.abc import Mapping
from typing import Any

from ._endpoint import Endpoint, Way, keep_alive
from ._http import Sending, refusal, socket_errors
from ._tunnel import unwrapped
from ._wire import Request


class _Unbuffered:
    """Has the head of a reply read a byte at a time, so that all which follows it stays in the socket."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def makefile(self, _: str) -> io.RawIOBase:
        return self._connection.makefile("rb", buffering=0)


def _connect(way: Way, timeout: float | None) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX) if way.path else socket.create_connection(way.host_and_port(), timeout)
    try:
        if way.path:
            connection.connect(way.path)
            return connection
        keep_alive(connection)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if way.tls is None:
            return connection
        return unwrapped(way.tls.wrap_socket(connection, server_hostname=way.host_and_port()[0]))
    except BaseException:
        connection.close()
        raise


def _dial(endpoint: Endpoint) -> tuple[Way, socket.socket]:
    for way in endpoint.ways():
        try:
            return way, _connect(way, endpoint.timeout)
        except OSError as error:
            failure = way.unreachable(error)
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
    sending = Sending(endpoint, request)
    way, connection = _dial(endpoint)
    try:
        with socket_errors():
            connection.settimeout(endpoint.timeout)
            connection.sendall(sending.upgrade_head(way, headers))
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
    return await asyncio.open_connection(sock=connection)
