"""The calls that need no sandbox of the caller's: runs, listings, snapshots, templates and jobs.

Where a call takes `user`, an admin can name another user with it, by name or uid, or as key:NAME.
"""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from . import _wire
from ._drivers import Awaiting, Blocking, call, streamed
from ._endpoint import Endpoint
from ._wire import Feed, Request, Steps, command_body, decode, fetch, fetch_all, segment, unless_lost
from .models import CellResult, Drain, Event, Job, Output, Pull, Result, SandboxInfo, Snapshot, Template
from .options import CellOptions, Command, Content, JobOptions, Path, RunOptions, Spec

_PAST_ANY_LOG = 2**63 - 1


def _selectors(labels: Mapping[str, str | None] | None) -> list[str]:
    return [key if value is None else f"{key}={value}" for key, value in (labels or {}).items()]


class ClientCalls:
    def __init__(
        self,
        socket: Path | None = None,
        *,
        url: str | None = None,
        key: str | None = None,
        ca_file: Path | None = None,
        tenant: str | None = None,
        timeout: float | None = 60,
    ) -> None:
        """Name a daemon, without connecting.

        With no `socket` or `url` it tries $SANDBOXD_URL, $SANDBOXD_SOCKET, or else the user's own daemon and then
        the system's. `key` and `ca_file` go with a URL, and default to $SANDBOXD_KEY and $SANDBOXD_CA_FILE.
        `tenant` narrows the client to one end user. `timeout` bounds the silence of a call that the
        daemon answers at once; it never applies to one that waits for a command, a cell or a queue.
        """
        path, roots = (None if given is None else os.fspath(given) for given in (socket, ca_file))
        self._endpoint = Endpoint(path, tenant, timeout, url, key, roots)

    @call
    def run(self, command: Command, **options: Unpack[RunOptions]) -> Steps[Result]:
        """Run a command in a new sandbox, which ends with it."""
        request = Request("POST", "/v1/run", body=command_body(command, options), patient=True)
        return unless_lost((yield from fetch(Result, request)))

    @streamed
    def stream(self, command: Command, **options: Unpack[RunOptions]) -> Feed[Output | Result]:
        """As `run`, yielding all of the output as it comes and then the result."""
        return _wire.output(Request("POST", "/v1/run", body=command_body(command, options)))

    @call
    def cell(self, content: str, *, sandbox: Spec | None = None, **options: Unpack[CellOptions]) -> Steps[CellResult]:
        """Run Python in a new sandbox, which ends with it."""
        request = Request("POST", "/v1/cells", body={"content": content, "sandbox": sandbox, **options}, patient=True)
        return unless_lost((yield from fetch(CellResult, request)))

    @call
    def sandboxes(
        self, *, labels: Mapping[str, str | None] | None = None, ended: bool = False, user: str | None = None
    ) -> Steps[list[SandboxInfo]]:
        """List sandboxes, oldest first. A label of None matches any value, and `ended` adds those that have."""
        query = {"label": _selectors(labels), "all": ended, "user": user}
        return fetch_all(SandboxInfo, "sandboxes", "/v1/sandboxes", query)

    @call
    def snapshots(self, *, scheme: str | None = None, user: str | None = None) -> Steps[list[Snapshot]]:
        return fetch_all(Snapshot, "snapshots", "/v1/snapshots", {"scheme": scheme, "user": user})

    @call
    def write_snapshot(self, pointer: str, archive: Content, *, user: str | None = None) -> Steps[Snapshot]:
        """Save a tar, plain or gzipped, under a pointer."""
        query = {"pointer": pointer, "user": user}
        return fetch(Snapshot, Request("PUT", "/v1/snapshots/content", query, upload=archive, patient=True))

    @streamed
    def read_snapshot(self, pointer: str, *, user: str | None = None) -> Feed[bytes]:
        """Yield a snapshot as tar."""
        return _wire.raw(Request("GET", "/v1/snapshots/content", {"pointer": pointer, "user": user}, patient=True))

    @call
    def delete_snapshot(self, pointer: str, *, user: str | None = None) -> Steps[None]:
        yield Request("DELETE", "/v1/snapshots", {"pointer": pointer, "user": user})

    @call
    def templates(self, *, user: str | None = None) -> Steps[list[Template]]:
        return fetch_all(Template, "templates", "/v1/templates", {"user": user})

    @call
    def template(self, name: str, *, user: str | None = None) -> Steps[Template]:
        return fetch(Template, Request("GET", f"/v1/templates/{segment(name)}", {"user": user}))

    @call
    def delete_template(self, name: str, *, user: str | None = None) -> Steps[None]:
        """Delete a template. The sandboxes that started from it work on."""
        yield Request("DELETE", f"/v1/templates/{segment(name)}", {"user": user}, patient=True)

    @call
    def pulls(self, *, image: str | None = None) -> Steps[list[Pull]]:
        """List the images on their way from a registry that the caller's sandboxes wait for."""
        return fetch_all(Pull, "pulls", "/v1/pulls", {"image": image})

    @call
    def kinds(self) -> Steps[list[dict[str, Any]]]:
        """List the kinds of job that the caller may submit."""
        return fetch_all(dict[str, Any], "kinds", "/v1/kinds", {})

    @call
    def submit_job(self, kind: str, **options: Unpack[JobOptions]) -> Steps[Job]:
        return fetch(Job, Request("POST", "/v1/jobs", body={"kind": kind, **options}))

    @call
    def job(self, job_id: str) -> Steps[Job]:
        return fetch(Job, Request("GET", f"/v1/jobs/{segment(job_id)}"))

    @call
    def jobs(
        self,
        *,
        labels: Mapping[str, str | None] | None = None,
        kind: str | None = None,
        state: str | None = None,
        user: str | None = None,
    ) -> Steps[list[Job]]:
        query = {"label": _selectors(labels), "kind": kind, "state": state, "user": user}
        return fetch_all(Job, "jobs", "/v1/jobs", query)

    @streamed
    def job_log(self, job_id: str, *, offset: int = 0, follow: bool = True) -> Feed[bytes]:
        """Yield a job's output, with `follow` until the job has finished."""
        query = {"offset": offset, "follow": follow}
        return _wire.raw(Request("GET", f"/v1/jobs/{segment(job_id)}/log", query, patient=follow))

    @call
    def wait_job(self, job_id: str) -> Steps[Job]:
        """Return a job once it has finished. Giving up does not cancel it."""
        path = f"/v1/jobs/{segment(job_id)}"
        yield Request("GET", f"{path}/log", {"offset": _PAST_ANY_LOG, "follow": True}, patient=True)
        return (yield from fetch(Job, Request("GET", path)))

    @call
    def cancel_job(self, job_id: str) -> Steps[Job]:
        """End a job, and wait for that."""
        return fetch(Job, Request("POST", f"/v1/jobs/{segment(job_id)}/cancel", patient=True))

    @streamed
    def events(
        self,
        *,
        since: int = 0,
        follow: bool = False,
        types: Sequence[str] | None = None,
        sandbox_id: str | None = None,
        limit: int | None = None,
    ) -> Feed[Event]:
        """Yield the events after the number `since`, in order. With any `types`, it yields only those."""
        query = {"since": since, "follow": follow, "type": types, "sandbox_id": sandbox_id, "limit": limit}
        request = Request("GET", "/v1/events", query)
        return _wire.lines(request, lambda line: iter([decode(Event, line)]))

    @call
    def info(self) -> Steps[dict[str, Any]]:
        """The daemon's version, the caller's profiles, and what the host can enforce."""
        return dict(json.loads((yield Request("GET", "/v1/info"))))

    @call
    def health(self, *, trial: bool = False) -> Steps[dict[str, Any]]:
        """Whether the default profile can run, with each check and its fix. A `trial` also runs a command."""
        return dict(json.loads((yield Request("GET", "/v1/health", {"trial": trial}, patient=trial))))

    @call
    def drain(self) -> Steps[Drain]:
        """Make the daemon refuse new sandboxes and jobs. It is for admins, and can be repeated."""
        return fetch(Drain, Request("POST", "/v1/drain"))

    @call
    def undrain(self) -> Steps[Drain]:
        return fetch(Drain, Request("DELETE", "/v1/drain"))

    @call
    def metrics(self) -> Steps[str]:
        """The daemon's metrics, in Prometheus's text format."""
        return (yield Request("GET", "/metrics")).decode()

    @call
    def openapi(self) -> Steps[dict[str, Any]]:
        """The OpenAPI document of the daemon's routes."""
        return dict(json.loads((yield Request("GET", "/openapi.json"))))


class Client(ClientCalls, Blocking):
    """Talks to one daemon. Threads may share it, and it needs no closing."""


class AsyncClient(ClientCalls, Awaiting):
    """`Client` for asyncio. Cancelling a call cancels its command."""
