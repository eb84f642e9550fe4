"""Tests a saved codebase in a clean room."""

from typing import Unpack

from ._client import Client
from ._shell import exit_code, with_cause
from .errors import NotFoundError, RequestError
from .options import Command, Spec


class CodebaseExecutor:
    """Restores a snapshot into a new sandbox for each run, so that no run sees what another did."""

    def __init__(
        self,
        client: Client | None = None,
        *,
        timeout_seconds: float = 600,
        max_output_bytes: int = 1 << 20,
        **spec: Unpack[Spec],
    ) -> None:
        self._client = client or Client()
        self._timeout_seconds = timeout_seconds
        self._max_output_bytes = max_output_bytes
        self._spec = spec

    def run(self, pointer: str, command: Command) -> tuple[bool, str]:
        """Return whether the command exited with 0, and its output followed by its exit code.

        A pointer or a command that cannot be used gives False and the reason. A fault of the daemon
        or of its configuration raises, since that says nothing about the code.
        """
        if not pointer:  # to the daemon it would mean an empty workspace, in which a command may well pass
            return False, "the snapshot's pointer is empty"
        spec = self._spec.copy()
        spec["snapshot"] = pointer
        try:
            result = self._client.run(
                command,
                sandbox=spec,
                timeout_seconds=self._timeout_seconds,
                max_output_bytes=self._max_output_bytes,
                keep="ends",
                merge_stderr=True,
            )
        except (RequestError, NotFoundError) as error:
            if error.code in ("forbidden", "unenforceable", "not_found"):
                raise
            return False, str(error)
        output = with_cause(result.stdout, result).removesuffix("\n")
        cut = f"sandboxd: the middle of {result.stdout_bytes} bytes was dropped" if result.stdout_truncated else ""
        return result.ok, "\n".join(filter(None, [output, cut, f"exit code: {exit_code(result)}"]))

    def close(self) -> None:
        """For callers that close their executors. This one holds nothing between runs, and still works after."""
