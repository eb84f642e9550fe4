"""Sends what a kernel's cells show, in the shapes that outputs.go reads."""

from __future__ import annotations

import base64
import json
import os
import sys
import threading
from typing import Any

from sandboxd_channel import Channel

STDERR_CHARACTERS = 600  # fits one frame however it is encoded, so forked children can send it too


def encode(message: dict[str, Any]) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        if hasattr(value, "isoformat"):
            return value.isoformat().replace("+00:00", "Z")
        if isinstance(value, (set, frozenset, range)):
            return list(value)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    try:
        text = json.dumps(message, default=plain, ensure_ascii=False, allow_nan=False)
    except ValueError:  # JSON has no NaN
        tolerant = json.loads(json.dumps(message, default=plain), parse_constant=lambda _: None)
        text = json.dumps(tolerant, ensure_ascii=False)
    return text.encode(errors="replace")


def storable(data: dict[str, Any]) -> dict[str, Any]:
    """A notebook holds text under every media type but the JSON ones."""
    return {
        media: value if isinstance(value, (str, bytes)) or media.endswith(("/json", "+json")) else str(value)
        for media, value in data.items()
    }


def order_stderr(channel: Channel) -> None:
    """Sends sys.stderr down the pipe of stdout, so that the two keep their order."""

    def write(text: str) -> int:
        for at in range(0, len(text), STDERR_CHARACTERS):
            channel.send(b"2", str.encode(text[at : at + STDERR_CHARACTERS], errors="backslashreplace"))
        return len(text)

    vars(sys.stderr)["write"] = write


class Outputs:
    """Any thread may show something, at any time. The daemon listens only during a cell."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.sending = threading.RLock()
        self.in_cell = False
        self.cells_begun = 0
        self.first_shown: dict[str, int] = {}  # in which cell, by display id
        self.late_updates: dict[str, bytes] = {}  # the latest for each display id, until the next cell

    def begin_cell(self, count: int) -> None:
        with self.sending:
            self.cells_begun += 1
            self.in_cell = True
            self.channel.send(b"B", str(count).encode())
            for display_id, message in list(self.late_updates.items()):
                self.channel.send(b"O", message)
                del self.late_updates[display_id]

    def end_cell(self, report: dict[str, Any]) -> None:
        self.channel.send(b"F", fd=self.channel.stderr)
        with self.sending:
            self.in_cell = False
            self.channel.send(b"D", encode(report))

    def show(self, **output: Any) -> None:
        if self.forked():
            print(output.get("traceback") or output.get("data", {}).get("text/plain", ""))
            return
        message = encode(output)
        with self.sending:
            self.channel.send(b"O", message)

    def display(self, kind: str, content: dict[str, Any]) -> None:
        """Takes the content of Jupyter's execute_result, display_data or update_display_data."""
        display_id = str((content.get("transient") or {}).get("display_id") or "")
        metadata = content.get("metadata") or {}
        output = {"data": storable(content["data"]), "metadata": metadata, "display_id": display_id}
        if not display_id or self.forked():
            self.show(type=kind, **output)
            return
        with self.sending:
            # To show an id again also updates the places where it was shown before.
            if kind == "update_display_data" or display_id in self.first_shown:
                self.update(output)
            if kind != "update_display_data":
                self.first_shown.setdefault(display_id, self.cells_begun)
                self.show(type=kind, **output)

    def update(self, output: dict[str, Any]) -> None:
        display_id = output["display_id"]
        earlier = not self.in_cell or self.first_shown.get(display_id) != self.cells_begun
        message = encode({"type": "update_display_data", "earlier": earlier, **output})
        self.late_updates.pop(display_id, None)
        if self.in_cell:
            self.channel.send(b"O", message)
        else:
            self.late_updates[display_id] = message

    def forked(self) -> bool:
        """A forked child's frames could mix with ours."""
        return os.getpid() != self.channel.pid
