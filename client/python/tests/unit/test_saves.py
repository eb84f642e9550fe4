"""Saves that are slow or fail, from a server that replies as it is told."""

import asyncio
import json
import pickle
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler

import pytest

from sandboxd import AsyncSandbox, Client, ConnectionLostError, NotFoundError, Sandbox, SaveFailedError

ID = "sb-0123456789abcdef"
PATH = f"/v1/sandboxes/{ID}"
TIME = "2026-01-01T00:00:00Z"
INFO = {"id": ID, "created_at": TIME, "expires_at": TIME}
SAVING = {"status": "pending", "saved": "pending"}
SAVED = {"status": "succeeded", "saved": "succeeded"}
NOT_SAVED = {"status": "succeeded", "saved": "failed", "reason": "no room"}
HANG_UP = None


class Script(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append(f"{self.command} {self.path.removesuffix('?')} {body}".strip())
        reply = self.server.replies.pop(0)
        time.sleep(self.server.delay_seconds)
        if reply is not HANG_UP:
            self.send_response_only(reply["status"] if "code" in reply else 200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode() + b"\n")

    do_GET = do_POST = do_DELETE = answer


@pytest.fixture
def daemon(tmp_path):
    with socketserver.UnixStreamServer(str(tmp_path / "s"), Script) as server:
        server.requests = []
        server.delay_seconds = 0
        server.client = Client(server.server_address)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def blocking(client, **spec):
    with Sandbox(client, **spec):
        pass


def awaiting(client, **spec):
    async def block():
        async with AsyncSandbox(client, **spec):
            pass

    asyncio.run(block())


@pytest.mark.parametrize("block", [blocking, awaiting])
def test_a_block_waits_for_its_save_and_raises_a_failure(daemon, block):
    daemon.replies = [INFO, SAVING, INFO | {"cleanup": SAVING}, INFO | {"cleanup": NOT_SAVED}]
    with pytest.raises(SaveFailedError, match="no room") as caught:
        block(daemon.client, persist="dev")
    assert pickle.loads(pickle.dumps(caught.value)).cleanup.saved == "failed"


@pytest.mark.parametrize("block", [blocking, awaiting])
def test_a_lost_daemon_fails_a_block_only_if_there_was_something_to_save(daemon, block):
    daemon.replies = [INFO, HANG_UP, INFO, HANG_UP]
    block(daemon.client)
    with pytest.raises(ConnectionLostError):
        block(daemon.client, persist="dev")


def test_a_save_is_followed_by_id_and_then_the_removal_is(daemon):
    daemon.replies = [INFO, SAVING, INFO | {"cleanup": SAVED | {"status": "pending"}}, SAVED]
    assert Sandbox.attach("dev", daemon.client, live=False).destroy().status == "succeeded"
    assert daemon.requests == ["GET /v1/sandboxes/dev", f"DELETE {PATH}", f"GET {PATH}", f"DELETE {PATH}"]


def test_the_clients_timeout_cuts_no_create_save_or_fork(daemon):
    daemon.delay_seconds = 0.3
    daemon.replies = [INFO, {"name": "tools", "created_at": TIME}, {"sandboxes": [INFO]}, INFO | {"paused": True}]
    sb = Sandbox(Client(daemon.server_address, timeout=0.1), name="dev").create(or_get=True)
    assert sb.save_template("tools").name == "tools"
    [fork] = sb.fork(ttl_seconds=60)
    assert fork.pause().paused
    assert daemon.requests == [
        'POST /v1/sandboxes?or_get=true {"name": "dev"}',
        f'POST {PATH}/templates {{"name": "tools"}}',
        f'POST {PATH}/fork {{"count": 1, "sandbox": {{"ttl_seconds": 60}}}}',
        f"POST {PATH}/pause",
    ]


def test_an_unknown_template_is_not_found(daemon):
    daemon.replies = [{"code": "template_not_found", "status": 404, "detail": "none"}]
    with pytest.raises(NotFoundError):
        daemon.client.template("a/b", user="ann")
    assert daemon.requests == ["GET /v1/templates/a%2Fb?user=ann"]
