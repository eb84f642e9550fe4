import asyncio
import io
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import ClassVar

import pytest
from aiq_agent.agents.deep_researcher.sandbox import SandboxConfig

from sandboxd import AsyncClient, AsyncSandbox, BusyError, Client, Sandbox
from sandboxd.aiq import SandboxdProvider
from sandboxd.airflow import SandboxdBackend


def test_a_pipe_reaches_a_process_as_it_comes_past_the_size_of_a_json_body(sb, eventually):
    counter = sb.start("read line; touch heard; wc -c").id
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as source, ThreadPoolExecutor() as pool, open(write_end, "wb") as sink:
        writing = pool.submit(sb.write_stdin, counter, source)
        os.write(write_end, b"first\n")
        eventually(lambda: sb.glob("heard"))
        sink.write(bytes(33 << 20))
    writing.result()
    asyncio.run(AsyncSandbox.attach(sb.id).write_stdin(counter, io.BytesIO(b"!"), close=True))
    assert int(sb.wait(counter).stdout) == (33 << 20) + 1


def test_the_clients_timeout_does_not_cut_a_wait_for_room():
    hasty, spec = Client(tenant="waiter", timeout=2), {"wait_seconds": 2.5}
    ways = [
        Sandbox(hasty, **spec).open,
        Sandbox(hasty, **spec).create,
        lambda: hasty.run("true", sandbox=spec),
        lambda: list(hasty.stream("true", sandbox=spec)),
        lambda: hasty.cell("1", sandbox=spec),
        lambda: asyncio.run(AsyncSandbox(AsyncClient(tenant="waiter", timeout=2), **spec).open()),
    ]
    with ThreadPoolExecutor(len(ways) + 1) as pool, Sandbox(Client(tenant="waiter")) as first:
        patient = pool.submit(hasty.run, "true", sandbox={"wait_seconds": 600})
        for refusal in [pool.submit(way) for way in ways]:
            with pytest.raises(BusyError):
                refusal.result()
        first.close()
        assert patient.result().ok


def test_a_container_that_is_kept_for_reuse_is_a_cleanup_that_succeeded():
    sandbox = Sandbox(profile="reused").open()
    assert sandbox.attestation().policy["reuse"] == "owner"
    cleanup = sandbox.close()
    assert (cleanup.status, cleanup.scrubbed, cleanup.container_removed) == ("succeeded", True, False)


def test_the_adapters_take_a_scrub_for_a_success():
    class Reusing(SandboxdProvider):
        spec: ClassVar = {"profile": "reused"}

    with closing(Reusing(SandboxConfig(), "j")) as provider:
        provider.execute("true")
    assert provider.cleanup_failure_reason_codes == []
    airflow = SandboxdBackend(profile="reused")
    handle = airflow.create(spec=None)
    airflow.destroy(handle)
    for ended in (provider.physical_sandbox_name, handle):
        assert Sandbox.attach(ended).info().cleanup.scrubbed
