"""A sandbox provider for NVIDIA AI-Q, which finds it by its entry point as `sandboxd`."""

import posixpath
import time
from contextlib import closing
from typing import ClassVar

from aiq_agent.agents.deep_researcher.sandbox import SandboxCapabilities, SandboxProvider
from deepagents.backends.protocol import FileDownloadResponse
from deepagents.backends.sandbox import BaseSandbox

from ._client import Client
from ._sandbox import Sandbox
from ._set_aside import folder_of, redirect_file_tools
from .deepagents import SandboxdSandbox
from .errors import NotFoundError, SandboxGoneError, TerminalError
from .models import Attestation
from .options import Network, Spec

_CLEANUP_SECONDS = 30


class _Session(SandboxdSandbox):
    """A job's sandbox. It only attaches, so that a call which races with `close` cannot make another."""

    def __init__(self, client: Client, tethered: Sandbox, artifact_dir: str, max_file_bytes: int) -> None:
        super().__init__(client, attach=tethered.id, timeout_seconds=0)
        self._tethered = tethered
        self._artifact_dir = posixpath.normpath(artifact_dir)
        self._max_file_bytes = max_file_bytes

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._artifact(path) for path in paths]

    def _artifact(self, path: str) -> FileDownloadResponse:
        # deepagents downloads the history to add to it, and would replace one that it could not read.
        top = folder_of(path) or self._artifact_dir
        if not posixpath.normpath(path).startswith(f"{top}/"):
            return FileDownloadResponse(path=path, error="invalid_path")
        response = self._download(self.sandbox, path, self._max_file_bytes, top)
        if response.error != "invalid_path":
            return response
        # The name lies inside. If it can be opened without the bound, a link leads out.
        if self._download(self.sandbox, path, max_bytes=0).error == "invalid_path":
            return response
        return FileDownloadResponse(path=path, error="symlink_rejected")

    def close(self) -> None:
        """Raise unless the removal is confirmed, which is how AI-Q learns that a cleanup failed."""
        deadline = time.monotonic() + _CLEANUP_SECONDS
        with closing(self._tethered):
            cleanup = self._tethered.destroy()
            while cleanup.status == "pending" and time.monotonic() < deadline:
                cleanup = self._tethered.destroy()  # each waits a while for Docker
        if cleanup.status != "succeeded":
            raise RuntimeError(f"the removal of {self.id} is {cleanup.status}: {cleanup.reason}")


@redirect_file_tools
class SandboxdProvider(SandboxProvider):
    """One attested, tethered sandbox for each job. For a profile, an image or root, subclass it and set `spec`."""

    provider_name = "sandboxd"
    client: ClassVar[Client] = Client()
    spec: ClassVar[Spec] = {}
    physical_sandbox_name: str | None = None

    @property
    def capabilities(self) -> SandboxCapabilities:
        return SandboxCapabilities(
            supports_network_policy=True,
            supports_network_allowlist=True,
            supports_filesystem_policy=True,
            supports_process_policy=True,
            supports_resource_limits=True,
            supports_artifact_download=True,
            supports_cleanup=True,
            supports_terminate=True,
        )

    def is_recoverable_error(self, exc: Exception) -> bool:
        return isinstance(exc, SandboxGoneError | NotFoundError)

    def _network(self) -> Network:
        asked = self.config.network
        if asked.mode == "allowlist":
            return {"mode": "allowlist", "allow": list(asked.allow), "locked": True}
        return {"mode": "open" if asked.mode == "open" else "none", "locked": True}

    def _job_spec(self) -> Spec:
        spec, resources = self.spec.copy(), self.config.resources
        spec["labels"] = {**spec.get("labels", {}), "aiq": "deep-research", "aiq-job-id": self.job_id}
        spec["network"] = self._network()
        spec["workdir"] = self.config.workdir
        spec["ttl_seconds"] = self.config.timeout
        spec["limits"] = limits = spec.get("limits", {}).copy()
        if resources.cpu is not None:
            limits["cpus"] = resources.cpu
        if resources.memory_mb is not None:
            limits["memory_bytes"] = resources.memory_mb << 20
        return spec

    def _create_session(self) -> BaseSandbox:
        sandbox = Sandbox(self.client, **self._job_spec())
        try:
            self.physical_sandbox_name = sandbox.open().id
            attestation = sandbox.attestation()
            if not attestation.passed:
                raise TerminalError(f"{sandbox.id} does not match its policy", "attestation_failed")
        except BaseException as error:
            sandbox.close()
            if isinstance(error, TerminalError) and error.code == "attestation_failed":
                self._announce(None)
                raise RuntimeError(str(error)) from error
            raise
        self._announce(attestation)
        return _Session(self.client, sandbox, self.artifact_dir, self.config.artifact_capture.max_file_bytes)

    def _announce(self, passed: Attestation | None) -> None:
        policy = passed.policy if passed else {}
        # In AI-Q's terms, only path rules that cannot be skipped are strict.
        strict = policy.get("filesystem", {}).get("landlock") == "hard_requirement"
        data = {
            "provider": self.provider_name,
            "sandbox": self.physical_sandbox_name if passed else self.sandbox_name,
            "phase": "running" if passed else "gone",
            "policy_version": policy.get("version", 0),
            "policy_hash": passed.policy_hash if passed else None,
            "policy_source": "sandbox" if passed else None,
            "assurance": "strict" if strict else "reduced",
            "reason_code": None if passed else "attestation_failed",
            "status": "succeeded" if passed else "failed",
        }
        self._emit_event({"type": "sandbox.attestation", "data": data})

    def _terminate_session(self, session: BaseSandbox | None) -> None:
        super()._terminate_session(session)
        if session is not None:
            return
        # A call may be making the sandbox, and will end it. The cleanup's result is not known before then.
        if self._lock.acquire(timeout=_CLEANUP_SECONDS):
            self._lock.release()
        else:
            self._record_cleanup_failure("cleanup_timeout")
