"""Destroys a sandbox, and follows its last save to the end, so that no failure passes unseen."""

import re
from contextlib import suppress

from ._wire import Request, Steps, fetch, segment
from .errors import BusyError, SandboxdError, SaveFailedError
from .models import Cleanup, SandboxInfo

#: Matches every id. The daemon refuses a name of this form.
ID = re.compile(r"sb-[0-9a-f]{16}")

_POLL_SECONDS = 0.25


def destroy(id_or_name: str) -> Steps[Cleanup]:
    path = f"/v1/sandboxes/{segment(id_or_name)}"
    if not ID.fullmatch(id_or_name):
        # During the save, a name may pass to the next sandbox. A read that is refused must not stand in the way.
        with suppress(BusyError):
            info = yield from fetch(SandboxInfo, Request("GET", path))
            path = f"/v1/sandboxes/{segment(info.id)}"
    cleanup = yield from fetch(Cleanup, Request("DELETE", path))
    if cleanup.saved == "pending":
        cleanup = yield from _await_save(path)
    if cleanup.saved == "failed":
        error = SaveFailedError(f"the files of {id_or_name} were not saved: {cleanup.reason}", "save_failed")
        error.cleanup = cleanup
        raise error
    return cleanup


def _await_save(path: str) -> Steps[Cleanup]:
    cleanup = None
    while cleanup is None or cleanup.saved == "pending":
        info = yield from fetch(SandboxInfo, Request("GET", path, delay_seconds=_POLL_SECONDS))
        cleanup = info.cleanup
    if cleanup.status == "pending":
        # The removal comes after the save, and gets the time that any other has.
        with suppress(SandboxdError):
            cleanup = yield from fetch(Cleanup, Request("DELETE", path))
    return cleanup
