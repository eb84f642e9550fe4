"""What replies hold, under the API's names. States and outcomes are strings, since later releases add values."""

from base64 import b64decode
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .options import Limits, Network


@dataclass(frozen=True)
class Cleanup:
    """What has been confirmed about a sandbox's removal."""

    status: str
    processes_ended: bool
    container_removed: bool
    reason: str
    #: Only with `persist`: "succeeded", "pending" or "failed". After "failed", `reason` says why.
    saved: str = ""
    #: Under `reuse: owner`, the container was emptied, checked and kept. That is a success, though it is not removed.
    scrubbed: bool = False


@dataclass(frozen=True)
class Usage:
    wall_seconds: float
    cpu_seconds: float
    peak_memory_bytes: int


@dataclass(frozen=True)
class Artifact:
    """A file that a run collected, or in `skipped` the reason that it did not."""

    path: str
    size: int
    skipped: str
    content_base64: str | None = field(repr=False)

    @property
    def content(self) -> bytes | None:
        return None if self.content_base64 is None else b64decode(self.content_base64)


@dataclass(frozen=True)
class Result:
    """How a command ended and what it wrote. Only a run sets the last three fields."""

    outcome: str
    exit_code: int | None
    signal: str | None
    message: str
    stdout: str
    stdout_base64: str = field(repr=False)
    stdout_bytes: int
    stdout_truncated: bool
    stderr: str
    stderr_base64: str = field(repr=False)
    stderr_bytes: int
    stderr_truncated: bool
    usage: Usage
    limits_hit: list[str]
    denied_egress: list[str]
    sandbox_id: str
    sandbox_alive: bool
    policy_hash: str
    cleanup: Cleanup | None
    artifacts: list[Artifact]

    @property
    def ok(self) -> bool:
        """Whether it exited by itself, with 0."""
        return self.outcome == "exited" and self.exit_code == 0

    @property
    def raw_stdout(self) -> bytes:
        """The kept bytes exactly."""
        return b64decode(self.stdout_base64) or self.stdout.encode()

    @property
    def raw_stderr(self) -> bytes:
        """The kept bytes exactly."""
        return b64decode(self.stderr_base64) or self.stderr.encode()


@dataclass(frozen=True)
class Output:
    """A piece of a stream. A character that is split between pieces is in the `text` of the later one."""

    stream: str
    data: bytes
    text: str
    offset: int | None


@dataclass(frozen=True)
class Process:
    id: str
    state: str
    tty: bool
    started_at: datetime
    limits_hit: list[str]
    result: Result | None


@dataclass(frozen=True)
class CellResult:
    """What a cell printed and how it ended. Only a kernel sets `outputs` and the later fields, but for `cleanup`."""

    result: list[str]
    error: str | None
    stderr: str
    truncated: bool
    outcome: str
    exit_code: int | None
    signal: str | None
    denied_egress: list[str]
    outputs: list[dict[str, Any]]
    execution_count: int
    kernel_restarted: bool
    #: Only for a one-off cell whose sandbox has `persist`.
    cleanup: Cleanup | None = None
    #: For each display id, its places in `outputs`. A later cell may update them.
    displays: dict[str, list[int]] = field(default_factory=dict)
    #: The latest `update_display_data` for each display of an earlier cell.
    display_updates: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True)
class Kernel:
    """One of a sandbox's kernels. It is `busy` while a cell runs or waits in it."""

    name: str
    busy: bool
    execution_count: int
    created_at: datetime


@dataclass(frozen=True)
class SandboxUsage:
    cpu_seconds: float
    memory_bytes: int
    pids: int
    #: What it has added to its image, as last measured. 0 without a disk.
    disk_bytes: int = 0


@dataclass(frozen=True)
class SandboxInfo:
    """A sandbox, live or ended."""

    id: str
    name: str
    state: str
    uid: int
    tenant: str
    profile: str
    image: str
    container_id: str
    labels: dict[str, str]
    workdir: str
    limits: Limits
    network: Network
    policy_hash: str
    created_at: datetime
    expires_at: datetime
    claimant: str
    usage: SandboxUsage | None
    end_reason: str
    cleanup: Cleanup | None
    paused: bool = False
    #: The template that it started from.
    template: str = ""
    #: The template that it is saved to when it ends.
    persist: str = ""
    #: The name of the key that it belongs to, if it is no account's.
    key: str = ""
    #: More about its end, such as that its pod was evicted.
    end_detail: str = ""


@dataclass(frozen=True)
class Check:
    name: str
    expected: str
    observed: str
    passed: bool
    #: Nothing showed it. It passes only because the cluster's operator takes it on trust.
    unverified: bool = False
    #: What an admin can do about a failure, if that is known.
    fix: str = ""


@dataclass(frozen=True)
class Attestation:
    passed: bool
    policy_hash: str
    policy: dict[str, Any]
    checks: list[Check]

    @property
    def runtime(self) -> str:
        """The runtime that the policy names, such as "runsc" for gVisor. It is empty for the engine's default."""
        return str(self.policy.get("runtime", ""))


@dataclass(frozen=True)
class Entry:
    """A path itself: a symbolic link is not followed."""

    name: str
    path: str
    type: str
    size: int
    mode: str
    modified_at: datetime
    target: str


@dataclass(frozen=True)
class Change:
    """What has happened to an absolute path. After the type "overflow", list the directory again."""

    type: str
    path: str


@dataclass(frozen=True)
class Unpacked:
    entries: int
    skipped: list[str]


@dataclass(frozen=True)
class Snapshot:
    pointer: str
    digest: str
    size_bytes: int
    created_at: datetime
    skipped: list[str]
    user: str
    tenant: str


@dataclass(frozen=True)
class Template:
    """A sandbox's whole filesystem under a name. `id` is new with each save."""

    name: str
    id: str
    image: str
    profile: str
    size_bytes: int
    created_at: datetime
    user: str
    tenant: str


@dataclass(frozen=True)
class Pull:
    image: str
    state: str
    layers: int
    layers_done: int
    downloaded_bytes: int
    total_bytes: int
    created_at: datetime


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    kind: str
    state: str
    reason: str
    uid: int
    tenant: str
    labels: dict[str, str]
    waiting_on: list[str]
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    sandbox_id: str
    result: Result | None
    #: The name of the key that it belongs to, if it is no account's.
    key: str = ""


@dataclass(frozen=True)
class Drain:
    """Whether the daemon refuses new sandboxes and jobs, and how many remain."""

    draining: bool
    sandboxes: int
    jobs: int


@dataclass(frozen=True)
class Event:
    seq: int
    time: datetime
    type: str
    uid: int
    tenant: str
    sandbox_id: str
    data: dict[str, Any]
    #: The name of the key that it belongs to, if it is no account's.
    key: str = ""


@dataclass(frozen=True)
class Preview:
    """Lets anybody who has its `url` reach a port of a sandbox."""

    id: str
    port: int
    url: str
    expires_at: datetime
