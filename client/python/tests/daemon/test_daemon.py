import os

import pytest

from sandboxd import BusyError, NotFoundError, RequestError


def test_the_daemon_reports_on_itself(client):
    plain, tried = client.health(), client.health(trial=True)
    trials = 2 if os.environ.get("SANDBOXD_TEST_RUNTIME") else 1  # a runtime has a trial of its own
    assert (tried["healthy"], len(tried["checks"])) == (True, len(plain["checks"]) + trials)
    assert "\nsandboxd_requests_total{" in client.metrics()
    assert "/v1/run" in client.openapi()["paths"]
    assert client.pulls() == []


def test_a_drained_daemon_refuses_new_work_until_it_is_undrained(client):
    try:
        assert client.drain().draining
        with pytest.raises(BusyError):
            client.run("true")
    finally:
        assert not client.undrain().draining


def test_an_admin_names_whose_things_are_meant(client, sb):
    pointer, user = "local-snapshot://theirs", str(os.getuid() + 1)
    sb.mkdir("empty")
    client.write_snapshot(pointer, b"".join(sb.read_archive("empty")), user=user)
    with pytest.raises(NotFoundError):
        list(client.read_snapshot(pointer))
    assert list(client.read_snapshot(pointer, user=user))
    assert [snapshot.pointer for snapshot in client.snapshots(user=user)] == [pointer]
    client.delete_snapshot(pointer, user=user)
    assert client.sandboxes(user=user) == client.jobs(user=user) == []
    with pytest.raises(RequestError):
        sb.snapshot(pointer, user="root")
