"""Finds room for what deepagents sets aside: long results, history and binary content.

It writes those in folders of the root, which is read-only without a disk. So a backend keeps them under a prefix that
the sandbox can write in, and deepagents and the model go on using the names that they know.
"""

import asyncio
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

from deepagents.backends.sandbox import BaseSandbox

Backend = TypeVar("Backend", bound=type[BaseSandbox])

# Only a digest under /blobs is deepagents' own: an image may well have a folder of that name.
_OWN_PATH = re.compile(r"(/large_tool_results|/conversation_history|/blobs(?=/[0-9a-f]{64}$))(/|$)")
# The folders that the model is told of, where a path begins.
_MENTION = re.compile(r"(?<![\w./-])/(large_tool_results|conversation_history)(?![\w.-])")
# Prints the first prefix under which the folder can be written in. The root comes first, and prints nothing.
_FIND_PREFIX = """
for prefix in "" /tmp/deepagents "$HOME/.deepagents" "$PWD/.deepagents"; do
  unsaid=$(mkdir -p "$prefix{folder}" 2>&1) && test -w "$prefix{folder}" && printf %s "$prefix" && break
done"""
_FILE_TOOLS = ("ls", "read", "write", "edit", "delete", "grep", "glob")


def folder_of(path: str) -> str | None:
    """Which of deepagents' folders a path is in, if any."""
    match = _OWN_PATH.match(path)
    return match[1] if match else None


def prefix_of(backend: BaseSandbox, path: str) -> str:
    """What goes before a path to make it real, which for most is nothing. It makes the folder if need be."""
    folder = folder_of(path)
    if folder is None:
        return ""
    found = backend.execute(_FIND_PREFIX.format(folder=folder))
    return found.output if found.exit_code == 0 else ""


def directions(backend: BaseSandbox, command: str, output: str) -> str:
    """A command is never rewritten. One that looked for such a folder in vain gets a line that says where it is."""
    mention = _MENTION.search(command)
    if not mention or "No such file or directory" not in output or not _MENTION.search(output):
        return ""
    prefix = prefix_of(backend, mention[0])
    return prefix and f"\nsandboxd: in a command, {mention[0]} is {prefix}{mention[0]}\n"


def _redirect(tool: str, call: inspect.BoundArguments) -> str:
    """Point a tool's call at the real path, and return the prefix that this took."""
    call.apply_defaults()
    key = "file_path" if "file_path" in call.arguments else "path"
    path = call.arguments[key] or "/"
    # A search from the root may name the folder in its pattern.
    pattern = call.arguments.get("pattern" if tool == "glob" else "glob") or ""
    prefix = prefix_of(call.args[0], "/" + pattern.lstrip("/") if path == "/" else path)
    if prefix:
        call.arguments[key] = prefix + path
    return prefix


def _without_prefix(result: Any, prefix: str) -> Any:
    if not prefix:
        return result
    if getattr(result, "path", None):
        result.path = result.path.removeprefix(prefix)
    for item in getattr(result, "entries", None) or getattr(result, "matches", None) or ():
        item["path"] = item["path"].removeprefix(prefix)
    return result


def _redirected(tool: str, inherited: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(inherited)

    def run(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        prefix = _redirect(tool, call)
        return _without_prefix(inherited(*call.args, **call.kwargs), prefix)

    async def run_async(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        prefix = await asyncio.to_thread(_redirect, tool, call)
        return _without_prefix(await inherited(*call.args, **call.kwargs), prefix)

    return functools.wraps(inherited)(run_async if inspect.iscoroutinefunction(inherited) else run)


def redirect_file_tools(backend: Backend) -> Backend:
    """Make a class's file tools follow the prefix. They keep their signatures, which differ between releases."""
    for tool in _FILE_TOOLS:
        for name in (tool, f"a{tool}"):
            if hasattr(backend, name):
                setattr(backend, name, _redirected(tool, getattr(backend, name)))
    return backend
