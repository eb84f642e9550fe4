from concurrent.futures import ThreadPoolExecutor

import pytest
from deepagents.backends.protocol import ExecuteResponse

from sandboxd import Client, CodebaseExecutor, RequestError, UnreachableError
from sandboxd.deepagents import SandboxdSandbox


def test_output_is_merged_and_bare(sb):
    backend = SandboxdSandbox(attach=sb.id, timeout_seconds=0.2)
    assert backend.execute(r"printf 'a\0'; printf b >&2; sleep 0.4; exit 2", timeout=0) == ExecuteResponse("a\0b", 2)
    assert len(backend.execute("yes | head -c 3000000", timeout=60).output) == 3_000_000
    assert backend.execute("yes | head -c 9000000", timeout=60).truncated
    assert backend.execute("sleep 60").exit_code == 124
    assert backend.execute("").exit_code == 125


def test_each_file_of_a_batch_has_its_own_error(sb):
    backend = SandboxdSandbox(attach=sb.id)
    uploads = backend.upload_files([("/etc/x", b""), ("/tmp", b""), ("a\0", b""), ("/tmp/new/f", b"\xff")])
    assert [upload.error for upload in uploads] == ["permission_denied", "is_directory", "invalid_path", None]
    downloads = backend.download_files(["/tmp/none", "/dev/zero", "", "/tmp/new/f"])
    assert [download.error for download in downloads] == ["file_not_found", "invalid_path", "invalid_path", None]
    assert (downloads[3].path, downloads[3].content) == ("/tmp/new/f", b"\xff")


def test_closing_spares_a_sandbox_that_was_only_attached_to(sb):
    with SandboxdSandbox(attach=sb.id) as backend:
        backend.execute("true")
    assert sb.exec("true").ok


def test_its_own_sandbox_is_made_once_at_first_use_and_again_after_closing(client):
    def endings():
        return [info.end_reason for info in client.sandboxes(labels={"lazy": None}, ended=True)]

    with SandboxdSandbox(labels={"lazy": ""}) as backend, ThreadPoolExecutor(4) as pool:
        assert backend.id
        assert endings() == []
        list(pool.map(backend.execute, ["touch f"] * 4))
        backend.close()
        assert backend.execute("test -e f").exit_code == 1
    assert endings() == ["deleted", "deleted"]


def test_a_codebase_is_run_in_a_clean_room(sb):
    sb.write_file("code/check.sh", "test ! -e ran && touch ran && echo fine")
    pointer = sb.snapshot("local-snapshot://code", path="code").pointer
    executor = CodebaseExecutor()
    assert executor.run(pointer, "sh check.sh") == (True, "fine\nexit code: 0")
    executor.close()
    assert executor.run(pointer, "sh check.sh; echo no >&2; exit 4") == (False, "fine\nno\nexit code: 4")
    passed, output = CodebaseExecutor(timeout_seconds=0.2).run(pointer, "sleep 60")
    assert (passed, output.endswith("exit code: 124")) == (False, True)


@pytest.mark.parametrize(
    ("pointer", "reason"),
    [
        ("", "empty"),
        ("local-snapshot://none", "snapshot_not_found"),
        ("local-snapshot://../x", "invalid_path"),
        ("s3://x", "invalid_request"),
    ],
)
def test_a_bad_pointer_gives_its_reason(pointer, reason):
    passed, output = CodebaseExecutor().run(pointer, "true")
    assert (passed, reason in output) == (False, True)


def test_a_fault_of_the_daemon_is_not_a_failed_codebase(tmp_path):
    lazy = CodebaseExecutor(Client(tmp_path / "none"))
    with pytest.raises(UnreachableError):
        lazy.run("local-snapshot://code", "true")
    with pytest.raises(RequestError, match="image"):
        CodebaseExecutor(image="unlisted").run("local-snapshot://code", "true")
