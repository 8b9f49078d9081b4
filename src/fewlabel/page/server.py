"""Serving the page until the person closes it."""

import os
import socket
import threading
import webbrowser

import uvicorn

from fewlabel.errors import FewlabelError
from fewlabel.labelling.loop import Loop
from fewlabel.page.guard import Guard
from fewlabel.page.routes import application
from fewlabel.runtime.progress import say

_HOST = "127.0.0.1"


def serve(loop: Loop, port: int | None = None, browser: bool = True) -> None:
    """Returns when the person quits on the page. Ctrl-C raises ``KeyboardInterrupt``, once the requests have ended."""

    def close() -> None:
        server.should_exit = True

    guard = Guard(application(loop, close))
    server = uvicorn.Server(
        uvicorn.Config(
            guard,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=5,
        )
    )
    with _listen(port) as listening:
        origin = f"http://{_HOST}:{listening.getsockname()[1]}"
        say(f"Label at {origin}/{guard.token}/\nAnswers are saved as you give them. Ctrl-C stops.")
        if browser:  # which may not return before the browser ends
            threading.Thread(target=webbrowser.open, args=[f"{origin}/{guard.ticket()}"], daemon=True).start()
        server.run([listening])


def _listen(port: int | None) -> socket.socket:
    """A socket that only this machine can reach. Without a ``port``, any free one."""
    try:
        return socket.create_server((_HOST, port or 0))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "there is no such port"
        raise FewlabelError(f"Cannot listen on port {port}: {reason}. Give another --port, or none.") from error
