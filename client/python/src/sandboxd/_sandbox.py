"""A sandbox's life: who makes it, and who ends it."""

import asyncio
import json
import socket
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Self, Unpack

from ._client import Client, ClientCalls
from ._drivers import Awaiting, Blocking
from ._ending import ID, destroy
from ._frames import handshake_headers
from ._sandbox_calls import SandboxCalls
from ._terminal import AsyncTerminal, Terminal
from ._upgrade import async_upgrade, upgrade
from ._wire import Feed, Request, Steps, fetch, lines, segment
from .errors import ConnectionLostError, NotFoundError, SandboxGoneError, TerminalError
from .models import Cleanup, SandboxInfo
from .options import Spec

_RAW_TCP = {b"Upgrade": b"tcp"}


class _Handle(SandboxCalls):
    #: It is attached to a sandbox that must be live, and the daemon has yet to say so.
    _unconfirmed = False

    def __init__(self, client: ClientCalls | None = None, **spec: Unpack[Spec]) -> None:
        """Describe a sandbox. Nothing is made until it is entered or opened."""
        self._endpoint = (client or Client())._endpoint
        self._spec: Spec | None = spec

    @classmethod
    def _attached(cls, sandbox_id: str, client: ClientCalls | None, live: bool | None) -> Self:
        handle = cls(client)
        handle._id = sandbox_id
        handle._spec = None
        handle._unconfirmed = not ID.fullmatch(sandbox_id) if live is None else live
        return handle

    def _confirm(self) -> Steps[None]:
        if not self._unconfirmed:
            return
        info = yield from fetch(SandboxInfo, Request("GET", self._at()))
        if info.end_reason:
            error = SandboxGoneError(f"the sandbox {info.id} has ended ({info.end_reason})", "sandbox_gone")
            error.end_reason = info.end_reason
            error.end_detail = info.end_detail
            raise error
        self._unconfirmed = False

    def _create(self, or_get: bool) -> Steps[None]:
        if self._id is not None:
            raise RuntimeError(f"this handle already stands for {self._id}")
        request = Request("POST", "/v1/sandboxes", {"or_get": or_get or None}, body=self._spec, patient=True)
        made = yield from fetch(SandboxInfo, request)
        self._id, self._spec = made.id, None

    def _create_tethered(self) -> Feed[str]:
        request = Request("POST", "/v1/sandboxes", {"tether": True}, body=self._spec)
        return lines(request, lambda line: iter([line["id"]]))

    def _adopt(self, sandbox_id: str | None) -> None:
        if sandbox_id is None:
            raise ConnectionLostError("the reply ended before the sandbox was made", "connection_lost")
        self._id = sandbox_id

    def _end(self) -> Steps[Cleanup | None]:
        try:
            return (yield from destroy(self.id))
        except (TerminalError, NotFoundError):
            if self._spec and self._spec.get("persist"):
                raise  # its files may not have been saved
            # Cutting the tether ends the sandbox anyway, and an error here would hide the one that led to it.
            return None

    def _fork(self, count: int, spec: Spec) -> Steps[list[Self]]:
        request = Request("POST", self._at("/fork"), body={"count": count, "sandbox": spec}, patient=True)
        reply = json.loads((yield request))
        forks = [self._attached(made["id"], None, live=False) for made in reply["sandboxes"]]
        for fork in forks:
            fork._endpoint = self._endpoint
        return forks

    def _terminal(self, process_id: str, offset: int) -> Request:
        return Request("GET", self._process_at(process_id, "/terminal"), {"offset": offset})

    def _port(self, port: int) -> Request:
        return Request("GET", self._at(f"/ports/{segment(str(port))}"))


