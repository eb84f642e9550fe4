import asyncio
import inspect
import random
from pathlib import PurePath

import pytest

from sandboxd import AsyncClient, AsyncSandbox, Client, NotFoundError, Output, RequestError, Sandbox, TooLargeError


def test_a_failure_is_a_result_with_exact_bytes(sb):
    result = sb.exec("cat; echo é >&2; exit 3", stdin=b"a\xff\x00b")
    assert (result.ok, result.exit_code) == (False, 3)
    assert (result.raw_stdout, result.raw_stderr) == (b"a\xff\x00b", "é\n".encode())
    assert sb.exec("echo begun; sleep 60", timeout_seconds=0.2).outcome == "timed_out"


def test_arguments_stay_text(sb):
    result = sb.exec([PurePath("/bin/echo"), "$HOME; é"], cwd=PurePath("/tmp"), timeout_seconds=None)
    assert result.stdout == "$HOME; é\n"


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("true", {"timeout": 1}, "timeout"),
        ("true", {"timeout_seconds": 0}, "timeout_seconds"),
        ("true", {"timeout_seconds": float("nan")}, "cannot be sent"),
        ("echo \ud800", {}, "surrogate"),
        ("", {}, "shell"),
    ],
)
def test_a_bad_request_names_its_fault(sb, command, options, words):
    with pytest.raises(RequestError, match=words):
        sb.exec(command, **options)


def test_a_body_past_the_limit_is_too_large(sb):
    with pytest.raises(TooLargeError):
        sb.exec("true", stdin="x" * (40 << 20))


def test_a_command_outlasts_the_clients_timeout(sb):
    hasty = Client(timeout=0.1)
    assert Sandbox.attach(sb.id, hasty).exec("sleep 0.6").ok
    assert list(Sandbox.attach(sb.id, hasty).stream("sleep 0.6"))[-1].ok
    assert asyncio.run(AsyncSandbox.attach(sb.id, hasty).exec("sleep 0.6")).ok


def test_a_split_character_is_streamed_whole(sb):
    *output, result = sb.stream(r"printf '\xe2\x82'; sleep 0.1; printf '\xac\xe2'")
    assert b"".join(piece.data for piece in output) == b"\xe2\x82\xac\xe2"
    assert "".join(piece.text for piece in output) == "€\ufffd"
    assert result.ok


def test_leaving_a_stream_cancels_its_command(sb, eventually):
    for event in sb.stream("echo $$; exec sleep 600"):
        pid = int(event.text)
        break
    eventually(lambda: not sb.exec(f"kill -0 {pid}").ok)


def test_cancelling_a_task_cancels_its_command(sb, eventually):
    async def main():
        task = asyncio.create_task(AsyncSandbox.attach(sb.id).exec("echo $$ >pid; exec sleep 600"))
        await asyncio.to_thread(eventually, lambda: sb.exec("test -s pid").ok)
        task.cancel()
        await asyncio.to_thread(eventually, lambda: not sb.exec("kill -0 $(cat pid)").ok)
        assert task.cancelled()

    asyncio.run(main())


def test_fifty_async_commands_run_at_once():
    # None can end before all have begun. They wait without starting a process, which costs gVisor too much.
    barrier = "touch in/$N; until set -- in/*; [ $# = 50 ]; do read -t 0.3 <>quiet; done; echo $N"

    async def main():
        async with AsyncSandbox() as sb:
            assert inspect.iscoroutinefunction(sb.exec)
            await sb.exec("mkdir in; mkfifo quiet")
            return await asyncio.gather(*(sb.exec(barrier, env={"N": str(n)}, timeout_seconds=60) for n in range(50)))

    assert [result.stdout for result in asyncio.run(main())] == [f"{n}\n" for n in range(50)]


def test_ten_mebibytes_pass_through_a_command_exactly(sb):
    data = random.Random(1).randbytes(10 << 20)
    assert sb.exec("cat", stdin=data, max_output_bytes=len(data)).raw_stdout == data

    async def streamed():
        events = AsyncSandbox.attach(sb.id).stream("cat", stdin=data)
        return b"".join([event.data async for event in events if isinstance(event, Output)])

    assert asyncio.run(streamed()) == data


def test_a_run_takes_files_and_gives_artifacts():
    run = AsyncClient().run("cat a b >c; : >d", files={"a": "é", "b": b"\xff"}, collect=["c", "d"])
    assert [artifact.content for artifact in asyncio.run(run).artifacts] == [b"\xc3\xa9\xff", b""]


def test_a_process_takes_input_and_signals(sb):
    cat = sb.start("cat")
    sb.write_stdin(cat.id, b"one\n")
    assert next(sb.output(cat.id)).text == "one\n"
    assert [piece.offset for piece in sb.output(cat.id, offset=1, follow=False)] == [1]
    sb.write_stdin(cat.id, "two\n", close=True)
    assert sb.wait(cat.id).stdout == "one\ntwo\n"

    first, second = sb.start(["sleep", "600"]), sb.start(["sleep", "600"])
    sb.signal(first.id, "SIGTERM")
    assert sb.wait(first.id).signal == "SIGTERM"
    assert sb.process(second.id).result is None
    assert sb.cancel(second.id).result.outcome == "cancelled"
    assert [process.state for process in sb.processes()] == ["ended"] * 3
    with pytest.raises(NotFoundError):
        sb.wait("99")
