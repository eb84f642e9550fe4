"""A kernel's one event loop, which runs between its cells and under those with a top-level await.

In Jupyter a plain cell too runs inside the loop. So `asyncio.create_task()` works there, and `asyncio.run()` does not.
Here both work: a plain cell runs beside the loop, which only poses as the running one, and steps aside for any other.
Without ipykernel nothing passes for Jupyter, so the loop does not pose: some libraries refuse a running one.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import threading
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Coroutine, Iterator

get_running_loop = asyncio._get_running_loop
set_running_loop = asyncio._set_running_loop
set_event_loop = asyncio.set_event_loop


def this_thread() -> tuple[int, int]:
    return os.getpid(), threading.get_ident()


class Loop(asyncio.SelectorEventLoop):
    def __init__(self, requests: int) -> None:
        self.home = this_thread()
        self.may_pose = False  # a cell is running, in a kernel that passes for Jupyter's
        self.posing = False
        self.chosen: asyncio.AbstractEventLoop | None = None  # by a cell, with set_event_loop()
        self.requested = False
        super().__init__()
        self.add_reader(requests, self.take_request)
        set_event_loop(self)

    def take_request(self) -> None:
        self.requested = True
        self.stop()

    def run_until_request(self) -> None:
        left_running = get_running_loop()  # by a library that keeps its own loop in a greenlet
        set_running_loop(None)
        self.requested = False
        while not self.requested:
            with contextlib.suppress(SystemExit, KeyboardInterrupt):  # these end only the task that raised them
                self.run_forever()
        set_running_loop(left_running)

    def run_cell(self, cell: Coroutine[Any, Any, object]) -> object:
        """Runs a cell with a top-level await. An interrupted one must not wake up in a later cell."""
        task = self.create_task(cell)
        try:
            return self.run_until_complete(task)
        except KeyboardInterrupt:
            task.cancel()
        return self.run_until_complete(task)

    def close(self) -> None:
        """A script closes the loop when it is done, but later cells need it."""

    def is_running(self) -> bool:
        return self.posing or super().is_running()

    def _check_running(self) -> None:
        if not self.posing_here():
            super()._check_running()  # type: ignore[misc]

    def posing_here(self) -> bool:
        return self.posing and this_thread() == self.home

    def adopt_tasks(self) -> None:
        """Lets a plain cell call `asyncio.create_task()` in a kernel that never poses."""
        create_task = asyncio.create_task

        @functools.wraps(create_task)
        def adopt(coro: Coroutine[Any, Any, object], **options: Any) -> asyncio.Task[object]:
            if get_running_loop() is None and this_thread() == self.home:
                return self.create_task(coro, **options)
            return create_task(coro, **options)

        vars(asyncio).update(create_task=adopt)

    def make_way_for_other_loops(self) -> None:
        """Hears when a loop is chosen, starts or ends, and hides the pose from asyncio's checks before a start."""
        for module in asyncio, asyncio.events:
            vars(module).update(_set_running_loop=self.set_running, set_event_loop=self.choose)
        truthful = SimpleNamespace(**{**vars(asyncio.events), "_get_running_loop": self.really_running})
        for module in asyncio.runners, asyncio.base_events:
            vars(module).update(events=truthful)

    @contextlib.contextmanager
    def pose(self) -> Iterator[None]:
        self.may_pose = True
        self.set_running(get_running_loop())
        try:
            yield
        finally:
            running = self.really_running()
            self.may_pose = False
            self.set_running(running)

    def really_running(self) -> asyncio.AbstractEventLoop | None:
        return None if self.posing_here() else get_running_loop()

    def set_running(self, loop: asyncio.AbstractEventLoop | None) -> None:
        if this_thread() == self.home:
            if loop is self and not super().is_running():  # nest_asyncio puts back what it found
                loop = None
            # While a cell's own loop is the current one, new futures must belong to that.
            current = self.chosen is None or self.chosen is self or self.chosen.is_closed()
            self.posing = loop is None and self.may_pose and current
        set_running_loop(self if self.posing_here() else loop)

    def choose(self, loop: asyncio.AbstractEventLoop | None) -> None:
        set_event_loop(loop)
        if this_thread() == self.home:
            self.chosen = loop
            self.set_running(self.really_running())
