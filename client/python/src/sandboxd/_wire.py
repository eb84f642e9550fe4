"""Values to requests, and replies to values. Nothing here touches a socket."""

import codecs
import dataclasses
import json
import os
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from datetime import datetime
from types import UnionType
from typing import Any, Generic, TypeVar, get_args, get_origin
from urllib.parse import quote

from .errors import ConnectionLostError, NotFoundError, SandboxGoneError, from_problem
from .models import CellResult, Output, Result
from .options import Command, Content

T = TypeVar("T")
Ending = TypeVar("Ending", Result, CellResult)


@dataclasses.dataclass(frozen=True)
class Request:
    """Values of None in `query` and `body` are left out."""

    method: str
    path: str
    query: Mapping[str, object] = dataclasses.field(default_factory=dict)
    body: Mapping[str, object] | None = None
    upload: Content = b""
    #: The reply waits for a workload or in a queue, so the client's timeout does not apply.
    patient: bool = False
    ndjson: bool = False
    #: How long a call waits before it sends this, as between two looks at something slow.
    delay_seconds: float = 0


#: A call: it yields requests, is sent the body of each reply or thrown its error, and returns its value.
Steps = Generator[Request, bytes, T]


@dataclasses.dataclass(frozen=True)
class Feed(Generic[T]):
    """A streamed call. `parse` gets each piece of the reply, and then b"" for its end."""

    request: Request
    parse: Callable[[bytes], Iterator[T]]


def segment(name: str) -> str:
    """Make an id or a name one part of a URL's path."""
    if name in ("", ".", ".."):
        raise NotFoundError(f"{name!r} is not an id or a name", "not_found")
    return quote(name, safe="", errors="backslashreplace")


def encode(body: Mapping[str, object]) -> bytes:
    def plain(value: Any) -> object:
        return dict(value) if isinstance(value, Mapping) else os.fspath(value)

    given = {key: value for key, value in body.items() if value is not None}
    # Not as ASCII: the daemon would read the escape of a lone surrogate as another character.
    return json.dumps(given, default=plain, ensure_ascii=False, allow_nan=False).encode()


def text_or_base64(key: str, value: str | bytes | None) -> dict[str, object]:
    if value is None or isinstance(value, str):
        return {key: value}
    return {f"{key}_base64": b64encode(value).decode()}


def command_body(command: Command, options: Mapping[str, Any]) -> dict[str, object]:
    body = dict(options)
    body.update(text_or_base64("stdin", body.pop("stdin", None)))
    if files := body.pop("files", None):
        body["files"] = [{"path": path, **text_or_base64("content", content)} for path, content in files.items()]
    if isinstance(command, str):
        return {**body, "shell": command}
    return {**body, "argv": list(command)}


def decode(model: type[T], value: Any) -> T:
    """Build a model, passing over unknown fields. One that the daemon left out is None or empty."""
    decoded: T = _decode(model, value)
    return decoded


def _decode(kind: Any, value: Any) -> Any:
    if isinstance(kind, UnionType):
        return None if value is None else _decode(get_args(kind)[0], value)
    if get_origin(kind) is list:
        return [_decode(get_args(kind)[0], item) for item in value or ()]
    if kind is datetime:
        return datetime.fromisoformat(value)
    if hasattr(kind, "__dataclass_fields__"):
        return kind(*(_decode(field.type, (value or {}).get(field.name)) for field in dataclasses.fields(kind)))
    return kind() if value is None else value


def fetch(model: type[T], request: Request) -> Steps[T]:
    return decode(model, json.loads((yield request)))


def fetch_all(model: type[T], key: str, path: str, query: Mapping[str, object]) -> Steps[list[T]]:
    """Follow a listing to its end."""
    items: list[T] = []
    while True:
        page = json.loads((yield Request("GET", path, query)))
        items += (decode(model, item) for item in page[key])
        if not page.get("next_cursor"):
            return items
        query = {**query, "cursor": page["next_cursor"]}


def unless_lost(result: Ending) -> Ending:
    """A sandbox that ends under a command is the same error as one that ended just before it."""
    if result.outcome != "sandbox_lost":
        return result
    raise _gone(result)


def _gone(result: Result | CellResult) -> SandboxGoneError:
    detail = result.message if isinstance(result, Result) else result.error
    error = SandboxGoneError(detail or "the sandbox has ended", "sandbox_gone")
    error.result = result
    return error


def raw(request: Request) -> Feed[bytes]:
    return Feed(request, lambda piece: iter([piece] if piece else []))


def lines(request: Request, read: Callable[[Any], Iterator[T]], *, needs_result: bool = False) -> Feed[T]:
    """Pass each line of a reply to `read`, and raise the line that is an error."""
    partial = bytearray()

    def parse(piece: bytes) -> Iterator[T]:
        nonlocal needs_result
        if not piece and (needs_result or partial):
            raise ConnectionLostError("the reply ended before its last line", "connection_lost")
        *ends, rest = piece.split(b"\n")
        for end in ends:
            line = json.loads(partial + end)
            partial.clear()
            if line.get("error"):
                raise from_problem(line["error"])
            needs_result = needs_result and not line.get("result")
            yield from read(line)
        partial.extend(rest)

    return Feed(dataclasses.replace(request, ndjson=True, patient=True), parse)


def output(request: Request, *, needs_result: bool = True) -> Feed[Output | Result]:
    """The output of a command, and then its result."""
    decoders: dict[str, codecs.IncrementalDecoder] = defaultdict(
        lambda: codecs.getincrementaldecoder("utf-8")("replace")
    )

    def read(line: Any) -> Iterator[Output | Result]:
        if line.get("result"):
            for stream, decoder in decoders.items():
                if unfinished := decoder.decode(b"", final=True):
                    yield Output(stream, b"", unfinished, None)
            yield unless_lost(decode(Result, line["result"]))
        elif stream := line.get("stream"):
            data = b64decode(line.get("base64", ""))
            yield Output(stream, data, decoders[stream].decode(data), line.get("offset"))

    return lines(request, read, needs_result=needs_result)
