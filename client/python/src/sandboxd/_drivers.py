"""Runs one description of a call either way.

A method under `@call` or `@streamed` only says what to send and what the reply means. On a class
that is `Blocking` it returns a value or an iterator, and on one that is `Awaiting`, a coroutine or
an asynchronous iterator. Type checkers see the same.
"""

import asyncio
import functools
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from contextlib import aclosing, closing
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from ._endpoint import Endpoint
from ._http import async_exchange, exchange
from ._wire import Feed, Steps
from .errors import SandboxdError

P = ParamSpec("P")
T = TypeVar("T")


class Blocking:
    _endpoint: Endpoint

    def _call(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                if request.delay_seconds:
                    time.sleep(request.delay_seconds)
                try:
                    body = b"".join(exchange(self._endpoint, request))
                except SandboxdError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(body)
        except StopIteration as end:
            value: T = end.value
            return value

    def _stream(self, feed: Feed[T]) -> Generator[T, None, None]:
        with closing(exchange(self._endpoint, feed.request)) as pieces:
            for piece in pieces:
                yield from feed.parse(piece)
        yield from feed.parse(b"")


class Awaiting:
    _endpoint: Endpoint

    async def _call(self, steps: Steps[T]) -> T:
        try:
            request = next(steps)
            while True:
                if request.delay_seconds:
                    await asyncio.sleep(request.delay_seconds)
                try:
                    body = b"".join([piece async for piece in async_exchange(self._endpoint, request)])
                except SandboxdError as error:
                    request = steps.throw(error)
                else:
                    request = steps.send(body)
        except StopIteration as end:
            value: T = end.value
            return value

    async def _stream(self, feed: Feed[T]) -> AsyncGenerator[T, None]:
        async with aclosing(async_exchange(self._endpoint, feed.request)) as pieces:
            async for piece in pieces:
                for item in feed.parse(piece):
                    yield item
        for item in feed.parse(b""):
            yield item


def _bind(describe: Callable[..., Any], instance: Any, driver: str) -> Any:
    if instance is None:
        return describe
    method = describe.__get__(instance)

    def run(*args: Any, **kwargs: Any) -> Any:
        return getattr(instance, driver)(method(*args, **kwargs))

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        return await run(*args, **kwargs)

    # Frameworks ask whether a function is a coroutine function before they await it.
    return functools.wraps(method)(run_async if isinstance(instance, Awaiting) and driver == "_call" else run)


class call(Generic[P, T]):
    def __init__(self, describe: Callable[Concatenate[Any, P], Steps[T]]) -> None:
        self._describe = describe

    @overload
    def __get__(self, instance: Blocking, owner: object) -> Callable[P, T]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: object) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, instance: object, owner: object) -> Any:
        return _bind(self._describe, instance, "_call")


class streamed(Generic[P, T]):
    def __init__(self, describe: Callable[Concatenate[Any, P], Feed[T]]) -> None:
        self._describe = describe

    @overload
    def __get__(self, instance: Blocking, owner: object) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: object) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, instance: object, owner: object) -> Any:
        return _bind(self._describe, instance, "_stream")
