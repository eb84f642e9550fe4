import asyncio
import dataclasses
import json
import subprocess
import sys

import pytest

from sandboxd import AsyncSandbox, Client, NotFoundError, RequestError, Sandbox, SandboxGoneError, models, options
from sandboxd._http import exchange
from sandboxd._wire import Request


def test_a_block_that_raises_still_ends_its_sandbox():
    with pytest.raises(KeyError), Sandbox() as sb:
        raise KeyError
    with pytest.raises(SandboxGoneError) as caught:
        sb.exec("true")
    assert caught.value.end_reason == "deleted"
    assert sb.close() is None


@pytest.mark.parametrize(
    "script",
    [
        "with Sandbox() as sb: print(sb.id, flush=True); time.sleep(600)",
        "async def main():\n async with AsyncSandbox() as sb: print(sb.id, flush=True); await sb.exec('sleep 600')\n"
        "asyncio.run(main())",
    ],
)
def test_killing_the_client_ends_its_sandbox(script, child_env, eventually):
    command = [sys.executable, "-c", f"import asyncio, time; from sandboxd import *\n{script}"]
    with subprocess.Popen(command, env=child_env, stdout=subprocess.PIPE, text=True) as child:
        try:
            sb = Sandbox.attach(child.stdout.readline().strip())
            assert sb.exec("true").ok
        finally:
            child.kill()
    # The daemon sees the hang-up at once, so even a command of 2 s that starts now cannot finish.
    with pytest.raises(SandboxGoneError):
        sb.exec("sleep 2")
    eventually(lambda: sb.info().state == "gone")
    assert sb.info().end_reason == "untethered"


def test_a_created_sandbox_outlives_its_handles(client, eventually):
    made = asyncio.run(AsyncSandbox(labels={"team": "a=b"}).create())
    with Sandbox.attach(made.id) as sb:
        assert [info.id for info in client.sandboxes(labels={"team": "a=b"})] == [made.id]
    assert sb.update(labels={}).labels == {}
    attestation = sb.attestation()
    assert attestation.policy_hash == sb.info().policy_hash
    assert {check.passed for check in attestation.checks} == {True}

    stream = sb.stream("echo begun; sleep 600")
    next(stream)
    eventually(lambda: sb.destroy().processes_ended)
    with pytest.raises(SandboxGoneError) as caught:
        next(stream)
    assert caught.value.result.outcome == "sandbox_lost"
    assert "sandbox.created" in [event.type for event in client.events(sandbox_id=sb.id)]


def test_attach_or_else_create_replaces_a_sandbox_that_has_ended():
    def attach_or_create():
        try:
            return Sandbox.attach("kept")
        except (SandboxGoneError, NotFoundError):
            return Sandbox(name="kept").create()

    first = attach_or_create()
    assert attach_or_create().info().id == first.id
    assert asyncio.run(AsyncSandbox.attach("kept").open()).id == "kept"
    first.destroy()

    for attach in (
        lambda: Sandbox.attach("kept"),
        lambda: Sandbox.attach(first.id, live=True),
        lambda: asyncio.run(AsyncSandbox.attach("kept").open()),
    ):
        with pytest.raises(SandboxGoneError) as caught:
            attach()
        assert caught.value.end_reason == "deleted"
    assert Sandbox.attach(first.id).info().end_reason == "deleted"
    assert Sandbox.attach("kept", live=False).attestation().passed

    second = attach_or_create()
    assert second.id != first.id
    assert second.exec("true").ok
    second.destroy()


def test_events_can_be_picked_by_type(client):
    sandbox_id = client.run("true").sandbox_id
    types = ["sandbox.created", "command.ended"]
    picked = list(client.events(types=types, sandbox_id=sandbox_id))
    assert [event.type for event in picked] == types
    assert list(client.events(types=types, sandbox_id=sandbox_id, limit=1)) == picked[:1]
    assert list(client.events(types=types, sandbox_id=sandbox_id, since=picked[0].seq)) == picked[1:]


def test_a_tenant_sees_only_its_own(sb):
    assert Client(tenant="zoë").sandboxes() == []
    with pytest.raises(NotFoundError):
        Sandbox.attach(sb.id, Client(tenant="zoë")).info()
    for bad in "", "a\r\nb: c":
        with pytest.raises(RequestError):
            Client(tenant=bad).sandboxes()


@pytest.mark.parametrize("name", ["", "..", "../info", "a?b", "\ud800"])
def test_an_id_cannot_reach_another_route(name):
    with pytest.raises(NotFoundError):
        Sandbox.attach(name).info()


def test_a_refused_spec_names_the_field(client):
    assert client.health()["healthy"]
    with pytest.raises(RequestError, match="memory_bytes"):
        Sandbox(limits={"memory_bytes": 1 << 50}).open()


def test_the_types_have_the_daemons_fields(client):
    document = json.loads(b"".join(exchange(client._endpoint, Request("GET", "/openapi.json"))))
    fields = {name: set(schema.get("properties", ())) for name, schema in document["components"]["schemas"].items()}
    renamed = {"SandboxInfo": "Sandbox", "CellResult": "KernelResult"}
    for name, model in vars(models).items():
        if dataclasses.is_dataclass(model) and name != "Output":
            assert set(model.__annotations__) <= fields[renamed.get(name, name)], name
    requests = {"RunOptions": "Run", "ProcessOptions": "ProcessSpec", "JobOptions": "JobSpec", "CellOptions": "Cell"}
    for name, schema in {**requests, "Spec": "Spec", "Patch": "Patch", "Limits": "Limits"}.items():
        assert set(getattr(options, name).__annotations__) <= fields[schema], name
