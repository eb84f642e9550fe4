"""Runs a long command in each way, and prints "terminal" for each that raises the terminal error."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from airflow.providers.common.ai.sandbox.base import SandboxTerminalError

from sandboxd import AsyncSandbox, Sandbox, TerminalError
from sandboxd.airflow import SandboxdBackend

COMMAND = "mktemp begun.XXXX; sleep 600"

with Sandbox(name="busy") as sb, ThreadPoolExecutor(4) as pool:
    calls = [
        pool.submit(sb.exec, COMMAND),
        pool.submit(list, sb.stream(COMMAND)),
        pool.submit(asyncio.run, AsyncSandbox.attach(sb.id).exec(COMMAND)),
        pool.submit(SandboxdBackend().run_command, sb.id, COMMAND, timeout=600, max_output_bytes=100),
    ]
    for call in calls:
        error = call.exception()
        print("terminal" if isinstance(error, TerminalError | SandboxTerminalError) else repr(error))
