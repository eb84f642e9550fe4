from contextlib import closing

import pytest
from aiq_agent.agents.deep_researcher.sandbox import SandboxConfig
from airflow.providers.common.ai.sandbox import base

from sandboxd import FileError, Sandbox
from sandboxd.aiq import SandboxdProvider
from sandboxd.airflow import SandboxdBackend
from sandboxd.deepagents import SandboxdSandbox

DISK_BYTES = 64 << 20
ROOT = {"profile": "dev", "user": "root", "limits": {"disk_bytes": DISK_BYTES}}


@pytest.fixture(scope="module")
def root(client):
    with Sandbox(client, debug=True, **ROOT) as sandbox:
        assert sandbox.exec("useradd -m ann && chmod 700 /root && echo hush >/root/secret").ok
        yield sandbox


def test_the_disk_and_the_policy_are_reported(client, root, eventually):
    assert root.exec("head -c 8M /dev/zero >/opt/big").ok
    eventually(lambda: (usage := root.info().usage) and usage.disk_bytes >= 8 << 20)
    policy = root.attestation().policy
    assert policy["disk"] == {"size_bytes": DISK_BYTES, "quota": client.info()["host"]["disk_quota"]}
    assert (policy["uid"], policy["debug"]) == (0, True)


def test_commands_run_as_any_user(client, root):
    assert root.exec("whoami", user="ann").stdout == "ann\n"
    assert root.wait(root.start("whoami", user="ann").id).stdout == "ann\n"
    assert client.run("whoami", user="nobody", sandbox=ROOT).stdout == "nobody\n"


@pytest.mark.parametrize(
    "use",
    [
        lambda sb, user: sb.read_file("/root/secret", user=user),
        lambda sb, user: list(sb.stream_file("/root/secret", user=user)),
        lambda sb, user: sb.write_file("/root/new", "x", user=user),
        lambda sb, user: sb.remove(sb.write_file("/root/old", "x").path, user=user),
        lambda sb, user: sb.stat("/root/secret", user=user),
        lambda sb, user: sb.list_dir("/root", user=user),
        lambda sb, user: list(sb.read_archive("/root", user=user)),
        lambda sb, user: sb.write_archive("/root/copy", b"".join(sb.read_archive("/home/ann")), user=user),
    ],
)
def test_a_file_call_has_the_rights_of_its_user(root, use):
    with pytest.raises(FileError, match="permission_denied"):
        use(root, "ann")
    use(root, None)


def test_a_pattern_matches_only_what_its_user_sees(root):
    assert [len(root.glob("/root/secr*", user=user)) for user in ("ann", "root")] == [0, 1]


def test_each_framework_can_have_root():
    script = "touch /etc/mine && whoami"
    with SandboxdSandbox(workdir="/srv/app", **ROOT) as agent:
        assert (agent.execute(script).output, agent.workdir) == ("root\n", "/srv/app")

    class Provider(SandboxdProvider):
        spec = ROOT

    with closing(Provider(SandboxConfig(), "root")) as provider:
        assert provider.execute(script).output == "root\n"

    airflow = SandboxdBackend(workdir="/srv/app", **ROOT)
    handle = airflow.create()
    try:
        assert airflow.run_command(handle, script, timeout=60, max_output_bytes=100).stdout == "root\n"
        assert airflow.read_tags(handle)[base.WORKDIR_TAG] == "/srv/app"
    finally:
        airflow.destroy(handle)
