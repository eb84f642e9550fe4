import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from airflow.providers.common.ai.sandbox import base

from sandboxd import Client, Sandbox
from sandboxd.airflow import SandboxdBackend

backend = SandboxdBackend(ttl_seconds=600, labels={"team": "data"})
SPEC = base.SandboxSpec(
    env={"A": "b"}, allow_egress_to=["api.test"], allow_egress_to_cidrs=["203.0.113.0/24"], owner="dag/run+00:00"
)


@pytest.fixture(scope="module")
def handle():
    handle = backend.create(spec=SPEC)
    yield handle
    backend.destroy(handle)


def run(handle, command, timeout=60):
    return backend.run_command(handle, command, timeout=timeout, max_output_bytes=100)


def test_the_spec_is_enforced_and_locked(handle):
    network = Sandbox.attach(handle).info().network
    assert (sorted(network["allow"]), network["locked"]) == (["203.0.113.0/24", "api.test:443"], True)
    assert run(handle, "echo $A # a comment").stdout == "b\n"


def test_empty_lists_mean_no_network_and_destroying_can_be_repeated():
    handle = backend.create(spec=base.SandboxSpec(allow_egress_to=[]))
    assert Sandbox.attach(handle).info().network["mode"] == "none"
    for target in handle, handle, "never-made":
        backend.destroy(target)
        with pytest.raises(base.SandboxTerminalError):
            run(target, "true")
        with pytest.raises(base.SandboxTerminalError):
            backend.read_tags(target)


@pytest.mark.parametrize(
    "fields",
    [
        {"block_network": False},
        {"allow_egress_to": ["other.test"]},
        {"allow_egress_to": "api.test"},
        {"allow_egress_to_cidrs": ["api.test"]},
        {"allow_egress_to_cidrs": ["198.51.100.0/24"]},
    ],
)
def test_what_cannot_be_enforced_is_refused(fields):
    with pytest.raises(base.SandboxTerminalError):
        backend.create(spec=base.SandboxSpec(**fields))


def test_a_half_made_sandbox_is_destroyed(client):
    # The label fits, but then the tags do not.
    with pytest.raises(base.SandboxTerminalError):
        SandboxdBackend(labels={"half": "x" * 65500}).create()
    assert [info.end_reason for info in client.sandboxes(labels={"half": None}, ended=True)] == ["deleted"]


def test_nothing_connects_before_use_and_no_daemon_is_terminal(tmp_path):
    lazy = SandboxdBackend(Client(tmp_path / "none"))
    with pytest.raises(base.SandboxTerminalError, match="systemctl"):
        lazy.create()


def test_endings_are_results(handle):
    flood = run(handle, "seq 1000; exit 3")
    assert (flood.exit_code, flood.stdout_truncated, flood.stdout[-5:]) == (3, True, "1000\n")
    slow = run(handle, "sleep 60", timeout=0.2)
    assert (slow.timed_out, slow.exit_code, slow.sandbox_terminated) == (True, -1, False)
    killed = run(handle, "kill -9 $$")
    assert (killed.exit_code, "SIGKILL" in killed.stderr) == (137, True)


def test_files_are_native_and_their_errors_are_worth_a_retry(handle):
    content, exported = bytes(range(256)) * 4096, io.BytesIO()
    backend.write_file(handle, "d/.a\nb", content)
    run(handle, "mkdir d/sub; ln -s sub d/link; mkfifo fifo")
    assert backend.list_directory(handle, "d") == [(".a\nb", False), ("link", False), ("sub", True)]
    assert backend.read_file(handle, "d/.a\nb", max_bytes=len(content)) == content
    assert backend.export_file(handle, "d/.a\nb", exported, max_bytes=len(content)) == len(content)
    assert exported.getvalue() == content
    with pytest.raises(base.SandboxFileTooLargeError) as large:
        backend.read_file(handle, "d/.a\nb", max_bytes=9)
    assert (large.value.size_bytes, large.value.max_bytes) == (len(content), 9)
    for path in "missing", "d", "fifo", "/dev/zero":
        with pytest.raises(base.SandboxError) as caught:
            backend.read_file(handle, path, max_bytes=9)
        assert caught.type is base.SandboxError


@pytest.mark.parametrize("size", ["1", "65M"])
def test_a_file_that_changes_is_not_exported(handle, size):
    class Meddling(io.BytesIO):
        def write(self, piece):
            if not self.tell():
                run(handle, f"truncate -s {size} big")
            return super().write(piece)

    run(handle, "truncate -s 64M big")
    with pytest.raises(base.SandboxError, match="changed") as caught:
        backend.export_file(handle, "big", Meddling(), max_bytes=1 << 30)
    assert caught.type is base.SandboxError


def test_of_tasks_that_attach_at_once_one_wins(handle):
    def attach(holder, owner=SPEC.owner):
        try:
            return backend.attach(handle, owner=owner, holder=holder)
        except base.SandboxTerminalError:
            return None

    assert attach("task", owner="another/run") is None
    holders = [f"task[{n}]" for n in range(8)]
    with ThreadPoolExecutor(8) as pool:
        (winner,) = [holder for holder, won in zip(holders, pool.map(attach, holders), strict=True) if won]
    again = attach(winner)
    assert (again.workdir, again.network.allow_egress_to) == ("/workspace", ["api.test"])
    assert 0 < again.remaining_lifetime <= 600
    backend.release(handle, holder="late")
    assert attach("late") is None
    backend.release(handle, holder=winner)
    assert attach("late")
    assert backend.read_tags(handle)["team"] == "data"
