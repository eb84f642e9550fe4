import pytest

from sandboxd import NotFoundError, RequestError, Sandbox


def test_a_cell_runs_in_a_sandbox_of_its_own(client):
    result = client.cell("print(6 * 7); 1 / 0")
    assert result.result == ["42"]
    assert "ZeroDivisionError" in result.error


def test_a_kernel_keeps_its_variables_until_it_is_restarted():
    with Sandbox(image="sandboxd/data") as sb:
        cell = sb.stream_cell("n = 5; print('begun', flush=True); import time; time.sleep(600)", timeout_seconds=600)
        assert next(cell)["text"].startswith("begun")
        sb.interrupt_kernel()
        assert list(cell)[-1].outcome == "cancelled"
        assert sb.cell("n").outputs[0]["data"]["text/plain"] == "5"
        assert sb.cell("bar = display(0, display_id='bar')").displays == {"bar": [0]}
        updated = sb.cell("bar.update(1)")
        assert [(new["display_id"], new["data"]) for new in updated.display_updates] == [("bar", {"text/plain": "1"})]
        assert updated.displays == {}
        sb.restart_kernel()
        assert "NameError" in sb.cell("n").error


def test_each_kernel_has_its_own_variables_and_is_handled_by_itself():
    with Sandbox(image="sandboxd/data") as sb:
        sb.cell("n = 1", timeout_seconds=600)
        code = "n = 2; print('begun', flush=True); import time; time.sleep(600)"
        cell = sb.stream_cell(code, kernel="second", timeout_seconds=600)
        next(cell)
        assert [(kernel.name, kernel.busy) for kernel in sb.kernels()] == [("default", False), ("second", True)]
        sb.interrupt_kernel("second")
        assert list(cell)[-1].outcome == "cancelled"
        assert sb.cell("print(n)", kernel="second").result == ["2"]
        sb.restart_kernel("second")
        assert sb.kernels()[1].execution_count == 0
        sb.delete_kernel("second")
        with pytest.raises(NotFoundError):
            sb.delete_kernel("second")
        assert sb.cell("print(n)").result == ["1"]


def test_jobs_are_submitted_followed_and_cancelled(client):
    assert [kind["name"] for kind in client.kinds()] == ["greet", "nap"]
    nap = client.submit_job("nap", labels={"of": "test"})
    greet = client.submit_job("greet", args=["ann"], name="hi", labels={"of": "test"})
    assert b"".join(client.job_log("hi")) == b"hello ann\n"
    assert client.wait_job(greet.id).result.ok
    assert client.cancel_job(nap.id).state == "cancelled"
    assert [job.id for job in client.jobs(labels={"of": None}, state="succeeded")] == [greet.id]
    assert client.job("hi").finished_at > greet.created_at
    with pytest.raises(RequestError):
        client.submit_job("greet", args=["../x"])
