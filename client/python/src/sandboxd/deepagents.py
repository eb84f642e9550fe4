"""A sandbox backend for deepagents."""

import threading
import uuid
from typing import Self, Unpack

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._client import Client
from ._sandbox import Sandbox
from ._set_aside import directions, prefix_of, redirect_file_tools
from ._shell import exit_code, with_cause
from .errors import RequestError
from .options import Spec

# The inherited file tools parse whole outputs, and a page of escaped text can be several MiB.
_MAX_OUTPUT_BYTES = 8 << 20


def _file_error(error: RequestError) -> str:
    return "invalid_path" if error.code in ("not_regular_file", "invalid_request") else error.code


@redirect_file_tools
class SandboxdSandbox(BaseSandbox):
    """Makes a tethered sandbox at first use, or with `attach` uses one that exists."""

    def __init__(
        self,
        client: Client | None = None,
        *,
        attach: str | None = None,
        timeout_seconds: float = 1800,
        **spec: Unpack[Spec],
    ) -> None:
        """`timeout_seconds` is for commands that bring none. Nothing connects."""
        if attach is not None and spec:
            raise ValueError(f"{', '.join(spec)}: cannot be set on a sandbox that is only attached to")
        self._id = spec.setdefault("name", f"deepagents-{uuid.uuid4().hex[:12]}") if attach is None else attach
        self._sandbox = Sandbox(client, **spec) if attach is None else Sandbox.attach(attach, client, live=False)
        self._timeout_seconds = timeout_seconds
        self._opening = threading.Lock()

    @property
    def id(self) -> str:
        """The sandbox's name, which is known before it is made and serves as its id."""
        return self._id

    @property
    def sandbox(self) -> Sandbox:
        """The sandbox, made now if need be, for snapshots and all else that deepagents has no word for."""
        with self._opening:
            return self._sandbox.open()

    @property
    def workdir(self) -> str:
        """Where commands start, to tell the model. With a disk it may be the image's, so this makes the sandbox."""
        return self.sandbox.info().workdir

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Run a shell command. A `timeout` of 0 leaves only the sandbox's lifetime to bound it."""
        sandbox = self.sandbox
        try:
            result = sandbox.exec(
                command,
                timeout_seconds=(self._timeout_seconds if timeout is None else timeout) or None,
                max_output_bytes=_MAX_OUTPUT_BYTES,
                keep="ends",
                merge_stderr=True,
            )
        except RequestError as error:  # the model wrote the command, so the model is told
            return ExecuteResponse(output=f"sandboxd: {error}", exit_code=125)
        output = with_cause(result.stdout, result) + directions(self, command, result.stdout)
        return ExecuteResponse(output=output, exit_code=exit_code(result), truncated=result.stdout_truncated)

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        sandbox = self.sandbox
        return [self._upload(sandbox, path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        sandbox = self.sandbox
        return [self._download(sandbox, path) for path in paths]

    def _upload(self, sandbox: Sandbox, path: str, content: bytes) -> FileUploadResponse:
        try:
            sandbox.write_file(prefix_of(self, path) + path, content)
        except RequestError as error:
            return FileUploadResponse(path=path, error=_file_error(error))
        return FileUploadResponse(path=path)

    def _download(
        self, sandbox: Sandbox, path: str, max_bytes: int | None = None, beneath: str | None = None
    ) -> FileDownloadResponse:
        try:
            prefix = prefix_of(self, path)
            content = sandbox.read_file(prefix + path, max_bytes=max_bytes, beneath=beneath and prefix + beneath)
        except RequestError as error:
            return FileDownloadResponse(path=path, error=_file_error(error))
        return FileDownloadResponse(path=path, content=content)

    def close(self) -> None:
        """End the sandbox, unless it is only attached to. The next use makes a new one."""
        with self._opening:
            self._sandbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
