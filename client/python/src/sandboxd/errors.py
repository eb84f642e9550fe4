"""One exception class for each way to react. A program that fails is a result, not an error."""

from collections.abc import Mapping
from typing import Any

from .models import CellResult, Cleanup, Result


class SandboxdError(Exception):
    """The daemon refused or failed, or could not be asked. `code` is stable, and `detail` says what to do."""

    def __init__(self, detail: str, code: str) -> None:
        super().__init__(detail, code)
        self.detail = detail
        self.code = code

    def __str__(self) -> str:
        return f"{self.detail} ({self.code})"


class RequestError(SandboxdError):
    """Change the request. The sandbox is unharmed."""


class FileError(RequestError):
    """Use another path, or make room."""


class TooLargeError(RequestError):
    """Send or ask for less."""

    size_bytes: int = 0
    limit_bytes: int = 0


class NotFoundError(SandboxdError):
    """No such sandbox, process, job, snapshot or template is known to this caller."""


class BusyError(SandboxdError):
    """Send the same request again later."""


class SaveFailedError(SandboxdError):
    """Do the work again. The sandbox has ended, and its `persist` template is as it was before."""

    cleanup: Cleanup | None = None


class TerminalError(SandboxdError):
    """Give up on this sandbox."""


class SandboxGoneError(TerminalError):
    """Make a new sandbox. If this one ended under a command or a cell, `result` has the output so far."""

    end_reason: str = ""
    end_detail: str = ""
    result: Result | CellResult | None = None


class UnreachableError(TerminalError):
    """No connection could be made, so nothing was done."""


class ConnectionLostError(TerminalError):
    """The connection broke or fell silent, so the request may or may not have been carried out."""


_CLASSES: Mapping[str, type[SandboxdError]] = {
    "file_not_found": FileError,
    "invalid_path": FileError,
    "is_directory": FileError,
    "no_space": FileError,
    "not_regular_file": FileError,
    "permission_denied": FileError,
    "too_large": TooLargeError,
    "not_found": NotFoundError,
    "snapshot_not_found": NotFoundError,
    "template_not_found": NotFoundError,
    "image_not_found": NotFoundError,
    "sandbox_gone": SandboxGoneError,
}


def from_problem(problem: Mapping[str, Any]) -> SandboxdError:
    """Classify an error reply. A code from a later release goes by its status and retry advice."""
    usual = BusyError if problem.get("retryable") else RequestError if problem["status"] < 500 else TerminalError
    error = _CLASSES.get(problem["code"], usual)(problem["detail"], problem["code"])
    extras = ("size_bytes", "limit_bytes", "end_reason", "end_detail")
    vars(error).update({key: problem[key] for key in extras if key in problem})
    return error
