"""The daemon's listener is named by $TEST_URL, $TEST_KEY and $TEST_CA_FILE, whichever way the other tests go."""

import asyncio
import os
import threading
from datetime import UTC, datetime, timedelta

import pytest

from sandboxd import AsyncClient, Client, NotFoundError, RequestError, Sandbox, UnreachableError


@pytest.fixture
def remote(monkeypatch):
    monkeypatch.delenv("SANDBOXD_KEY", raising=False)
    monkeypatch.delenv("SANDBOXD_CA_FILE", raising=False)
    return {name: os.environ[f"TEST_{name.upper()}"] for name in ("url", "key", "ca_file")}


def test_a_key_works_over_tls_as_a_user_of_its_own(remote, sb, eventually):
    client = Client(**{**remote, "key": remote["key"] + "\r\n", "url": remote["url"] + "/"})
    with Sandbox(client) as own:
        assert own.exec("echo hello").stdout == "hello\n"
        assert [info.key for info in client.sandboxes()] == ["ann"]
        with own.terminal(own.start(["cat"]).id) as terminal:
            terminal.write("x")
            assert terminal.read(timeout=60) == b"x"
    eventually(lambda: "sandboxd-tls" not in [thread.name for thread in threading.enumerate()])
    with pytest.raises(NotFoundError):
        Sandbox.attach(sb.id, client).exec("true")
    assert asyncio.run(AsyncClient(**remote).info())["profiles"]
    assert remote["key"] not in repr(vars(client))


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"key": None}, RequestError, "needs a key"),
        ({"key": "secret-but-wrong"}, RequestError, "unauthenticated"),
        ({"key": "secret\nX: y"}, UnreachableError, "one word"),
        ({"ca_file": None}, UnreachableError, "SANDBOXD_CA_FILE"),
        ({"ca_file": "/no/such/file"}, UnreachableError, "check the CA file"),
        ({"url": "https://user:secret@127.0.0.1"}, UnreachableError, "https://HOST:PORT"),
        ({"socket": "/no/such/socket"}, UnreachableError, "one of the two"),
    ],
)
def test_a_fault_in_how_the_daemon_is_named_says_what_it_is(remote, change, error, words):
    client = Client(**{**remote, **change})
    for attempt in (client.info, lambda: Sandbox.attach("any", client).connect(80)):
        with pytest.raises(error, match=words) as raised:
            attempt()
        assert "secret" not in str(raised.value)


def test_a_preview_is_made_listed_and_revoked(sb):
    preview, usual = sb.create_preview(8000, ttl_seconds=60), sb.create_preview(8001)
    assert preview.url.startswith("https://pv-")
    assert preview.expires_at < datetime.now(UTC) + timedelta(minutes=2) < usual.expires_at
    assert sb.previews() == [preview, usual]
    sb.delete_preview(preview.id)
    assert sb.previews() == [usual]
    with pytest.raises(NotFoundError):
        sb.delete_preview(preview.id)
