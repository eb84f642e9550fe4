"""Judges patches: python3 evaluate.py TASKS.jsonl >VERDICTS.jsonl"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sandboxd import Sandbox, SandboxdError

AT_ONCE = 4
DISK_BYTES = 2 << 30
TEST_SECONDS = 900


def judge(task: dict[str, str]) -> tuple[str, str]:
    """Give a verdict, and the output that led to it."""
    # Commands start in the image's WORKDIR, which is its repository.
    with Sandbox(profile="evals", image=task["image"], user="root", limits={"disk_bytes": DISK_BYTES}) as sb:
        applied = sb.exec(["git", "apply"], stdin=task["patch"], merge_stderr=True)
        if not applied.ok:
            return "not_applied" if applied.outcome == "exited" else "error", applied.stdout + applied.message
        # Many a .bashrc returns at once unless the shell is interactive.
        tested = sb.exec(["bash", "-ic", task["test"]], timeout_seconds=TEST_SECONDS, merge_stderr=True, keep="tail")
        return "resolved" if tested.ok else "unresolved", tested.stdout + tested.message


def report(task: dict[str, str]) -> dict[str, str]:
    try:
        verdict, log = judge(task)
    except SandboxdError as error:  # the tests did not get to say anything about the patch
        verdict, log = "error", str(error)
    return {"id": task["id"], "verdict": verdict, "log": log}


with Path(sys.argv[1]).open(encoding="utf-8") as lines:
    tasks = [json.loads(line) for line in lines if line.strip()]
with ThreadPoolExecutor(AT_ONCE) as pool:
    for line in pool.map(report, tasks):
        print(json.dumps(line), flush=True)
