import asyncio
from contextlib import closing

import pytest

from sandboxd import AsyncSandbox, NotFoundError, RequestError, Sandbox


def test_a_persisted_sandbox_continues_where_the_last_one_ended(client):
    with Sandbox(persist="notes") as first:
        first.write_file("note", "kept")
    assert first.info().cleanup.saved == "succeeded"

    async def again():
        async with AsyncSandbox(persist="notes") as second:
            return await second.read_file("note")

    assert asyncio.run(again()) == b"kept"
    assert "notes" in [template.name for template in client.templates()]
    client.delete_template("notes")
    with pytest.raises(NotFoundError, match="template_not_found"):
        Sandbox(template="notes").open()


def test_a_template_and_a_fork_have_the_files(client):
    with Sandbox() as parent:
        parent.write_file("note", "shared")
        saved = parent.save_template("shared")
        [fork] = parent.fork(env={"WHO": "fork"})
    assert fork.exec("cat note; echo $WHO").stdout == "sharedfork\n"
    fork.destroy()
    assert client.template("shared").id == saved.id
    assert client.run("cat note", sandbox={"template": "shared"}).stdout == "shared"
    client.delete_template("shared")


def test_or_get_finds_a_sandbox_and_a_pause_refuses_work():
    with Sandbox(name="napper") as sb:
        assert Sandbox(name="napper").create(or_get=True).id == sb.id
        assert sb.pause().paused
        with pytest.raises(RequestError, match="conflict"):
            sb.exec("true")
        assert not sb.resume().paused
        assert sb.exec("true").ok


def test_a_watch_sees_a_move(sb):
    assert sb.mkdir("watched/old", mode=0o700).mode == "0700"
    with closing(sb.watch("watched")) as changes:
        assert next(changes).type == "ready"
        assert sb.move("watched/old", "watched/new").name == "new"
        assert any(change.type == "created" and change.path == "/workspace/watched/new" for change in changes)
    sb.remove("watched", recursive=True)