class Sandbox(_Handle, Blocking):
    """`with Sandbox() as sb:` makes a sandbox that ends with the block, or with this process."""

    _tether: Generator[str, None, None] | None = None

    @classmethod
    def attach(cls, sandbox_id: str, client: ClientCalls | None = None, *, live: bool | None = None) -> Self:
        """Give a handle on a sandbox that exists. Closing the handle leaves it running.

        With `live`, one that has ended raises `SandboxGoneError`, and an unknown one `NotFoundError`. Without it
        nothing connects. It is the default for a name, which stands for a live sandbox, and not for an id, whose
        record can be read after the end.
        """
        handle = cls._attached(sandbox_id, client, live)
        handle._call(handle._confirm())
        return handle

    def open(self) -> Self:
        """Make the sandbox, tethered to this object, unless it is open or attached."""
        if self._spec is not None and self._tether is None:
            tether = self._stream(self._create_tethered())
            self._adopt(next(tether, None))
            self._tether = tether
        return self

    def create(self, *, or_get: bool = False) -> Self:
        """Make a sandbox that lives until it is destroyed or expires, and return a handle attached to it.

        With `or_get`, a live sandbox that has the spec's name serves instead, as it is.
        """
        self._call(self._create(or_get))
        return self

    def fork(self, count: int = 1, **spec: Unpack[Spec]) -> list[Self]:
        """Make sandboxes that have this one's files and none of its processes, all or none.

        `spec` is laid over this one's. As after `create`, each lives until it is destroyed or expires.
        """
        return self._call(self._fork(count, spec))

    def terminal(self, process_id: str, *, offset: int = 0) -> Terminal:
        """Connect to a background process, and replay its output from `offset` on."""
        return Terminal(upgrade(self._endpoint, self._terminal(process_id, offset), handshake_headers()))

    def connect(self, port: int) -> socket.socket:
        """Connect to a TCP port on the sandbox's loopback, whatever its network."""
        return upgrade(self._endpoint, self._port(port), _RAW_TCP)

    def close(self) -> Cleanup | None:
        """End the sandbox if `open` made it. Returns None if not, or if the daemon could not confirm anything.

        With `persist` it waits for the save, and raises unless that is known to have succeeded.
        """
        tether, self._tether = self._tether, None
        if tether is None:
            return None
        with closing(tether):
            return self._call(self._end())

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSandbox(_Handle, Awaiting):
    """`Sandbox` for asyncio. Cancelling a call cancels its command."""

    _tether: AsyncGenerator[str, None] | None = None

    @classmethod
    def attach(cls, sandbox_id: str, client: ClientCalls | None = None, *, live: bool | None = None) -> Self:
        """As `Sandbox.attach`, but it never connects: `open` and `async with` raise in its place."""
        return cls._attached(sandbox_id, client, live)

    async def open(self) -> Self:
        """As `Sandbox.open`."""
        await self._call(self._confirm())
        if self._spec is not None and self._tether is None:
            tether = self._stream(self._create_tethered())
            self._adopt(await anext(tether, None))
            self._tether = tether
        return self

    async def create(self, *, or_get: bool = False) -> Self:
        """As `Sandbox.create`."""
        await self._call(self._create(or_get))
        return self

    async def fork(self, count: int = 1, **spec: Unpack[Spec]) -> list[Self]:
        """As `Sandbox.fork`."""
        return await self._call(self._fork(count, spec))

    async def terminal(self, process_id: str, *, offset: int = 0) -> AsyncTerminal:
        """As `Sandbox.terminal`."""
        reader, writer = await async_upgrade(self._endpoint, self._terminal(process_id, offset), handshake_headers())
        return AsyncTerminal(reader, writer)

    async def connect(self, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """As `Sandbox.connect`, giving what `asyncio.open_connection` does."""
        return await async_upgrade(self._endpoint, self._port(port), _RAW_TCP)

    async def close(self) -> Cleanup | None:
        """As `Sandbox.close`."""
        tether, self._tether = self._tether, None
        if tether is None:
            return None
        async with aclosing(tether):
            return await self._call(self._end())

    async def __aenter__(self) -> Self:
        return await self.open()

    async def __aexit__(self, *_: object) -> None:
        await self.close()
