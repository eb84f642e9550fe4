"""A backend for the `SandboxToolset` of Airflow's common AI provider."""

import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from ipaddress import IPv4Network
from typing import IO, Unpack

from airflow.providers.common.ai.sandbox import base

from . import errors
from ._client import Client
from ._sandbox import Sandbox
from ._shell import exit_code, with_cause
from .options import Network, Spec

_MAX_OUTPUT_BYTES = 32 << 20
_SET_BY_AIRFLOW = frozenset({"name", "network", "owner"})


@contextmanager
def _translated(*fatal: type[errors.SandboxdError]) -> Iterator[None]:
    """Fail the task where the model can change nothing, and let it try again otherwise."""
    terminal: tuple[type[Exception], ...] = (errors.TerminalError, errors.NotFoundError, *fatal)
    try:
        yield
    except errors.SandboxdError as error:
        raise (base.SandboxTerminalError if isinstance(error, terminal) else base.SandboxError)(str(error)) from error


@contextmanager
def _reading(path: str, max_bytes: int) -> Iterator[None]:
    with _translated():
        try:
            yield
        except errors.TooLargeError as error:
            raise base.SandboxFileTooLargeError(path, error.size_bytes, max_bytes) from error


def _network(spec: base.SandboxSpec) -> Network:
    hosts, cidrs = spec.allow_egress_to or (), spec.allow_egress_to_cidrs or ()
    if isinstance(hosts, str) or isinstance(cidrs, str):
        raise base.SandboxTerminalError("allow_egress_to and allow_egress_to_cidrs take lists, not strings")
    try:
        allow = [f"{host}:443" for host in hosts] + [str(IPv4Network(cidr)) for cidr in cidrs]
    except ValueError as error:
        raise base.SandboxTerminalError(f"allow_egress_to_cidrs takes IPv4 ranges: {error}") from error
    if not spec.block_network:
        return {"mode": "open", "allow": allow, "locked": True}
    return {"mode": "allowlist", "allow": allow, "locked": True} if allow else {"mode": "none", "locked": True}


class SandboxdBackend(base.AttachableSandboxBackend):
    """Its sandboxes outlive the task that made them, until they are destroyed or `ttl_seconds` is up."""

    name = "sandboxd"

    def __init__(self, client: Client | None = None, **spec: Unpack[Spec]) -> None:
        """`spec` gives what Airflow's own does not: the profile, image, limits, user and lifetime. Nothing connects."""
        if taken := _SET_BY_AIRFLOW.intersection(spec):
            raise ValueError(f"{', '.join(sorted(taken))}: set for each sandbox, from Airflow's SandboxSpec")
        self._client = client or Client()
        self._spec = spec

    def _sandbox(self, handle: str) -> Sandbox:
        return Sandbox.attach(handle, self._client, live=False)

    def create(self, *, spec: base.SandboxSpec | None = None) -> str:
        spec = spec or base.SandboxSpec()
        own = self._spec.copy()
        own["name"] = name = f"airflow-sandbox-{uuid.uuid4().hex[:12]}"
        own["env"] = {**own.get("env", {}), **(spec.env or {})}
        own["network"], own["owner"] = _network(spec), spec.owner
        with _translated(errors.RequestError):
            try:
                sandbox = Sandbox(self._client, **own).create()
                made = sandbox.info()
                tags = {
                    base.NETWORK_TAG: base.encode_network_policy(spec),
                    base.EXPIRES_AT_TAG: str(int(made.expires_at.timestamp())),
                    base.WORKDIR_TAG: made.workdir,
                }
                sandbox.update(labels=made.labels | tags | ({base.OWNER_TAG: spec.owner} if spec.owner else {}))
            except BaseException:
                with suppress(errors.SandboxdError):  # by name, since the reply with the id may be what was lost
                    self._sandbox(name).destroy()
                raise
        return sandbox.id

    def destroy(self, sandbox: str) -> None:
        with _translated(), suppress(errors.NotFoundError):
            cleanup = self._sandbox(sandbox).destroy()
            if cleanup.status == "failed":
                raise base.SandboxError(f"{sandbox} is not removed yet, and sandboxd keeps trying: {cleanup.reason}")

    def run_command(
        self, sandbox: str, command: str, *, timeout: float, max_output_bytes: int
    ) -> base.SandboxExecResult:
        with _translated():
            result = self._sandbox(sandbox).exec(
                command, timeout_seconds=timeout, max_output_bytes=min(max_output_bytes, _MAX_OUTPUT_BYTES), keep="tail"
            )
        timed_out = result.outcome == "timed_out"
        return base.SandboxExecResult(
            exit_code=-1 if timed_out else exit_code(result),
            stdout=result.stdout,
            stderr=result.stderr if timed_out else with_cause(result.stderr, result),
            timed_out=timed_out,
            stdout_truncated=result.stdout_truncated,
            stderr_truncated=result.stderr_truncated,
            sandbox_terminated=not result.sandbox_alive,
        )

    def read_file(self, sandbox: str, path: str, *, max_bytes: int) -> bytes:
        with _reading(path, max_bytes):
            return self._sandbox(sandbox).read_file(path, max_bytes=max_bytes)

    def write_file(self, sandbox: str, path: str, content: bytes) -> None:
        with _translated():
            self._sandbox(sandbox).write_file(path, content)

    def list_directory(self, sandbox: str, path: str) -> list[tuple[str, bool]]:
        with _translated():
            return [(entry.name, entry.type == "directory") for entry in self._sandbox(sandbox).list_dir(path)]

    def export_file(self, sandbox: str, path: str, dest: IO[bytes], *, max_bytes: int) -> int:
        source, copied = self._sandbox(sandbox), 0
        deadline = time.monotonic() + max(120, max_bytes / (1 << 20))
        changed = base.SandboxError(f"{path!r} changed while it was being exported")
        with _reading(path, max_bytes), closing(source.stream_file(path, max_bytes=max_bytes)) as pieces:
            try:
                for piece in pieces:
                    if time.monotonic() > deadline:
                        raise base.SandboxError(f"exporting {path!r} took too long")
                    dest.write(piece)
                    copied += len(piece)
            except errors.ConnectionLostError as error:
                self.read_tags(sandbox)  # terminal, unless only the file is at fault
                raise changed from error
            # It has grown if it no longer fits in what was copied. Unlike stat, this follows links.
            try:
                with closing(source.stream_file(path, max_bytes=copied)) as again:
                    next(again, None)
            except errors.TooLargeError as error:
                raise changed from error
        return copied

    def read_tags(self, sandbox: str) -> Mapping[str, str]:
        with _translated():
            info = self._sandbox(sandbox).info()
        if info.end_reason:
            raise base.SandboxTerminalError(f"{sandbox} has ended: {info.end_reason}")
        return info.labels

    def write_tags(self, sandbox: str, tags: Mapping[str, str]) -> None:
        with _translated():
            self._sandbox(sandbox).update(labels=tags)

    def attach(self, sandbox: str, *, owner: str, holder: str) -> base.AttachedSandbox:
        """Take the daemon's claim first, so that of two tasks that attach at once only one can win."""
        with _translated(errors.RequestError):
            self._sandbox(sandbox).claim(owner, holder)
        try:
            return super().attach(sandbox, owner=owner, holder=holder)
        except base.SandboxError:
            with suppress(errors.SandboxdError):
                self._sandbox(sandbox).release(holder)
            raise

    def release(self, sandbox: str, *, holder: str) -> None:
        super().release(sandbox, holder=holder)
        with _translated():
            self._sandbox(sandbox).release(holder)
