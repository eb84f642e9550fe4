"""A result as a shell would report it, for frameworks that know only an exit code and text."""

import signal

from .models import Result

_EXIT_CODES = {"timed_out": 124, "cpu_exceeded": 124, "start_failed": 127, "oom_killed": 137}


def exit_code(result: Result) -> int:
    """The code that `sandboxctl exec` exits with. It is 0 only for a command that exited with 0."""
    if result.outcome == "exited" and result.exit_code is not None:
        return result.exit_code
    number = signal.Signals.__members__.get(result.signal or "")
    return _EXIT_CODES.get(result.outcome, 125 if number is None else 128 + number)


def with_cause(text: str, result: Result) -> str:
    """Add a line on why the command ended, unless it simply exited."""
    if result.outcome == "exited":
        return text
    gap = "\n" if text and not text.endswith("\n") else ""
    return f"{text}{gap}sandboxd: {result.message or result.outcome}\n"
