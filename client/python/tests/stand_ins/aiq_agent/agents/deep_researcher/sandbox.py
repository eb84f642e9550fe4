"""A stand-in for AI-Q's provider contract: lazy creation, one call at a time, and teardown from another thread."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from deepagents.backends.sandbox import BaseSandbox

PROVIDERS: dict[str, type] = {}
register_sandbox_provider = PROVIDERS.__setitem__


class SandboxTerminatedError(RuntimeError):
    pass


@dataclass(frozen=True)
class SandboxCapabilities:
    supports_network_policy: bool = False
    supports_network_allowlist: bool = False
    supports_filesystem_policy: bool = False
    supports_process_policy: bool = False
    supports_resource_limits: bool = False
    supports_artifact_download: bool = False
    supports_cleanup: bool = False
    supports_terminate: bool = False


@dataclass(frozen=True)
class NetworkPolicy:
    mode: str = "blocked"
    allow: Sequence[str] = ()


@dataclass(frozen=True)
class ResourceLimits:
    cpu: float | None = None
    memory_mb: int | None = None


@dataclass(frozen=True)
class ArtifactCaptureConfig:
    max_file_bytes: int = 50_000_000


@dataclass(frozen=True)
class SandboxConfig:
    workdir: str = "/workspace"
    timeout: int = 1200
    network: NetworkPolicy = NetworkPolicy()
    resources: ResourceLimits = ResourceLimits()
    artifact_capture: ArtifactCaptureConfig = ArtifactCaptureConfig()


class SandboxProvider(BaseSandbox):
    provider_name: str

    def __init__(self, config: SandboxConfig, job_id: str) -> None:
        self.config, self.job_id, self.sandbox_name = config, job_id, job_id
        self.artifact_dir = f"{config.workdir}/{job_id}/aiq-artifacts"
        self.events: list[dict[str, object]] = []
        self.cleanup_failure_reason_codes: list[str] = []
        self._lock = threading.RLock()
        self._session: Any = None
        self._terminated = False

    @property
    def id(self) -> str:
        return self.sandbox_name

    @abstractmethod
    def _create_session(self) -> Any: ...
    @property
    @abstractmethod
    def capabilities(self) -> SandboxCapabilities: ...
    @abstractmethod
    def is_recoverable_error(self, exc: Exception) -> bool: ...

    def _emit_event(self, event: dict[str, object]) -> None:
        self.events.append(event)

    def _record_cleanup_failure(self, reason_code: str) -> None:
        self.cleanup_failure_reason_codes.append(reason_code)

    def _discard(self, session: Any) -> None:
        try:
            if session:
                session.close()
        except Exception:
            self._record_cleanup_failure("session_close_failed")

    def _terminate_session(self, session: Any) -> None:
        self._discard(session)

    def close(self) -> None:
        session, self._session = self._session, None
        self._discard(session)

    def terminate(self) -> None:
        self._terminated, session, self._session = True, self._session, None
        self._terminate_session(session)

    def _use(self, act: Callable[[Any], Any], retry: bool) -> Any:
        with self._lock:
            if not self._session and not self._terminated:
                self._session = self._create_session()
            if self._terminated:
                self.close()
                raise SandboxTerminatedError
            try:
                return act(self._session)
            except Exception as error:
                if not (retry and self.is_recoverable_error(error)):
                    raise
            self.close()
            return self._use(act, retry=False)

    def execute(self, command: str, *, timeout: int | None = None) -> Any:
        return self._use(lambda session: session.execute(command, timeout=timeout), retry=False)

    def upload_files(self, files: list[tuple[str, bytes]]) -> Any:
        return self._use(lambda session: session.upload_files(files), retry=True)

    def download_files(self, paths: list[str]) -> Any:
        return self._use(lambda session: session.download_files(paths), retry=True)
