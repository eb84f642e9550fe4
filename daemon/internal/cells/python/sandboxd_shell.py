"""Makes a kernel's shell: Jupyter's own where the image has ipykernel, and otherwise a plain IPython."""

from __future__ import annotations

import contextlib
import os
import site
import sys
import tempfile
from typing import Any

from sandboxd_outputs import Outputs

STATUS_NO_IPYTHON = 78


def make_user_site() -> None:
    """Python leaves it off the path unless it exists, and `%pip install` puts packages there."""
    place = site.getusersitepackages()
    if site.ENABLE_USER_SITE and place not in sys.path:
        with contextlib.suppress(OSError):
            os.makedirs(place, exist_ok=True)
        system = site.getsitepackages()
        sys.path.insert(next((i for i, entry in enumerate(sys.path) if entry in system), len(sys.path)), place)


make_user_site()
try:
    from IPython.core.displayhook import DisplayHook
    from IPython.core.displaypub import DisplayPublisher
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.paths import get_ipython_dir
    from traitlets.config import Config
except ModuleNotFoundError:
    sys.exit(STATUS_NO_IPYTHON)


def ipython_dir() -> str:
    """IPython asks `os.access` whether it may write to the home, and that knows nothing of Landlock."""
    try:
        return str(get_ipython_dir())
    except PermissionError:
        return tempfile.mkdtemp(prefix=".ipython-")


def settings() -> Config:
    config = Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "NoColor"
    config.InteractiveShell.display_page = True
    return config


def plain_shell(outputs: Outputs) -> InteractiveShell:
    class Hook(DisplayHook):  # type: ignore[misc]
        def write_output_prompt(self) -> None:
            pass

        def write_format_data(self, format_dict: dict[str, Any], md_dict: dict[str, Any] | None = None) -> None:
            outputs.display("execute_result", {"data": format_dict, "metadata": md_dict})

        def finish_displayhook(self) -> None:
            self._is_active = False

    class Publisher(DisplayPublisher):  # type: ignore[misc]
        def publish(self, data: dict[str, Any], metadata: object = None, *_: object, **options: Any) -> None:
            kind = "update_display_data" if options.get("update") else "display_data"
            outputs.display(kind, {"data": data, "metadata": metadata, "transient": options.get("transient")})

        def clear_output(self, wait: bool = False) -> None:
            outputs.show(type="clear_output", wait=bool(wait))

    return InteractiveShell.instance(
        config=settings(), ipython_dir=ipython_dir(), displayhook_class=Hook, display_pub_class=Publisher
    )


def relay(outputs: Outputs, kind: str, content: dict[str, Any]) -> None:
    """Stands for Jupyter's front end. Like any that runs unattended, it answers no comm."""
    if kind in ("execute_result", "display_data", "update_display_data"):
        outputs.display(kind, content)
    elif kind == "clear_output":
        outputs.show(type=kind, wait=bool(content.get("wait")))
    elif kind == "stream":
        print(content["text"], end="", file=sys.stderr if content["name"] == "stderr" else sys.stdout)


def jupyter_shell(outputs: Outputs) -> InteractiveShell:
    """Builds ipykernel's application, kernel and shell with no socket. All that they send passes through a session."""
    from ipykernel.compiler import XCachingCompiler
    from ipykernel.ipkernel import IPythonKernel
    from ipykernel.kernelapp import IPKernelApp
    from ipykernel.zmqshell import ZMQInteractiveShell
    from jupyter_client.session import Session
    from tornado.ioloop import IOLoop

    class Relay(Session):  # type: ignore[misc]
        def send(
            self, stream: object, msg_or_type: Any, content: Any = None, parent: Any = None, *_: Any, **__: Any
        ) -> Any:
            message = self.msg(msg_or_type, content, parent) if isinstance(msg_or_type, str) else msg_or_type
            relay(outputs, message["header"]["msg_type"], message["content"])
            return message

    tempfile.gettempdir()  # ipykernel names each cell after it, and could run none without it
    config = settings()
    config.IPKernelApp.connection_file = ""  # libraries look for this section
    app = IPKernelApp.instance(config=config)
    app.session = Relay(parent=app)
    # The shell would force colours on every subprocess, and a cell has the environment of a command.
    environment = dict(os.environ)
    app.shell = ZMQInteractiveShell.instance(parent=app, ipython_dir=ipython_dir(), compiler_class=XCachingCompiler)
    os.environ.clear()
    os.environ.update(environment)
    app.kernel = IPythonKernel.instance(parent=app, session=app.session, log=app.log)
    app.io_loop = app.kernel.io_loop = IOLoop.current()
    app.shell.kernel = app.kernel
    app.shell.extension_manager.load_extension("storemagic")
    return app.shell


def new_shell(outputs: Outputs) -> InteractiveShell:
    try:
        return jupyter_shell(outputs)
    except Exception:  # ipykernel is missing, or cannot work here
        if InteractiveShell.initialized():
            type(InteractiveShell.instance()).clear_instance()
        return plain_shell(outputs)
