"""Runs one cell as `python3 -c` would, and reports its traceback apart from stderr."""

import os
import sys

from sandboxd_channel import Channel

FILENAME = "<cell>"
TRACEBACK_CHARACTERS = 16 << 10


def main(here: "list[str]") -> None:
    channel = Channel()
    channel.get_ready(here)
    content = channel.next_cell()
    channel.requests.close()
    spare = os.dup(0)  # describe needs one for its imports, and the cell may use up the rest
    script = sys.modules["__main__"] = type(sys)("__main__")
    channel.send(b"B")
    try:
        exec(compile(content, FILENAME, "exec"), vars(script))
    except SystemExit:
        raise
    except BaseException as error:
        try:
            os.close(spare)
            text = describe(error, content, here)
        except Exception:
            text = describe_plainly(error)
        if len(text) > TRACEBACK_CHARACTERS:
            half = TRACEBACK_CHARACTERS // 2
            text = text[:half] + "\n[truncated]\n" + text[-half:]
        if os.getpid() == channel.pid:
            channel.send(b"T", text.encode(errors="backslashreplace"))
        else:  # a forked child's failure is not the cell's
            sys.stderr.write(text)
        sys.exit(1)


def describe(error: BaseException, content: str, here: "list[str]") -> str:
    # The cell's own token.py, loaded or not, must not stand in for the library's.
    path, modules = sys.path[:], sys.modules.copy()
    sys.path[:] = [place for place in path if place not in here]
    for name in ("ast", "linecache", "token", "tokenize", "traceback"):
        sys.modules.pop(name, None)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 200))
    try:
        import linecache
        import traceback

        lines = content.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        linecache.cache[FILENAME] = (len(content), None, [line + "\n" for line in lines], FILENAME)
        report = traceback.TracebackException(type(error), error, error.__traceback__)
        link: traceback.TracebackException | None = report
        while link:
            link.stack[:] = [frame for frame in link.stack if frame.filename != "<sandboxd>"]
            link = link.__cause__ or link.__context__
        return "".join(report.format())
    finally:
        sys.path[:] = path
        sys.modules.update(modules)


def describe_plainly(error: BaseException) -> str:
    """For a cell that has left Python unable to import."""
    text, entry = "Traceback (most recent call last):\n", error.__traceback__
    while entry:
        code = entry.tb_frame.f_code
        if code.co_filename != "<sandboxd>":
            text += f'  File "{code.co_filename}", line {entry.tb_lineno}, in {code.co_name}\n'
        entry = entry.tb_next
    try:
        return f"{text}{type(error).__name__}: {error}"
    except Exception:
        return text + type(error).__name__
