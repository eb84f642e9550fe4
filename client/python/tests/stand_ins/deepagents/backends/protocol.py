"""A stand-in for deepagents' replies."""

from dataclasses import dataclass
from typing import Any


@dataclass
class ExecuteResponse:
    output: str
    exit_code: int | None = None
    truncated: bool = False


@dataclass
class FileUploadResponse:
    path: str
    error: str | None = None


@dataclass
class FileDownloadResponse:
    path: str
    content: bytes | None = None
    error: str | None = None


@dataclass
class LsResult:
    error: str | None = None
    entries: list[dict[str, Any]] | None = None


@dataclass
class ReadResult:
    error: str | None = None
    file_data: dict[str, str] | None = None


@dataclass
class PathResult:
    """What the results of write, edit and delete share."""

    error: str | None = None
    path: str | None = None


@dataclass
class SearchResult:
    """What the results of grep and glob share."""

    error: str | None = None
    matches: list[dict[str, Any]] | None = None
