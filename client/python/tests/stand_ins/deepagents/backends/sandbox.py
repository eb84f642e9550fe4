"""A stand-in for deepagents' base class.

As in the real one, a file tool puts its path into a command for `execute`, and only `write` also uploads. An
asynchronous tool does not go through its blocking twin, so overriding one leaves the other as it was.
"""

import asyncio
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from shlex import quote
from typing import Any

from .protocol import (
    ExecuteResponse,
    FileDownloadResponse,
    FileUploadResponse,
    LsResult,
    PathResult,
    ReadResult,
    SearchResult,
)


def _twin(tool: Any) -> Callable[..., Awaitable[Any]]:
    async def run(*args: Any, **kwargs: Any) -> Any:
        return await asyncio.to_thread(tool, *args, **kwargs)

    vars(run)["__wrapped__"] = tool  # for its signature
    return run


class BaseSandbox(ABC):
    @property
    @abstractmethod
    def id(self) -> str: ...
    @abstractmethod
    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse: ...
    @abstractmethod
    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]: ...
    @abstractmethod
    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]: ...

    def ls(self, path: str) -> LsResult:
        ran = self.execute(f"find {quote(path)} -mindepth 1 -maxdepth 1")
        return LsResult(ran.output) if ran.exit_code else LsResult(entries=[{"path": p} for p in ran.output.split()])

    def read(self, file_path: str, offset: int = 0, limit: int = 2000) -> ReadResult:
        ran = self.execute(f"sed -n {offset + 1},{offset + limit}p {quote(file_path)}")
        return ReadResult(ran.output) if ran.exit_code else ReadResult(file_data={"content": ran.output})

    def write(self, file_path: str, content: str) -> PathResult:
        ran = self.execute(f"mkdir -p {quote(posixpath.dirname(file_path))}")
        error = ran.output if ran.exit_code else self.upload_files([(file_path, content.encode())])[0].error
        return PathResult(error) if error else PathResult(path=file_path)

    def edit(self, file_path: str, old_string: str, new_string: str, replace_all: bool = False) -> PathResult:
        script = f"s/{old_string}/{new_string}/{'g' if replace_all else ''}"
        ran = self.execute(f"sed -i {quote(script)} {quote(file_path)}")
        return PathResult(ran.output) if ran.exit_code else PathResult(path=file_path)

    def delete(self, file_path: str) -> PathResult:
        ran = self.execute(f"rm -r {quote(file_path)}")
        return PathResult(ran.output) if ran.exit_code else PathResult(path=file_path)

    def grep(
        self, pattern: str, path: str | None = None, glob: str | None = None, *, max_count: int | None = None
    ) -> SearchResult:
        ran = self.execute(f"grep -rsHnF --include={quote(glob or '*')} -e {quote(pattern)} {quote(path or '.')}")
        found = [line.split(":", 2) for line in ran.output.splitlines()[:max_count]]
        return SearchResult(matches=[{"path": file, "line": int(line), "text": text} for file, line, text in found])

    def glob(self, pattern: str, path: str | None = None) -> SearchResult:
        ran = self.execute(f"cd {quote(path or '/')} && realpath -qe {pattern.lstrip('/')}")
        return SearchResult(matches=[{"path": match} for match in ran.output.split()])

    als, aread, awrite, aedit, adelete, agrep, aglob = map(_twin, (ls, read, write, edit, delete, grep, glob))
