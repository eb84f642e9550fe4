"""Which daemon a client means: one behind a Unix socket, or one on the network."""

import os
import re
import socket
import ssl
from dataclasses import dataclass, field
from functools import lru_cache
from urllib.parse import urlsplit

from .errors import UnreachableError

_SYSTEM_SOCKET = "/run/sandboxd/sandboxd.sock"
_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?/?", re.ASCII | re.IGNORECASE)
_KEY = re.compile(r"[!-~]*")
_HIGHEST_PORT = 65535


def _cause(error: BaseException | None) -> OSError | None:
    """The system's own error, which httpx and httpcore each wrap in one of theirs."""
    while error is not None and not isinstance(error, OSError):
        error = error.__cause__ or error.__context__
    return error


def _unreachable(where: str, why: object, fix: str) -> UnreachableError:
    return UnreachableError(f"cannot reach sandboxd at {where}: {why}; {fix}", "unreachable")


@dataclass(frozen=True)
class Way:
    """One way to a daemon."""

    #: None on the network.
    path: str | None = None
    origin: str = "http://sandboxd"
    key: str = field(default="", repr=False)
    tls: ssl.SSLContext | None = None

    def host_and_port(self) -> tuple[str, int]:
        parts = urlsplit(self.origin)
        return parts.hostname or "", parts.port or (443 if self.tls else 80)

    def unreachable(self, error: Exception) -> UnreachableError:
        cause = _cause(error)
        if isinstance(cause, ssl.SSLCertVerificationError):
            fix = "use a name that its certificate has, and set SANDBOXD_CA_FILE to the root that signed that"
        elif self.path is None:
            fix = "check the URL, and the daemon's listen.address and listen.tls"
        elif isinstance(cause, PermissionError):
            fix = "join the socket's group (`usermod -aG sandboxd $USER`) and log in again"
        else:
            fix = "start it with `systemctl start sandboxd.socket`, or set SANDBOXD_SOCKET"
        return _unreachable(self.path or self.origin, error, fix)


def keep_alive(connection: socket.socket) -> None:
    """Have the kernel notice, in half a minute, a daemon's host that has gone without a word."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 15), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 3)):
        if hasattr(socket, name):  # macOS lacks the first
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


@lru_cache(maxsize=8)
def _trusting(ca_file: str | None, _changed: int) -> ssl.SSLContext:
    """Loading roots takes far longer than a request."""
    return ssl.create_default_context(cafile=ca_file)


@dataclass(frozen=True)
class Endpoint:
    socket: str | None
    tenant: str | None
    timeout: float | None
    url: str | None = None
    key: str | None = field(default=None, repr=False)
    ca_file: str | None = None

    def ways(self) -> list[Way]:
        """The ways to try, in order."""
        if self.socket and self.url:
            raise _unreachable("a URL", "a socket is named too", "give one of the two")
        if not self.socket and (url := (self.url or os.environ.get("SANDBOXD_URL") or "").strip()):
            return [self._over_network(url)]
        if named := self.socket or os.environ.get("SANDBOXD_SOCKET"):
            return [Way(named)]
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        own = os.path.join(os.environ.get("XDG_RUNTIME_DIR") or state, "sandboxd/sandboxd.sock")
        return [Way(own), Way(_SYSTEM_SOCKET)] if os.path.exists(own) else [Way(_SYSTEM_SOCKET)]

    def _over_network(self, url: str) -> Way:
        # A bad URL is not quoted, since it may hold a password, or be the key.
        match = _URL.fullmatch(url)
        if not match or int((match[2] or ":0")[1:]) > _HIGHEST_PORT:
            raise _unreachable("its URL", "that is not a scheme, a host and perhaps a port", "write https://HOST:PORT")
        origin = url.lower().removesuffix("/")
        key = (self.key or os.environ.get("SANDBOXD_KEY") or "").strip()
        if not _KEY.fullmatch(key):
            fix = "give the first line that `sandboxd new-key` printed"
            raise _unreachable(origin, "the key is not one word of printable ASCII", fix)
        if origin.startswith("http:"):
            return Way(None, origin, key)
        ca_file = self.ca_file or os.environ.get("SANDBOXD_CA_FILE") or None
        try:
            return Way(None, origin, key, _trusting(ca_file, os.stat(ca_file).st_mtime_ns if ca_file else 0))
        except OSError as error:
            raise _unreachable(origin, error, "check the CA file") from error
