"""A stand-in for the part of Airflow's sandbox contract that the backend uses."""

import json
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

OWNER_TAG = "airflow_owner"
HOLDER_TAG = "airflow_holder"
EXPIRES_AT_TAG = "airflow_expires_at"
NETWORK_TAG = "airflow_network"
WORKDIR_TAG = "airflow_workdir"


class SandboxError(Exception):
    pass


class SandboxTerminalError(SandboxError):
    pass


@dataclass
class SandboxFileTooLargeError(SandboxError):
    path: str
    size_bytes: int
    max_bytes: int


@dataclass(frozen=True)
class SandboxSpec:
    env: Mapping[str, str] | None = None
    block_network: bool = True
    allow_egress_to: Sequence[str] | None = None
    allow_egress_to_cidrs: Sequence[str] | None = None
    owner: str | None = None


@dataclass(frozen=True)
class SandboxExecResult:
    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool = False
    stdout_truncated: bool = False
    stderr_truncated: bool = False
    sandbox_terminated: bool = False
    applied_timeout: float | None = None


@dataclass(frozen=True)
class AttachedSandbox:
    remaining_lifetime: float | None
    network: SandboxSpec | None
    workdir: str | None


def encode_network_policy(spec: SandboxSpec) -> str:
    lists = {key: list(getattr(spec, key) or ()) for key in ("allow_egress_to", "allow_egress_to_cidrs")}
    return json.dumps({**lists, "block_network": spec.block_network}, separators=(",", ":"))


class AttachableSandboxBackend(ABC):
    name: ClassVar[str]

    @abstractmethod
    def create(self, *, spec: SandboxSpec | None = None) -> str: ...
    @abstractmethod
    def run_command(
        self, sandbox: str, command: str, *, timeout: float, max_output_bytes: int
    ) -> SandboxExecResult: ...
    @abstractmethod
    def destroy(self, sandbox: str) -> None: ...
    @abstractmethod
    def read_tags(self, sandbox: str) -> Mapping[str, str]: ...
    @abstractmethod
    def write_tags(self, sandbox: str, tags: Mapping[str, str]) -> None: ...

    def attach(self, sandbox: str, *, owner: str, holder: str) -> AttachedSandbox:
        tags = self.read_tags(sandbox)
        if tags.get(OWNER_TAG) != owner or tags.get(HOLDER_TAG, holder) != holder:
            raise SandboxTerminalError("another's")
        self.write_tags(sandbox, {**tags, HOLDER_TAG: holder})
        network = SandboxSpec(**json.loads(tags[NETWORK_TAG]))
        return AttachedSandbox(int(tags[EXPIRES_AT_TAG]) - time.time(), network, tags[WORKDIR_TAG])

    def release(self, sandbox: str, *, holder: str) -> None:
        self.write_tags(sandbox, dict(self.read_tags(sandbox).items() - {(HOLDER_TAG, holder)}))
