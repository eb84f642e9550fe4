"""The client of sandboxd, which runs untrusted code in hardened containers.

    with Sandbox() as sb:
        print(sb.exec("echo hello").stdout)

The modules `airflow`, `deepagents` and `aiq` hold adapters, and each imports its framework.
"""

from ._client import AsyncClient, Client
from ._codebase import CodebaseExecutor
from ._sandbox import AsyncSandbox, Sandbox
from ._terminal import AsyncTerminal, Terminal
from .errors import (
    BusyError,
    ConnectionLostError,
    FileError,
    NotFoundError,
    RequestError,
    SandboxdError,
    SandboxGoneError,
    SaveFailedError,
    TerminalError,
    TooLargeError,
    UnreachableError,
)
from .models import CellResult, Output, Result
from .options import Spec

__all__ = [
    "AsyncClient",
    "AsyncSandbox",
    "AsyncTerminal",
    "BusyError",
    "CellResult",
    "Client",
    "CodebaseExecutor",
    "ConnectionLostError",
    "FileError",
    "NotFoundError",
    "Output",
    "RequestError",
    "Result",
    "Sandbox",
    "SandboxGoneError",
    "SandboxdError",
    "SaveFailedError",
    "Spec",
    "Terminal",
    "TerminalError",
    "TooLargeError",
    "UnreachableError",
]
