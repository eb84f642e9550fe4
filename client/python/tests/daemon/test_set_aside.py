"""What deepagents writes in the root, by the calls that its middleware makes."""

import asyncio
import inspect
from contextlib import closing

import pytest
from aiq_agent.agents.deep_researcher.sandbox import SandboxConfig

from sandboxd.aiq import SandboxdProvider
from sandboxd.deepagents import SandboxdSandbox

SAVED = "/large_tool_results/call_1"
HISTORY = "/conversation_history/thread.md"


@pytest.fixture(scope="module", params=["deepagents", "aiq"])
def backend(request):
    with closing(
        SandboxdSandbox() if request.param == "deepagents" else SandboxdProvider(SandboxConfig(), "j")
    ) as made:
        yield made


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_long_result_is_set_aside_where_every_file_tool_finds_it(backend, asynchronous):
    def use(tool, *args, **kwargs):
        if asynchronous:
            return asyncio.run(getattr(backend, f"a{tool}")(*args, **kwargs))
        return getattr(backend, tool)(*args, **kwargs)

    long = backend.execute("seq 50000; exit 3")
    assert use("write", SAVED, long.output).path == SAVED
    assert use("read", file_path=SAVED, offset=49999).file_data["content"] == "50000\n"
    assert use("ls", "/large_tool_results").entries == [{"path": SAVED}]
    assert use("glob", "call_*", "/large_tool_results/").matches == [{"path": SAVED}]
    assert use("glob", "/large_tool_results/*").matches == [{"path": SAVED}]
    assert use("edit", SAVED, "43210", "changed").path == SAVED
    found = use("grep", "changed", path="/large_tool_results", max_count=5)
    assert found.matches == [{"path": SAVED, "line": 43210, "text": "changed"}]
    assert use("delete", SAVED).path == SAVED
    assert use("read", SAVED).error
    assert "Read-only" in use("write", "/large_tool_results_not/x", "").error


def test_history_and_binary_content_come_back(backend):
    blob = "/blobs/" + "0" * 64
    assert backend.download_files([HISTORY])[0].error == "file_not_found"
    assert backend.write(HISTORY, "first").error is None
    assert backend.upload_files([(blob, b"\xff")])[0].error is None
    files = backend.download_files([HISTORY, blob])
    assert [(file.path, file.content) for file in files] == [(HISTORY, b"first"), (blob, b"\xff")]


def test_a_command_is_not_rewritten_but_told_the_way(backend):
    backend.write("/conversation_history/note", "kept")
    assert backend.execute("echo /conversation_history/note").output == "/conversation_history/note\n"
    real = backend.execute("cat /conversation_history/note | head").output.split()[-1]
    assert backend.execute(f"cat {real}/note").output == "kept"


def test_deepagents_can_still_inspect_a_tool(backend):
    assert "max_count" in inspect.signature(backend.grep).parameters
    assert inspect.iscoroutinefunction(backend.agrep)


def test_aiq_downloads_nothing_else_through_those_folders():
    with closing(SandboxdProvider(SandboxConfig(), "j")) as provider:
        provider.write(HISTORY, "")
        provider.execute("ln -s /etc/passwd /tmp/deepagents/conversation_history/link")
        files = provider.download_files(["/conversation_history/link", "/conversation_history/../../../etc/passwd"])
    assert [file.error for file in files] == ["symlink_rejected", "invalid_path"]


def test_a_root_that_can_be_written_keeps_the_folders_itself():
    with SandboxdSandbox(profile="dev", user="root", limits={"disk_bytes": 1 << 30}) as backend:
        backend.write(SAVED, "here")
        assert backend.execute(f"cat {SAVED}").output == "here"


def test_a_sandbox_that_may_not_write_in_tmp_finds_another_place():
    with SandboxdSandbox() as backend:
        backend.execute("mkdir -m 0500 /tmp/deepagents")
        assert backend.write(SAVED, "here").path == SAVED
        assert backend.sandbox.read_file(f"/home/sandbox/.deepagents{SAVED}") == b"here"
