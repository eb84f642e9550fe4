"""One exchange with the daemon, blocking or not.

Each request has a connection of its own, which costs little on a Unix socket, and a handshake over TLS.
So a client holds nothing to close, survives a fork or a restart of the daemon, and belongs to no event loop.
"""

import asyncio
import contextlib
import http.client
import io
import json
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterator, Mapping
from functools import cache
from typing import Any
from urllib.parse import urlencode

import httpcore
import httpx

from ._endpoint import Endpoint, Way, keep_alive
from ._wire import Request, encode
from .errors import ConnectionLostError, RequestError, SandboxdError, TerminalError, from_problem

_PIECE_BYTES = 256 << 10
# After a short write to a Unix socket, anyio 3.6 sends the same bytes again. Linux takes this many whole or not at all.
_WHOLE_WRITE_BYTES = 32 << 10
_BAD_TENANT = re.compile(r"[\x00-\x1f\x7f]|^ | $")
_CONNECTED_BY_TCP = "connection.connect_tcp.complete"
_CONNECTED = ("connection.connect_unix_socket.complete", _CONNECTED_BY_TCP, "connection.start_tls.complete")


@cache
def _unused_tls() -> ssl.SSLContext:
    """Without one, httpx would load the system's certificates for every transport."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _refused(reply: httpx.Response) -> bool:
    # A 503 that is plain JSON is the health report.
    return reply.status_code >= 300 and reply.headers.get("Content-Type") != "application/json"


def refusal(status: int, body: bytes) -> SandboxdError:
    with contextlib.suppress(ValueError, LookupError, AttributeError):
        return from_problem(json.loads(body))
    if status == httpx.codes.REQUEST_HEADER_FIELDS_TOO_LARGE:
        return RequestError("a path, a name or the tenant is too long", "invalid_request")
    return TerminalError(f"unexpected reply {status}; check that the socket or URL is sandboxd's", "internal")


@contextlib.contextmanager
def _reporting(timeouts: type[Exception], *breaks: type[Exception]) -> Iterator[None]:
    try:
        yield
    except timeouts as error:
        raise ConnectionLostError("sandboxd did not answer within the client's timeout", "timed_out") from error
    except breaks as error:
        raise ConnectionLostError(f"the connection to sandboxd broke: {error}", "connection_lost") from error


def _httpx_errors() -> contextlib.AbstractContextManager[None]:
    return _reporting(httpx.TimeoutException, httpx.TransportError, ssl.SSLError)


def socket_errors() -> contextlib.AbstractContextManager[None]:
    return _reporting(TimeoutError, OSError, http.client.HTTPException)


class Sending:
    """A request on its way out.

    The daemon may refuse an upload and hang up before it has read it all. Early releases of httpcore
    then drop the reply, so the traces here let a failed write pass, and the read that follows says why.
    """

    def __init__(self, endpoint: Endpoint, request: Request) -> None:
        if not isinstance(request.upload, str | bytes | bytearray | memoryview) and not hasattr(request.upload, "read"):
            raise TypeError(f"content is text, bytes or a binary file, not {type(request.upload).__name__}")
        if endpoint.tenant is not None and _BAD_TENANT.search(endpoint.tenant):
            raise RequestError("a tenant has no control character, and no space at an end", "invalid_request")
        self._hung_up = False
        self._method = request.method
        self._timeout = httpx.Timeout(None if request.patient else endpoint.timeout, connect=endpoint.timeout)
        self._headers = {b"Accept": b"application/x-ndjson"} if request.ndjson else {}
        query = {
            key: str(value).lower() if isinstance(value, bool) else value
            for key, value in request.query.items()
            if value is not None
        }
        try:
            self._url = httpx.URL(f"http://sandboxd{request.path}?{urlencode(query, doseq=True)}")
            if endpoint.tenant is not None:
                self._headers[b"Sandboxd-Tenant"] = endpoint.tenant.encode()
            content = encode(request.body) if request.body is not None else request.upload
            self._content = content.encode() if isinstance(content, str) else content
        except (ValueError, httpx.InvalidURL) as error:
            raise RequestError(f"the request cannot be sent: {error}", "invalid_request") from None

    def _headers_for(self, way: Way) -> dict[bytes, bytes]:
        headers = {b"Host": way.origin.partition("://")[2].encode(), **self._headers}
        if way.key:
            headers[b"Authorization"] = b"Bearer " + way.key.encode()
        return headers

    def build(self, way: Way, pieces: Iterator[bytes] | AsyncIterator[bytes], trace: object) -> httpx.Request:
        whole = self._content if isinstance(self._content, bytes) and len(self._content) <= _PIECE_BYTES else None
        return httpx.Request(
            self._method,
            way.origin + self._url.raw_path.decode(),
            headers=self._headers_for(way),
            content=pieces if whole is None else whole,
            extensions={"timeout": self._timeout.as_dict(), "trace": trace},
        )

    def upgrade_head(self, way: Way, headers: Mapping[bytes, bytes]) -> bytes:
        """All of a request that has no body and asks for another protocol."""
        fields = {**self._headers_for(way), b"Connection": b"Upgrade", **headers}
        lines = [b"%s %s HTTP/1.1" % (self._method.encode(), self._url.raw_path), *map(b": ".join, fields.items())]
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def pieces(self) -> Iterator[bytes]:
        content, sent = self._content, 0
        while not self._hung_up:
            if type(content) is io.BufferedReader:
                piece = content.read1(_PIECE_BYTES)  # on a pipe, `read` would hold back what has come
            elif hasattr(content, "read"):
                piece = content.read(_PIECE_BYTES)
            else:
                piece = content[sent : sent + _PIECE_BYTES]
            if not piece:
                return
            sent += len(piece)
            yield piece

    async def async_pieces(self) -> AsyncIterator[bytes]:
        pieces = self.pieces()
        while piece := await asyncio.to_thread(lambda: next(pieces, b"")):  # a file's read may block
            yield piece

    def trace(self, event: str, info: dict[str, Any]) -> None:
        def write(buffer: bytes, timeout: float | None = None) -> None:
            try:
                if not self._hung_up:  # or the end of a body that was cut would pass it off as whole
                    strict_write(buffer, timeout)
            except (httpcore.WriteError, ssl.SSLError):
                self._hung_up = True

        if event == _CONNECTED_BY_TCP:
            keep_alive(info["return_value"].get_extra_info("socket"))
        if event in _CONNECTED:
            strict_write, info["return_value"].write = info["return_value"].write, write

    async def async_trace(self, event: str, info: dict[str, Any]) -> None:
        async def write(buffer: bytes, timeout: float | None = None) -> None:
            try:
                for start in range(0, 0 if self._hung_up else len(buffer), _WHOLE_WRITE_BYTES):
                    await strict_write(buffer[start : start + _WHOLE_WRITE_BYTES], timeout)
            except (httpcore.WriteError, ssl.SSLError):
                self._hung_up = True

        if event == _CONNECTED_BY_TCP:
            keep_alive(info["return_value"].get_extra_info("socket"))
        if event in _CONNECTED:
            strict_write, info["return_value"].write = info["return_value"].write, write


def exchange(endpoint: Endpoint, request: Request) -> Generator[bytes, None, None]:
    """Yield the body of the reply in pieces. Closing the generator hangs up."""
    sending = Sending(endpoint, request)
    for way in endpoint.ways():
        with _httpx_errors(), httpx.HTTPTransport(uds=way.path, verify=way.tls or _unused_tls()) as transport:
            try:
                reply = transport.handle_request(sending.build(way, sending.pieces(), sending.trace))
            except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                failure = way.unreachable(error)
                continue
            with contextlib.closing(reply):
                if _refused(reply):
                    raise refusal(reply.status_code, reply.read())
                yield from reply.iter_raw()
                return
    raise failure


async def async_exchange(endpoint: Endpoint, request: Request) -> AsyncGenerator[bytes, None]:
    """As `exchange`. Cancelling the task hangs up too."""
    sending = Sending(endpoint, request)
    for way in endpoint.ways():
        with _httpx_errors():
            async with httpx.AsyncHTTPTransport(uds=way.path, verify=way.tls or _unused_tls()) as transport:
                try:
                    built = sending.build(way, sending.async_pieces(), sending.async_trace)
                    reply = await transport.handle_async_request(built)
                except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                    failure = way.unreachable(error)
                    continue
                async with contextlib.aclosing(reply):
                    if _refused(reply):
                        raise refusal(reply.status_code, await reply.aread())
                    async for piece in reply.aiter_raw():
                        yield piece
                    return
    raise failure
