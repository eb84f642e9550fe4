"""A sandbox's life: who makes it, and who ends it."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing, suppress
from typing import Self, Unpack

from ._client import Client, ClientCalls
from ._drivers import Awaiting, Blocking
from ._sandbox_calls import SandboxCalls
from ._wire import Feed, Request, Steps, fetch, lines
from .errors import ConnectionLostError, NotFoundError, TerminalError
from .models import Cleanup, SandboxInfo
from .options import Spec


class _Handle(SandboxCalls):
    def __init__(self, client: ClientCalls | None = None, **spec: Unpack[Spec]) -> None:
        """Describe a sandbox. Nothing is made until it is entered or opened."""
        self._endpoint = (client or Client())._endpoint
        self._spec: Spec | None = spec

    @classmethod
    def attach(cls, sandbox_id: str, client: ClientCalls | None = None) -> Self:
        """Name a sandbox that exists, without connecting. Closing the handle leaves it running."""
        handle = cls(client)
        handle._id, handle._spec = sandbox_id, None
        return handle

    def _create(self) -> Steps[None]:
        if self._id is not None:
            raise RuntimeError(f"this handle already stands for {self._id}")
        made = yield from fetch(SandboxInfo, Request("POST", "/v1/sandboxes", body=self._spec, patient=True))
        self._id, self._spec = made.id, None

    def _create_tethered(self) -> Feed[str]:
        request = Request("POST", "/v1/sandboxes", {"tether": True}, body=self._spec)
        return lines(request, lambda line: iter([line["id"]]))

    def _adopt(self, sandbox_id: str | None) -> None:
        if sandbox_id is None:
            raise ConnectionLostError("the reply ended before the sandbox was made", "connection_lost")
        self._id = sandbox_id

    def _end(self) -> Steps[Cleanup | None]:
        # Cutting the tether ends the sandbox anyway, and an error here would hide the one that led to it.
        with suppress(TerminalError, NotFoundError):
            return (yield from fetch(Cleanup, Request("DELETE", self._at())))
        return None


class Sandbox(_Handle, Blocking):
    """`with Sandbox() as sb:` makes a sandbox that ends with the block, or with this process."""

    _tether: Generator[str, None, None] | None = None

    def open(self) -> Self:
        """Make the sandbox, tethered to this object, unless it is open or attached."""
        if self._spec is not None and self._tether is None:
            tether = self._stream(self._create_tethered())
            self._adopt(next(tether, None))
            self._tether = tether
        return self

    def create(self) -> Self:
        """Make a sandbox that lives until it is destroyed or expires, and return a handle attached to it."""
        self._call(self._create())
        return self

    def close(self) -> Cleanup | None:
        """End the sandbox if `open` made it. Returns None if not, or if the daemon could not confirm anything."""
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

    async def open(self) -> Self:
        """As `Sandbox.open`."""
        if self._spec is not None and self._tether is None:
            tether = self._stream(self._create_tethered())
            self._adopt(await anext(tether, None))
            self._tether = tether
        return self

    async def create(self) -> Self:
        """As `Sandbox.create`."""
        await self._call(self._create())
        return self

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
