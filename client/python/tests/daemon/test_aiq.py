from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import ClassVar

import pytest
from aiq_agent.agents.deep_researcher import sandbox as aiq

from sandboxd import Sandbox, SandboxGoneError
from sandboxd.aiq import SandboxdProvider


def test_a_job_gets_an_attested_sandbox_of_its_own_as_configured():
    config = aiq.SandboxConfig(
        network=aiq.NetworkPolicy("allowlist", ("api.test",)), resources=aiq.ResourceLimits(0.5, 128), timeout=90
    )
    with closing(SandboxdProvider(config, "j1")) as provider, closing(SandboxdProvider(config, "j1")) as retry:
        assert provider.execute("touch mine").exit_code == 0
        assert retry.execute("test -e mine").exit_code == 1
    info = Sandbox.attach(provider.physical_sandbox_name).info()
    assert info.labels == {"aiq": "deep-research", "aiq-job-id": "j1"}
    assert (info.limits["cpus"], info.limits["memory_bytes"]) == (0.5, 128 << 20)
    assert info.network == {"mode": "allowlist", "allow": ["api.test"], "locked": True}
    assert (info.cleanup.status, provider.cleanup_failure_reason_codes) == ("succeeded", [])
    (event,) = provider.events
    assert (event["data"]["status"], event["data"]["policy_hash"]) == ("succeeded", info.policy_hash)
    assert all(vars(provider.capabilities).values())


def test_another_policy_than_the_pinned_one_runs_nothing():
    class Pinned(SandboxdProvider):
        spec: ClassVar = {"expect_policy": "sha256:" + "0" * 64}

    provider = Pinned(aiq.SandboxConfig(), "j2")
    with pytest.raises(RuntimeError, match="attestation_failed"):
        provider.execute("true")
    assert [event["data"]["status"] for event in provider.events] == ["failed"]


def test_only_artifacts_are_downloaded_and_an_upload_recovers():
    with closing(SandboxdProvider(aiq.SandboxConfig(artifact_capture=aiq.ArtifactCaptureConfig(4)), "j3")) as provider:
        provider.execute("true")
        Sandbox.attach(provider.physical_sandbox_name).destroy()
        top = provider.artifact_dir
        provider.upload_files([(f"{top}/ok", b"1234"), (f"{top}/big", b"12345")])
        provider.execute(f"ln -s /etc/passwd {top}/link")
        want = {
            f"{top}/ok": None,
            f"{top}/big": "too_large",
            f"{top}/link": "symlink_rejected",
            f"{top}/none": "file_not_found",
            f"{top}/../x": "invalid_path",
            f"{top}/ok/x": "invalid_path",
            "ok": "invalid_path",
        }
        assert {file.path: file.error for file in provider.download_files(list(want))} == want


def test_terminating_interrupts_a_running_command(eventually):
    provider = SandboxdProvider(aiq.SandboxConfig(), "j4")
    provider.execute("true")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(provider.execute, "touch begun; sleep 600")
        eventually(lambda: Sandbox.attach(provider.physical_sandbox_name).glob("begun"))
        provider.terminate()
        assert isinstance(running.exception(60), SandboxGoneError)
    assert provider.cleanup_failure_reason_codes == []


def test_terminating_waits_for_a_sandbox_that_is_being_made(client, eventually):
    class Slow(SandboxdProvider):
        def _emit_event(self, event):
            eventually(lambda: self._terminated)

    provider = Slow(aiq.SandboxConfig(), "j5")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(provider.execute, "true")
        eventually(lambda: provider.physical_sandbox_name)
        provider.terminate()
        assert Sandbox.attach(provider.physical_sandbox_name).info().state == "gone"
        assert isinstance(running.exception(60), aiq.SandboxTerminatedError)
