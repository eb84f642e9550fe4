"""What requests take. The keys are the API's own, and the daemon refuses an unknown one by name."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import IO, Any, Literal, TypedDict

#: A path in a sandbox. A relative one starts at the working directory.
Path = str | PathLike[str]
#: A shell script, or a program and its arguments.
Command = str | Sequence[Path]
#: Text is written as UTF-8, and a binary file is streamed from its current position.
Content = str | bytes | IO[bytes]


class Limits(TypedDict, total=False):
    memory_bytes: int
    cpus: float
    pids: int
    workspace_bytes: int
    tmp_bytes: int
    disk_bytes: int


class Network(TypedDict, total=False):
    mode: Literal["none", "allowlist", "open"]
    allow: Sequence[str]
    locked: bool


class Spec(TypedDict, total=False):
    """Asks for a sandbox. An empty one is locked down."""

    name: str
    profile: str
    image: str
    env: Mapping[str, str]
    workdir: Path
    labels: Mapping[str, str]
    owner: str | None
    limits: Limits
    network: Network
    ttl_seconds: float
    idle_seconds: float
    snapshot: str
    expect_policy: str
    user: Literal["sandbox", "root"]
    debug: bool
    #: A template to start from, in place of `image`.
    template: str
    #: A template to start from if it exists, and to save to when the sandbox ends.
    persist: str
    #: How long to wait for room under the quotas. The client's timeout does not cut that short.
    wait_seconds: float


class Patch(TypedDict, total=False):
    labels: Mapping[str, str]
    ttl_seconds: float
    network: Network


class CellOptions(TypedDict, total=False):
    timeout_seconds: float | None
    cpu_seconds: float | None
    max_output_bytes: int


class KernelOptions(CellOptions, total=False):
    #: Which of the sandbox's kernels runs the cell. A new name starts a new one.
    kernel: str | None


class CommandOptions(CellOptions, total=False):
    stdin: str | bytes
    env: Mapping[str, str]
    cwd: Path
    keep: Literal["head", "tail", "ends"]
    merge_stderr: bool
    #: In a root sandbox, any user of the image: a name or a uid, and optionally :GROUP.
    user: str | None


class RunOptions(CommandOptions, total=False):
    sandbox: Spec
    files: Mapping[str, str | bytes]
    collect: Sequence[str]


class ProcessOptions(CommandOptions, total=False):
    tether: bool
    tty: bool
    rows: int
    cols: int


class JobOptions(TypedDict, total=False):
    name: str
    module: str
    args: Sequence[Path]
    input: Any
    after: Sequence[str]
    labels: Mapping[str, str]
