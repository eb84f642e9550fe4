"""What a real daemon cannot be made to send, from a server that replies as it is told."""

import asyncio
import json
import os
import pickle
import socket
import subprocess
import sys
import threading

import pytest

import sandboxd
from sandboxd import AsyncClient, Client, Sandbox


@pytest.fixture
def listener(tmp_path):
    with socket.socket(socket.AF_UNIX) as listener:
        (tmp_path / "sandboxd").mkdir()
        listener.bind(str(tmp_path / "sandboxd/sandboxd.sock"))
        listener.listen()
        yield listener


@pytest.fixture
def replying(listener):
    def serve(bodies, status):
        for body in bodies:
            with listener.accept()[0] as conn:
                text = body if isinstance(body, str) else json.dumps(body)
                conn.sendall(f"HTTP/1.1 {status} X\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode())
                while conn.recv(1 << 16):
                    pass

    def start(*bodies, status=200):
        threading.Thread(target=serve, args=(bodies, status), daemon=True).start()
        return Client(listener.getsockname())

    return start


def test_unknown_fields_and_values_are_tolerated(replying):
    result = replying({"outcome": "paused", "colour": 1, "usage": {"watts": 2, "cpu_seconds": 3}}).run("x")
    assert (result.outcome, result.ok, result.usage.cpu_seconds, result.artifacts) == ("paused", False, 3, [])


def test_unknown_lines_are_passed_over(replying):
    events = list(replying('{"heartbeat": 1}\n{"result": {"outcome": "exited", "exit_code": 0}}\n').stream("x"))
    assert [event.ok for event in events] == [True]


@pytest.mark.parametrize(
    ("status", "retryable", "kind"),
    [(418, False, sandboxd.RequestError), (503, True, sandboxd.BusyError), (500, False, sandboxd.TerminalError)],
)
def test_an_unknown_code_gets_a_class_that_survives_pickling(replying, status, retryable, kind):
    with pytest.raises(kind) as caught:
        replying({"code": "new", "detail": "why", "status": status, "retryable": retryable}, status=status).info()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (kind, "why (new)")


@pytest.mark.parametrize("body", ['{"stream": "stdout", "base64": "YQ=="}\n', '{"result": {"outco'])
def test_a_stream_without_its_result_is_not_taken_for_whole(replying, body):
    with pytest.raises(sandboxd.ConnectionLostError):
        list(replying(body).stream("x"))


def test_a_listing_is_followed_to_its_end(replying):
    pages = [
        {"kinds": [{"name": "a"}], "next_cursor": "1"},
        {"kinds": [], "next_cursor": "2"},
        {"kinds": [{"name": "b"}]},
    ]
    assert replying(*pages).kinds() == [{"name": "a"}, {"name": "b"}]


def test_another_server_is_named_as_such(replying):
    with pytest.raises(sandboxd.TerminalError, match="check that the socket or URL is sandboxd's"):
        replying("<html>", status=404).info()


def test_a_silent_daemon_does_not_hang_a_quick_call(listener):
    with pytest.raises(sandboxd.ConnectionLostError, match="timeout"):
        Client(listener.getsockname(), timeout=0.05).info()
    with pytest.raises(sandboxd.ConnectionLostError, match="timeout"):
        asyncio.run(AsyncClient(listener.getsockname(), timeout=0.05).info())


def test_the_users_own_daemon_is_found_and_proxies_are_ignored(replying, tmp_path, monkeypatch):
    replying({"version": "mine"})
    monkeypatch.delenv("SANDBOXD_SOCKET", raising=False)
    monkeypatch.delenv("SANDBOXD_URL", raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("http_proxy", "not a URL")
    assert Client().info() == {"version": "mine"}


def test_no_socket_gives_the_fix(tmp_path):
    message = f"{tmp_path}/none.*No such file.*systemctl start sandboxd.socket"
    with pytest.raises(sandboxd.UnreachableError, match=message):
        Sandbox(Client(tmp_path / "none")).open()
    with pytest.raises(sandboxd.UnreachableError, match=message):
        asyncio.run(AsyncClient(tmp_path / "none").info())


def test_no_permission_gives_the_fix(listener):
    os.chmod(listener.getsockname(), 0)
    script = f"""
import asyncio, os, sandboxd
client = sandboxd.Client({listener.getsockname()!r}), sandboxd.AsyncClient({listener.getsockname()!r})
asyncio.run(__import__("anyio").sleep(0))  # loaded while it can still be read
if os.geteuid() == 0:
    os.setuid(65534)
for call in client[0].info, lambda: asyncio.run(client[1].info()):
    try:
        call()
    except sandboxd.UnreachableError as error:
        print(error)
"""
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", script], env=env).count(b"usermod -aG sandboxd") == 2
