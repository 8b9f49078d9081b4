"""Who may talk to the page's server, and what a browser may do with its replies."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)  # any port: a tunnel has its own
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "style-src 'self' 'unsafe-inline'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Lets a request through to ``app`` only if its path starts with the token, and no other site is behind it.

    The token is no cookie, since a browser would send that to every other server on this machine too.
    """

    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.token = secrets.token_urlsafe(24)
        self._ticket: str | None = None

    def ticket(self) -> str:
        """A path that leads to the page once. Other users can read the command line that starts a browser."""
        self._ticket = secrets.token_urlsafe(24)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler = self._turned_away(scope) or self.app
        await handler({**scope, "root_path": f"/{self.token}"}, receive, send_with_headers)

    def _turned_away(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOOPBACK.fullmatch(host):
            return PlainTextResponse("fewlabel answers at 127.0.0.1 and localhost only. Use an SSH tunnel.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("fewlabel takes no requests from other pages.", 403)
        given, slash, _ = scope["path"][1:].partition("/")
        if self._ticket and secrets.compare_digest(given.encode(), self._ticket.encode()):
            self._ticket = None
        elif not secrets.compare_digest(given.encode(), self.token.encode()):
            return PlainTextResponse("Open the whole address that 'fewlabel label' printed when it last started.", 403)
        elif slash:
            return None
        return RedirectResponse(f"/{self.token}/")
