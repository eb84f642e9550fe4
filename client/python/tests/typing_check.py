"""What a user's type checker must see. Only mypy reads this; an ignore that is not needed fails it."""

from typing import assert_type

from sandboxd import AsyncClient, AsyncSandbox, AsyncTerminal, Client, Output, Result, Sandbox


def blocking() -> None:
    with Sandbox(Client(), limits={"pids": 64}) as sb:
        assert_type(sb.exec("true", timeout_seconds=1), Result)
        assert_type(next(sb.stream("true")), Output | Result)
        assert_type(sb.fork(2, ttl_seconds=60), list[Sandbox])
        sb.exec("true", timeout=1)  # type: ignore[call-arg]
        sb.cell("1", kernel="second")
        Client().cell("1", kernel="second")  # type: ignore[call-arg]
        sb.read_file(1)  # type: ignore[arg-type]


async def awaiting() -> None:
    async with AsyncSandbox(AsyncClient()) as sb:
        assert_type(await sb.read_file("a"), bytes)
        assert_type(await sb.fork(), list[AsyncSandbox])
        assert_type(await sb.terminal("p"), AsyncTerminal)
        async for piece in sb.stream_file("a"):
            assert_type(piece, bytes)
