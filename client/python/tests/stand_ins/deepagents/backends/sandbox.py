"""A stand-in for deepagents' base class: the four members that its file tools are built on."""

from abc import ABC, abstractmethod

from .protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse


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
